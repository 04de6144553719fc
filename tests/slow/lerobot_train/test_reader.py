"""`LeRobotDataset` on a build gives the items that it gives on the source dataset."""

import importlib
import pickle
import shutil
import sys
from collections import Counter

import datasets
import numpy as np
import pytest
import torch
from lerobot.datasets import LeRobotDataset
from lerobot.utils.collate import lerobot_collate_fn
from torch.utils.data import DataLoader

from robobake.loaders import ShardDataset
from robobake.loaders.lerobot import columns, opening
from robobake.schemas.errors import RobobakeError
from tests.edits import DATA, edit_column, flip_bit
from tests.jobs.mixtures.pair import write_mixture
from tests.support import DATASETS, FRONT, ROOT, WRIST, build, episodes_in, manifest, records, run
from tests.test_docs import blocks

pytestmark = pytest.mark.usefixtures("inline")

NAME = "declared_types"
PNG = ("--image-format", "png")
IN_PARTS = ("--part-samples", "40")
LANGUAGE = {"language_persistent", "language_events"}
RENDERED = {"messages_rendered", "message_streams", "target_message_indices"}
WINDOWS = {"action": range(-2, 40), "observation.state": [-7, -1, 0], FRONT: [-3, -1, 0, 2], WRIST: [0]}
FPS = 10


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "HF_LEROBOT_HOME", tmp_path / "home")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "home")
    monkeypatch.setattr(columns, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(columns, "_BYTES_AT_ONCE", 3000)
    return tmp_path / "home/robobake"


@pytest.fixture
def mixture(tmp_path, out):
    assert run("build", write_mixture(tmp_path), out).status == 0
    return out


def opened(root, windows=None, **options):
    deltas = windows and {key: [offset / FPS for offset in offsets] for key, offsets in windows.items()}
    return LeRobotDataset("local/shards", root=root, delta_timestamps=deltas, **options)


def assert_same(ours, theirs, but_for=()):
    assert ours.keys() - RENDERED == theirs.keys() - LANGUAGE - RENDERED
    for key in ours.keys() & theirs.keys() - set(but_for):
        if isinstance(ours[key], torch.Tensor):
            assert ours[key].dtype == theirs[key].dtype, key
            assert torch.equal(ours[key], theirs[key]), key
        else:
            assert ours[key] == theirs[key], key


def flipped(pictures):
    return pictures.flip(-1)


@pytest.mark.parametrize(
    ("name", "windows", "options"),
    [
        (NAME, WINDOWS, {"return_uint8": True}),
        (NAME, None, {"episodes": [3, 1], "image_transforms": flipped}),
        ("embedded_images", WINDOWS, {"return_uint8": True}),
    ],
)
def test_items_equal_those_of_the_source(name, windows, options, clean):
    ours = pickle.loads(pickle.dumps(opened(clean(name, *PNG, *IN_PARTS), windows, **options)))
    theirs = opened(DATASETS / name, windows, **options)
    assert (len(ours), ours.num_episodes) == (len(theirs), theirs.num_episodes)
    assert ours.absolute_to_relative_idx == theirs.absolute_to_relative_idx
    indices = [*range(0, len(ours), 10), 1, 30, 31, 37, 38, 59, 59, len(ours) - 1]
    for index, item in zip(indices, ours.__getitems__(indices)):
        assert_same(item, theirs[index])
    for feature in ("action", FRONT):
        assert np.array_equal(ours.meta.stats[feature]["std"], theirs.meta.stats[feature]["std"])
    with pytest.raises(IndexError):
        ours[len(ours)]


@pytest.mark.parametrize(
    ("options", "windows"),
    [
        (("--stride", "4"), {"action": range(9), "observation.state": [-1, 0]}),
        (("--keep", "targets", "--window", "front=-2:1", "--window", "action=0:3"), {"action": [5], FRONT: [-2, 0]}),
        (("--window", "front=-1:1", "--window", "action=0:3", "--no-shuffle"), {FRONT: [-4, -1, 0]}),
    ],
)
def test_any_build_serves_windows_of_recorded_frames(options, windows, clean):
    out = clean(NAME, *PNG, *options)
    ours = opened(out, windows)
    theirs = opened(DATASETS / NAME, windows)
    built = records(out)
    assert len(ours) == len(built)
    for number in [*range(0, len(built), 7), len(built) - 1]:
        item = ours[number]
        assert item["index"] == number
        assert item["messages_rendered"] == built[number]["messages"]
        assert_same(item, theirs[built[number]["index"]], but_for=["index"])


def test_a_window_ends_at_a_gap_as_the_builds_own_does(copy, out, tmp_path):
    root = copy("embedded_images")
    edit_column(root / DATA, "frame_index", lambda frame, row: frame + 5 * (frame >= 10))
    windowed = build(root, tmp_path / "windowed", *PNG, "--window", "action=0:4", "--window", "front=-2:1")
    ours = opened(build(root, out, *PNG), {"action": range(4), FRONT: range(-2, 1)})
    for item in ShardDataset(windowed, format="lerobot"):
        assert_same(ours[int(item["index"])], item)
    assert ours[8]["action_is_pad"].tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("options", "reason"),
    [(("--stride", "4"), "leaves out such a frame of episode 0"), (("--window", "front=1:3"), "--window without it")],
)
def test_a_picture_that_the_build_lacks_is_refused_on_opening(options, reason, clean):
    with pytest.raises(RobobakeError, match=f"{FRONT} at offset -1, .* {reason}"):
        opened(clean(NAME, *PNG, *options), {FRONT: [-1, 0]})


def test_depth_comes_in_the_unit_that_is_asked_for(tmp_path, out):
    camera = {"dtype": "image", "shape": (8, 8, 1), "names": ["height", "width", "channels"]}
    features = {FRONT: camera | {"info": {"is_depth_map": True}}}
    written = LeRobotDataset.create("local/depth", FPS, features, root=tmp_path / "source")
    for frame in range(3):
        written.add_frame({"task": "Look", FRONT: np.arange(64, dtype=np.uint16).reshape(8, 8, 1) * 100 + frame})
    written.save_episode()
    written.finalize()
    build(tmp_path / "source", out, "--recipe", "subtask")
    for unit in ("m", "mm"):
        ours, theirs = (
            opened(root, {FRONT: [-1, 0]}, depth_output_unit=unit, image_transforms=flipped)
            for root in (out, tmp_path / "source")
        )
        assert_same(ours[2], theirs[2])
        assert np.allclose(ours.meta.stats[FRONT]["mean"], theirs.meta.stats[FRONT]["mean"])


def test_val_episodes_are_served_only_by_themselves(clean):
    out = clean("edge_cases", "--val", "0.4")
    train = sorted(episodes_in(out, "train"))
    val = sorted(episodes_in(out, "val"))
    for asked, served in [(None, train), (list(range(5)), train), (val, val)]:
        dataset = opened(out, episodes=asked)
        assert dataset.episodes == served
        assert {int(item["episode_index"]) for item in dataset[:]} == set(served)
    with pytest.raises(RobobakeError, match="no samples of the episodes"):
        opened(clean("edge_cases", "--episodes", "1,3"), episodes=[2])


def test_a_mixtures_items_are_those_of_its_loader_with_every_sample_among_them(mixture):
    dataset = opened(mixture, return_uint8=True)
    items = dataset[:]
    assert Counter(item["dataset"] for item in items) == {"filmed": 179, "stills": 3 * 179}
    sources = dataset.meta.episodes["source_episode_index"][:]
    by_frame = {(item["dataset"], sources[item["episode_index"]], int(item["frame_index"])): item for item in items}
    assert len(by_frame) == 179 + 101
    for theirs in ShardDataset(mixture, format="lerobot"):
        ours = by_frame[theirs["dataset"], int(theirs["episode_index"]), int(theirs["frame_index"])]
        theirs["action"] = theirs["action"][0]
        del theirs["action_is_pad"]
        assert_same(ours, theirs, but_for=["index", "episode_index", "task_index"])
        assert dataset.meta.tasks.index[int(ours["task_index"])] == theirs["task"]


def test_a_repeat_goes_with_its_episode(mixture):
    first_rows = opened(mixture).meta.episodes["repeat_of"][:]
    repeats_of_5 = [row for row, first in enumerate(first_rows) if first == 5][1:]
    served = opened(mixture, episodes=[0, 4, *repeats_of_5]).episodes
    assert served == [row for row, first in enumerate(first_rows) if first in (0, 4)]


@pytest.mark.parametrize("pattern", ["parts/*.columns.npy", "train/*.tar", "train/*.tar.npy", "meta/stats.json"])
@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_flipped_bit_is_an_error_that_names_its_file(pattern, is_indexed, clean, out):
    shutil.copytree(clean("edge_cases"), out)
    if is_indexed:
        opened(out)
    path = min(out.glob(pattern))
    data = path.read_bytes()
    path.write_bytes(flip_bit(data, data.rindex(b"4") if path.suffix == ".json" else len(data) // 2))
    with pytest.raises(RobobakeError, match=path.name):
        opened(out)[:]


def test_a_workers_batch_has_plain_tensors_with_the_same_values(clean):
    dataset = opened(clean(NAME, *PNG, *IN_PARTS), WINDOWS)
    options = {"batch_sampler": [[0, 59, 7]], "collate_fn": lerobot_collate_fn}
    (from_worker,) = DataLoader(dataset, num_workers=1, multiprocessing_context="fork", **options)
    (from_here,) = DataLoader(dataset, **options)
    assert_same(from_worker, from_here)
    assert {type(value) for value in from_worker.values()} == {torch.Tensor, list}


def test_a_damaged_index_is_made_again(clean, cache):
    sound = opened(clean("edge_cases"))[0]
    (index,) = cache.glob("indices/*")
    index.write_bytes(flip_bit(index.read_bytes(), 0))
    assert_same(opened(clean("edge_cases"))[0], sound)


def test_a_replaced_build_stops_its_reader_and_its_meta_is_fetched_anew(out):
    url = build(DATASETS / "edge_cases", out).as_uri()
    before = opened(url)
    before[0]
    build(DATASETS / "edge_cases", out, "--overwrite", "--stride", "2")
    with pytest.raises(RobobakeError, match="replaced"):
        before[:]
    assert len(opened(url)[:]) == manifest(out)["splits"]["train"]["samples"] < len(before)


def test_a_url_without_a_present_build_says_why(tmp_path):
    with pytest.raises(RobobakeError, match=r"format version 1.*robobake update"):
        opened((ROOT / "tests/formats/1").as_uri())
    with pytest.raises(FileNotFoundError, match="not a finished build"):
        opened(tmp_path.as_uri())


def test_a_command_on_a_folder_without_meta_is_told_to_update(clean, out, monkeypatch):
    shutil.copytree(clean("edge_cases"), out)
    (out / "meta/info.json").unlink()
    for root, reason in [(ROOT / "tests/formats/1", "format version 1"), (out, "info.json is missing")]:
        monkeypatch.setattr(sys, "argv", ["lerobot-train", f"--dataset.root={root}"])
        with pytest.raises(RobobakeError, match=f"{reason}.*robobake update"):
            importlib.reload(sys.modules["robobake.loaders.lerobot"])


def test_the_manuals_example_runs(clean, capsys):
    (example,) = blocks("lerobot.md", "python")
    exec(example.replace("OUT", str(clean(NAME))))
    assert capsys.readouterr().out.startswith("torch.Size([3, 6]) [{")
