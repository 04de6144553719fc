"""Rows and statistics that are odd, but build."""

import json

import numpy as np
import pyarrow.compute as pc
import pytest

from tests.edits import DATA, EPISODES, TASKS, edit_column, edit_data, edit_info
from tests.support import FRONT, barcode, build, check, manifest, pixels, rows_of, samples

NAME = "declared_types"
TEXT_ONLY = ("--no-images",)
QUANTILES = {"q01": 1, "q10": 10, "q50": 50, "q90": 90, "q99": 99}


def edit_statistics(root, change):
    path = root / "meta/stats.json"
    statistics = json.loads(path.read_text())
    change(statistics)
    path.write_text(json.dumps(statistics))
    return statistics


def notes(out):
    return " ".join(manifest(out)["findings"]["notes"])


def actions():
    return np.array([row["action"] for row in rows_of(NAME)])


@pytest.mark.parametrize("part_samples", ["1000", "40"])
def test_nan_and_infinity_stay_in_samples_and_out_of_statistics(part_samples, copy, out):
    root = copy(NAME)
    (root / "meta/stats.json").unlink()
    odd = {63: np.nan, 64: np.inf, 150: -np.inf}
    edit_column(root / DATA, "action", lambda value, row: [odd.get(row["index"], value[0]), *value[1:]])
    built = samples(build(root, out, *TEXT_ONLY, "--part-samples", part_samples))

    assert np.array_equal([built[index]["action.npy"][0] for index in odd], list(odd.values()), equal_nan=True)
    finite = actions()
    finite[list(odd), 0] = np.nan
    statistics = manifest(out)["stats"]["action"]
    for name, measure in {"mean": np.nanmean, "std": np.nanstd, "min": np.nanmin, "max": np.nanmax}.items():
        assert statistics[name] == pytest.approx(measure(finite, axis=0))
    assert statistics["q99"] == pytest.approx(np.nanpercentile(finite, 99, axis=0))
    assert "3 frames have NaN or infinity in action" in notes(out)
    assert "The first is episode 1, frame 3." in notes(out)


def test_missing_quantiles_are_computed_and_the_rest_is_the_datasets_own(copy, out):
    root = copy(NAME)
    stated = edit_statistics(root, lambda all: [entry.pop(key) for entry in all.values() for key in QUANTILES])
    statistics = manifest(build(root, out))["stats"]
    assert statistics["action"]["mean"] == stated["action"]["mean"]
    for name, level in QUANTILES.items():
        assert statistics["action"][name] == pytest.approx(np.percentile(actions(), level, axis=0))
        assert np.shape(statistics[FRONT][name]) == (3, 1, 1)
    assert "has no q01, q10, q50, q90, q99 for" in notes(out)


def test_only_features_have_statistics(copy, clean, out):
    root = copy(NAME)
    edit_statistics(root, lambda all: all.update(__fingerprints__={"action": "sha256:00ff"}, version=2))
    assert manifest(build(root, out, *TEXT_ONLY))["stats"] == manifest(clean(NAME, *TEXT_ONLY))["stats"]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda entry: entry.update(mean=entry["mean"][:4]), "another shape for action"),
        (lambda entry: entry.update(max=entry["mean"], mean=entry["min"]), "outside the range in meta/stats.json"),
        (lambda entry: entry.update(mean=[float("nan")] * 6), "has no mean for action"),
    ],
    ids=["shape", "range", "nan"],
)
def test_statistics_that_do_not_fit_the_data_are_computed(change, note, copy, out):
    root = copy(NAME)
    edit_statistics(root, lambda all: change(all["action"]))
    statistics = manifest(build(root, out, *TEXT_ONLY))["stats"]["action"]
    assert statistics["mean"] == pytest.approx(actions().mean(axis=0))
    assert statistics["max"] == pytest.approx(actions().max(axis=0))
    assert manifest(out)["computed_stats"] == ["action"]
    assert note in notes(out)
    assert note in " ".join(check(root, *TEXT_ONLY)["notes"])


def test_without_train_the_largest_split_is_the_main_one(copy, out):
    root = copy(NAME)
    (root / "meta/stats.json").unlink()
    edit_info(root, splits={"test": "0:1", "valid": "1:4"})
    document = manifest(build(root, out, *TEXT_ONLY, "--shards", "3"))
    assert list(document["splits"]) == ["valid", "test"]
    assert [shard["url"] for shard in document["shardlist"]] == [f"valid/shard-00000{n}.tar" for n in range(3)]
    assert document["stats"]["action"]["mean"] == pytest.approx(actions()[60:].mean(axis=0))


def test_a_gap_ends_a_window_as_the_episodes_end_does(copy, out):
    root = copy(NAME)
    edit_data(root, lambda table: table.filter((pc.field("index") < 10) | (pc.field("index") > 14)))
    edit_column(root / EPISODES, "length", lambda length, row: length - 5 * (row["episode_index"] == 0))
    options = ("--episodes", "0", "--window", "action=-1:3", "--window", "front=-1:2")
    by_index = {sample["json"]["index"]: sample for sample in samples(build(root, out, *options))}

    assert by_index[8]["action.npy"].tolist() == actions()[[7, 8, 9, 9]].tolist()
    assert by_index[8]["action_is_pad.npy"].tolist() == [False, False, False, True]
    assert by_index[15]["action.npy"].tolist() == actions()[[15, 15, 16, 17]].tolist()
    assert by_index[15]["action_is_pad.npy"].tolist() == [True, False, False, False]
    assert [barcode(pixels(by_index[9][f"{FRONT}_t{offset}.jpg"])) for offset in (-1, 0, 1)] == [8, 9, 9]
    assert "gap in frame_index" in notes(out)


def test_blank_tasks_are_counted(copy, out):
    root = copy(NAME)
    edit_column(root / TASKS, "task", lambda task, row: " " if row["task_index"] == 1 else task)
    blank = sum(row["task_index"] == 1 for row in rows_of(NAME))
    assert f"{blank} frames have a task with no text." in notes(build(root, out, *TEXT_ONLY))


def test_tasks_that_contradict_the_episode_table_are_counted(copy, clean, out):
    root = copy(NAME)
    edit_column(root / DATA, "task_index", lambda *_: 0)
    moved = [row for row in rows_of(NAME) if row["task_index"] != 0]
    said = notes(build(root, out, *TEXT_ONLY))
    assert f"{len(moved)} frames have a task that the episode table does not list" in said
    assert f"The first is episode {moved[0]['episode_index']}, frame 0." in said
    assert "episode table" not in notes(clean(NAME, *TEXT_ONLY))


@pytest.mark.parametrize(("odd", "opening"), [({63}, "1 frame has NaN"), ({63, 64}, "2 frames have NaN")])
def test_a_note_agrees_with_its_count(odd, opening, copy, out):
    root = copy(NAME)
    edit_column(root / DATA, "action", lambda value, row: [np.nan, *value[1:]] if row["index"] in odd else value)
    assert opening in notes(build(root, out, *TEXT_ONLY))
