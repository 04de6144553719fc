"""Agreement with LeRobot 0.7.1 itself."""

import json
import os

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from lerobot.configs import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset, TrainingRecipe, render_sample
from lerobot.processor.converters import batch_to_transition, transition_to_batch
from lerobot.processor.render_messages_processor import RenderTrainingMessagesStep
from lerobot.utils.collate import lerobot_collate_fn

from robobake.loaders import ShardDataset
from robobake.recipes import BUNDLED, Frame, Renderer, RobobakeError, load_recipe, parse_recipe
from tests.edits import FRONT_VIDEO, write_video
from tests.support import DATASETS, FRONT, RECIPE, WRIST, build, draw_barcode, manifest, pixels, psnr, run, samples
from tests.test_pictures import yuv_frame

os.environ["SVT_LOG"] = "0"


def open_in_lerobot(root, **options):
    return LeRobotDataset("local/dataset", root=root, return_uint8=True, **options)


def as_picture(tensor):
    return (tensor if tensor.dtype == torch.uint8 else tensor * 255).movedim(-3, -1).numpy()


@pytest.mark.parametrize("name", ["annotated_video", "embedded_images"])
def test_a_batch_equals_lerobots_own(name, clean):
    windows = {"action": range(16), "observation.state": range(-4, 1, 2), FRONT: range(-2, 1), WRIST: range(1)}
    options = [word for key, it in windows.items() for word in ("--window", f"{key}={it.start}:{it.stop}:{it.step}")]
    dataset = ShardDataset(clean(name, *options, "--rephrase-tasks", "--subsampling", "444"), format="lerobot")
    fps = dataset.manifest.source.fps
    reference = open_in_lerobot(
        DATASETS / name, delta_timestamps={key: [n / fps for n in it] for key, it in windows.items()}
    )
    spans = [(it["dataset_from_index"], it["dataset_to_index"]) for it in reference.meta.episodes]
    chosen = [index for first, stop in spans for index in (first, first + 1, (first + stop) // 2, stop - 2, stop - 1)]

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
        assert (value.dtype, value.shape) == (other.dtype, other.shape), key
        assert (
            psnr(as_picture(value), as_picture(other)) > 42 if key in (FRONT, WRIST) else torch.equal(value, other)
        ), key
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
        written.add_frame(
            {"task": "Look"}
            | {name: (metres * (1000 if kind is np.uint16 else 1)).astype(kind) for name, (_, kind) in forms.items()}
        )
    written.save_episode()
    written.finalize()
    reference, out = (
        open_in_lerobot(tmp_path / "source"),
        build(tmp_path / "source", tmp_path / "out", "--recipe", "subtask"),
    )
    for item in ShardDataset(out, format="lerobot"):
        for name in forms:
            theirs = reference[int(item["index"])][name]
            assert (item[name].dtype, item[name].shape) == (theirs.dtype, theirs.shape)
            assert torch.equal(item[name], theirs.round()), name
    for name in forms:
        assert np.allclose(manifest(out)["stats"][name]["mean"], reference.meta.stats[name]["mean"])


@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("libsvtav1", "yuv420p"), ("h264", "yuv420p"), ("h264", "yuv444p"), ("hevc", "yuv420p")]
)
def test_colour_agrees_on_datasets_that_lerobot_wrote(codec, pix_fmt, footage, tmp_path):
    features = {FRONT: {"dtype": "video", "shape": (240, 320, 3), "names": ["height", "width", "channels"]}}
    encoder, camera = RGBEncoderConfig(vcodec=codec, pix_fmt=pix_fmt), open_in_lerobot(footage)
    written = LeRobotDataset.create("local/colour", 10, features, root=tmp_path / "source", rgb_encoder=encoder)
    for frame in range(8):
        written.add_frame({"task": "Look", FRONT: as_picture(camera[40 * frame][FRONT])})
    written.save_episode()
    written.finalize()
    reference = open_in_lerobot(tmp_path / "source")
    for number, sample in enumerate(samples(build(tmp_path / "source", tmp_path / "out", "--recipe", "subtask"))):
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
    root, tags = copy("declared_types"), {"colorspace": 1 if matrix == "bt709" else 6, "color_range": 2 if full else 1}
    frames = [yuv_frame(draw_barcode(it), pix_fmt, matrix, full) for it in range(179)]
    write_video(root / FRONT_VIDEO, frames, pix_fmt=pix_fmt, tags=tags)
    ours, theirs = pixels(samples(build(root, out))[9][f"{FRONT}.jpg"]), as_picture(open_in_lerobot(root)[9][FRONT])
    assert abs(ours[72, 16::32].astype(int) - theirs[72, 16::32]).max() <= 4


@pytest.mark.parametrize("name", BUNDLED)
def test_printed_recipes_load_in_lerobot(name, tmp_path):
    for words in ([], ["--for", DATASETS / "declared_types"]):
        (path := tmp_path / "recipe.yaml").write_text(run("recipe", name, *words).out)
        assert TrainingRecipe.from_yaml(path).referenced_binding_names() >= {"subtask", *["vqa"][: len(words)]}


LASTING, ROLES, CAMERAS = ["subtask", "memory", "plan", "task_aug"], ["user", "assistant"], [FRONT, WRIST]
TIMES = st.integers(0, 24).map(lambda it: float(np.float32(it / 20)))
CONTENT = st.sampled_from([None, "", "a", "b ${task}", "青"])
CALLS = st.lists(
    st.sampled_from(["say", "move"]).map(lambda it: {"type": "function", "function": {"name": it}}), max_size=2
)
ROW = {"role": st.sampled_from(ROLES), "content": CONTENT, "tool_calls": st.none() | CALLS}
PERSISTENT_ROWS = st.fixed_dictionaries(ROW | {"style": st.sampled_from(LASTING), "timestamp": TIMES})
EVENT_ROWS = st.fixed_dictionaries(ROW | {"style": st.sampled_from([None, "interjection"])}) | st.fixed_dictionaries(
    ROW | {"style": st.just("vqa"), "camera": st.sampled_from(CAMERAS)}
)
NAMES = st.sampled_from(["task", "x", "y", "subtask", "memory", "speech", "vqa", "interjection"])


@st.composite
def expressions(draw):
    resolver = draw(st.sampled_from(["active_at", "emitted_at", "nth_prev", "nth_next"]))
    emitted = resolver == "emitted_at"
    filters = {"role": st.sampled_from(ROLES), "tool_name": st.sampled_from(["say", "move"])}
    filters |= {"offset": st.sampled_from([-2, -1, 1, 2])} if resolver.startswith("nth") else {}
    filters |= {"camera": st.sampled_from(CAMERAS)} if emitted else {}
    arguments = {"style": draw(st.sampled_from(LASTING + ["vqa", "interjection", None] * emitted))}
    arguments |= {key: draw(filters[key]) for key in draw(st.lists(st.sampled_from(list(filters)), max_size=2))}
    return f"{resolver}(t, {', '.join(f'{key}={value}' for key, value in arguments.items() if value)})"


TEXT = st.lists(NAMES.map(lambda it: f"${{{it}}}"), max_size=2).map(" ".join)
TURNS = st.fixed_dictionaries(
    {
        "role": st.sampled_from(ROLES),
        "stream": st.sampled_from(["high_level", "low_level"]),
        "content": TEXT | TEXT.map(lambda it: [{"type": "text", "text": it}]),
    },
    optional={"target": st.booleans(), "if_present": NAMES, "tool_calls_from": NAMES},
)
MESSAGES = {
    "bindings": st.fixed_dictionaries({"x": expressions(), "y": expressions()}, optional={"task": expressions()}),
    "messages": st.tuples(st.lists(TURNS, max_size=2), TURNS).map(lambda it: [*it[0], it[1] | {"target": True}]),
}
COMPONENTS = st.fixed_dictionaries(MESSAGES | {"weight": st.floats(0.01, 5)}, optional={"route": st.just("vqa")})
RECIPES = st.fixed_dictionaries(MESSAGES) | st.lists(COMPONENTS, min_size=1, max_size=4).map(
    lambda it: {"blend": {f"branch{number}": component for number, component in enumerate(it)}}
)


@settings(max_examples=600)
@given(
    RECIPES,
    st.lists(PERSISTENT_ROWS, min_size=1, max_size=8),
    st.lists(st.lists(EVENT_ROWS, max_size=2), min_size=5, max_size=5),
    st.booleans(),
)
def test_random_recipes_render_as_in_lerobot(definition, persistent, events, rephrase):
    theirs = TrainingRecipe.from_dict(json.loads(json.dumps(definition)))
    renderer = Renderer(parse_recipe(yaml.safe_dump(definition, sort_keys=False)), rephrase_tasks=rephrase)
    rows = Frame.from_item({"index": 0, "timestamp": 0, "language_persistent": persistent}).persistent
    for index in range(50):
        t, own = float(np.float32(index / 40)), events[index // 10] if index % 10 == 0 else []
        frame = Frame.from_item({"index": index, "timestamp": t, "language_events": own})
        try:
            task = {"default_task" if rephrase else "task": "Go"}
            wanted = render_sample(recipe=theirs, persistent=persistent, events=own, t=t, sample_idx=index, **task)
        except ValueError:
            with pytest.raises(RobobakeError, match="ambiguous"):
                renderer.render(index, t, "Go", rows, frame.events)
            continue
        ours = renderer.render(index, t, "Go", rows, frame.events)
        assert ours.fallback == (wanted is None)
        assert not wanted or (ours.messages, ours.message_streams, ours.target_message_indices) == tuple(
            wanted.values()
        )
