"""Batches, colour and depth agree with those of LeRobot 0.7.1 itself."""

import os

import numpy as np
import pytest
import torch
from lerobot.configs import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset, TrainingRecipe
from lerobot.processor.converters import batch_to_transition, transition_to_batch
from lerobot.processor.render_messages_processor import RenderTrainingMessagesStep
from lerobot.utils.collate import lerobot_collate_fn

from robobake.loaders import ShardDataset
from robobake.recipes import load_recipe
from tests.edits import FRONT_VIDEO, tagged_video
from tests.support import DATASETS, FRONT, RECIPE, WRIST, build, manifest, pixels, psnr, samples

os.environ["SVT_LOG"] = "0"


def open_in_lerobot(root, **options):
    return LeRobotDataset("local/dataset", root=root, return_uint8=True, **options)


def as_picture(tensor):
    return (tensor if tensor.dtype == torch.uint8 else tensor * 255).movedim(-3, -1).numpy()


@pytest.mark.parametrize("name", ["annotated_video", "embedded_images"])
def test_a_batch_equals_lerobots_own(name, clean):
    windows = {"action": range(16), "observation.state": range(-4, 1, 2), FRONT: range(-2, 1), WRIST: range(1)}
    options = []
    for key, offsets in windows.items():
        options += ["--window", f"{key}={offsets.start}:{offsets.stop}:{offsets.step}"]
    dataset = ShardDataset(clean(name, *options, "--rephrase-tasks", "--subsampling", "444"), format="lerobot")
    fps = dataset.manifest.source.fps
    deltas = {key: [offset / fps for offset in offsets] for key, offsets in windows.items()}
    reference = open_in_lerobot(DATASETS / name, delta_timestamps=deltas)
    chosen = []
    for episode in reference.meta.episodes:
        first = episode["dataset_from_index"]
        stop = episode["dataset_to_index"]
        chosen += [first, first + 1, (first + stop) // 2, stop - 2, stop - 1]

    step = RenderTrainingMessagesStep(TrainingRecipe.from_dict(load_recipe(RECIPE).definition))
    raw = lerobot_collate_fn([reference[index] for index in chosen])
    theirs = transition_to_batch(step(batch_to_transition(raw)))
    by_index = {int(item["index"]): item for item in dataset}
    ours = dataset.collate([by_index[index] for index in chosen])

    rendered = {"messages_rendered", "message_streams", "target_message_indices"}
    assert ours.keys() == raw.keys() - {"language_persistent", "language_events"} | rendered
    for key, value in ours.items():
        other = theirs[key] if key in rendered else raw[key]
        if not isinstance(value, torch.Tensor):
            assert value == other, key
            continue
        assert value.dtype == other.dtype, key
        assert value.shape == other.shape, key
        if key in (FRONT, WRIST):
            assert psnr(as_picture(value), as_picture(other)) > 42, key
        else:
            assert torch.equal(value, other), key
    transition = batch_to_transition(ours)
    assert step(transition) is transition


def test_depth_agrees_on_datasets_that_lerobot_wrote(tmp_path):
    ramp = np.linspace(0.2, 9, 64 * 96).reshape(64, 96, 1)
    forms = {
        "video": ("video", np.uint16),
        "video_m": ("video", np.float32),
        "image": ("image", np.uint16),
        "image_m": ("image", np.float32),
    }
    features = {
        name: {
            "dtype": dtype,
            "shape": (64, 96, 1),
            "names": ["height", "width", "channels"],
            "info": {"is_depth_map": True},
        }
        for name, (dtype, _) in forms.items()
    }
    written = LeRobotDataset.create("local/depth", 10, features, root=tmp_path / "source")
    for frame in range(6):
        metres = np.roll(ramp, frame, 0)
        in_units = {np.uint16: metres * 1000, np.float32: metres}
        depth_maps = {name: in_units[kind].astype(kind) for name, (_, kind) in forms.items()}
        written.add_frame({"task": "Look", **depth_maps})
    written.save_episode()
    written.finalize()

    reference = open_in_lerobot(tmp_path / "source")
    out = build(tmp_path / "source", tmp_path / "out", "--recipe", "subtask")
    for item in ShardDataset(out, format="lerobot"):
        for name in forms:
            theirs = reference[int(item["index"])][name]
            assert item[name].dtype == theirs.dtype
            assert item[name].shape == theirs.shape
            assert torch.equal(item[name], theirs.round()), name
    for name in forms:
        assert np.allclose(manifest(out)["stats"][name]["mean"], reference.meta.stats[name]["mean"])


@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("libsvtav1", "yuv420p"), ("h264", "yuv420p"), ("h264", "yuv444p"), ("hevc", "yuv420p")]
)
def test_colour_agrees_on_datasets_that_lerobot_wrote(codec, pix_fmt, footage, tmp_path):
    features = {FRONT: {"dtype": "video", "shape": (240, 320, 3), "names": ["height", "width", "channels"]}}
    encoder = RGBEncoderConfig(vcodec=codec, pix_fmt=pix_fmt)
    camera = open_in_lerobot(footage)
    written = LeRobotDataset.create("local/colour", 10, features, root=tmp_path / "source", rgb_encoder=encoder)
    for frame in range(8):
        written.add_frame({"task": "Look", FRONT: as_picture(camera[40 * frame][FRONT])})
    written.save_episode()
    written.finalize()
    reference = open_in_lerobot(tmp_path / "source")
    out = build(tmp_path / "source", tmp_path / "out", "--recipe", "subtask")
    for number, sample in enumerate(samples(out)):
        assert psnr(pixels(sample[f"{FRONT}.jpg"]), as_picture(reference[number][FRONT])) >= 38


@pytest.mark.parametrize(
    ("pix_fmt", "matrix", "full"),
    [
        ("yuv420p", "bt709", False),
        ("yuv420p", "bt709", True),
        ("yuv420p", "bt601", True),
        ("yuv420p10le", "bt709", False),
    ],
)
def test_colour_agrees_on_tagged_video(pix_fmt, matrix, full, copy, out):
    root = copy("declared_types")
    (root / FRONT_VIDEO).write_bytes(tagged_video(range(179), pix_fmt, matrix, full))
    build(root, out)
    ours = pixels(samples(out)[9][f"{FRONT}.jpg"])
    theirs = as_picture(open_in_lerobot(root)[9][FRONT])
    assert abs(ours[72, 16::32].astype(int) - theirs[72, 16::32]).max() <= 4
