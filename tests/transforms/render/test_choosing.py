"""`--exclude-episodes`, `--where`, `--drop-idle` and `--max-repeats`."""

import json
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from robobake.jobs.build import build as build_in_python
from robobake.schemas.conditions import Condition
from robobake.schemas.settings import Settings
from tests.edits import DATA, EPISODES, edit_column, edit_data
from tests.support import (
    DATASETS,
    RECIPE,
    build,
    check,
    expected,
    manifest,
    records,
    refused,
    rendered,
    rows_of,
    samples,
)

NAME = "declared_types"
TEXT_ONLY = ("--no-images",)
ROWS = rows_of(NAME)


def indices(out):
    return [record["index"] for record in records(out)]


def left_out(out):
    return manifest(out)["findings"]["counts"]["left_out"]


@pytest.fixture
def marked(copy):
    """A dataset with columns to choose by, none of them declared."""
    root = copy(NAME)
    edit_column(root / DATA, "next.success", lambda _, row: None if row["index"] == 0 else row["episode_index"] != 1)
    edit_column(root / DATA, "progress", lambda _, row: row["frame_index"] / 10 if row["index"] else None, pa.float32())
    edit_column(root / DATA, "room", lambda _, row: ["the kitchen", "lab"][row["episode_index"] % 2])
    edit_column(root / EPISODES, "operator", lambda _, row: {0: "ada", 2: "bo"}.get(row["episode_index"]))
    return root


def test_excluded_episodes_are_counted_and_need_not_be_sound(copy, out):
    root = copy(NAME)
    edit_data(root, lambda table: table[:-4])
    build(root, out, *TEXT_ONLY, "--exclude-episodes", "1,3:9")
    wanted = [sample for sample in expected(NAME) if sample["episode_index"] in (0, 2)]
    assert rendered(out) == wanted
    assert left_out(out) == {"--exclude-episodes": len(ROWS) - len(wanted)}


@pytest.mark.parametrize(
    ("conditions", "holds"),
    [
        (["success"], lambda row: row["index"] and row["episode_index"] != 1),
        (["next.success == false"], lambda row: row["episode_index"] == 1),
        (["progress>0.1"], lambda row: row["frame_index"] > 1),
        (["progress==0.3"], lambda row: row["frame_index"] == 3),
        (["progress!=0.3"], lambda row: row["index"] and row["frame_index"] != 3),
        (
            ["room=='the kitchen'", "frame_index<=5"],
            lambda row: row["episode_index"] % 2 == 0 and row["frame_index"] <= 5,
        ),
        (["operator!=ada"], lambda row: row["episode_index"] == 2),
        (["length>=60"], lambda row: row["episode_index"] == 0),
    ],
    ids=lambda value: " and ".join(value) if isinstance(value, list) else "",
)
def test_where_keeps_the_frames_for_which_it_holds(conditions, holds, marked, out):
    options = [*TEXT_ONLY, *(word for condition in conditions for word in ("--where", condition))]
    build(marked, out, *options)
    wanted = [row["index"] for row in ROWS if holds(row)]
    assert rendered(out) == [sample for sample in expected(NAME) if sample["index"] in wanted]
    assert sum(left_out(out).values()) == len(ROWS) - len(wanted)
    assert check(marked, "--recipe", RECIPE, *options)["left_out"] == left_out(out)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--where", "progres>1"], "Did you mean 'progress'?"),
        (["--where", "progress=1"], "== != < <= > >="),
        (["--where", "progress"], "not true or false"),
        (["--where", "progress>high"], "'high' is none"),
        (["--where", "room"], "holds text"),
        (["--where", "action>0"], "more than one value"),
        (["--where", "progress>99"], "No sample is left"),
        (["--drop-idle", "stat=0.1"], "Did you mean 'state'?"),
        (["--drop-idle", "-1"], "action=0.001"),
        (["--max-repeats", "0"], "--max-repeats is out of range"),
        (["--exclude-episodes", "0:4"], "leaves no episode"),
    ],
)
def test_a_wrong_choice_is_an_error(options, hint, marked, out):
    assert hint in refused(marked, out, *TEXT_ONLY, *options)


def test_windows_run_over_the_frames_that_are_left_out(marked, out):
    build(marked, out, *TEXT_ONLY, "--where", "progress==0.3", "--window", "action=0:3")
    assert samples(out)[0]["action.npy"].tolist() == [row["action"] for row in ROWS[3:6]]


def test_frames_that_are_left_out_are_not_encoded(marked, out):
    settings = Settings(where=(Condition("progress", "<", "0.25"),))
    assert build_in_python(marked, out, RECIPE, settings).counters["pictures_encoded"] == 2 * len(samples(out)) == 22


@pytest.mark.parametrize("options", [("--drop-idle", "0.01"), ("--drop-idle", "state=0.01", "--features", "action")])
def test_idle_runs_of_half_a_second_go_but_for_their_events(options, copy, out):
    root = copy(NAME)
    still = {*range(1, 5), *range(20, 24), *range(40, 50)}  # frames that are where the one before was, at 10 a second
    positions = np.cumsum([0.005 if index in still else 1 for index in range(len(ROWS))])
    edit_column(root / DATA, "observation.state", lambda _, row: [positions[row["index"]], 0, 0, 0, 0, 0])
    event = [{"role": "user", "style": "interjection", "content": "Go on"}]
    edit_column(root / DATA, "language_events", lambda _, row: event if row["index"] == 45 else [])
    build(root, out, *TEXT_ONLY, *options)
    idle = {*range(5), *range(40, 50)} - {45}
    assert indices(out) == [index for index in range(len(ROWS)) if index not in idle]
    assert left_out(out) == {"--drop-idle": len(idle)}


def test_max_repeats_keeps_a_few_of_each_conversation_evenly_spaced(out):
    build(DATASETS / NAME, out, *TEXT_ONLY, "--max-repeats", "3")
    alike = defaultdict(list)
    for sample in expected(NAME):
        alike[sample["episode_index"], json.dumps(sample["messages"])].append(sample["index"])
    kept = set(indices(out))
    for group in alike.values():
        places = [place for place, index in enumerate(group) if index in kept]
        assert len(places) == min(3, len(group))
        assert len(places) < 3 or (np.ptp(np.diff(places)) <= 1 and places[-1] - places[0] >= len(group) // 2)
    assert left_out(out) == {"--max-repeats": len(ROWS) - len(kept)}
