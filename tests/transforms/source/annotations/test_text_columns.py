"""`--language STYLE=COLUMN`."""

import pyarrow as pa
import pytest

from tests.edits import edit_column, edit_feature
from tests.support import build, manifest, records, refused
from tests.transforms.source.annotations.support import active, as_spans, episodes_of, notes, rephrasings

DATA = "data/chunk-000/file-000.parquet"
STEPS = [None, "reach", "reach", "", "lift", "drop", " ", None]


def add_column(root, name, values, dtype="string", type=None):
    """The values go on the first frames of episode 0."""
    edit_column(root / DATA, name, lambda _, row: values[row["index"]] if row["index"] < len(values) else None, type)
    edit_feature(root, name, dtype=dtype, shape=[1])
    return root


@pytest.mark.parametrize("as_lists", [False, True])
def test_each_change_starts_a_span_and_a_blank_ends_it(as_lists, form):
    root = add_column(form("scores"), "step", [[text] for text in STEPS] if as_lists else STEPS)
    episode = episodes_of(root, language=(("subtask", "step"),))[0]
    assert as_spans(active(episode)) == [(1, 3, "reach"), (4, 5, "lift"), (5, 6, "drop")]
    assert {row.origin for row in episode.frames.persistent[0]} == {"step"}
    assert len(set(map(id, episode.frames.persistent))) == 1


def test_integers_point_into_the_task_table(form):
    root = add_column(form("scores"), "annotation.human.fine", [1, 1, -1, 2], "int64", pa.int64())
    episode = episodes_of(root, language=(("plan", "fine"),), imports=False)[0]
    assert as_spans(active(episode, "plan")) == [(0, 2, "Clear the desk"), (3, 4, "Ring the bell twice")]


def test_a_task_replaces_the_tables_frame_by_frame_and_is_listed(form, out):
    root = add_column(form("scores"), "step", STEPS)
    built = records(build(root, out, "--language", "task=step", "--features", "action"))
    stored = "Put the tea away"
    assert [record["task"] for record in built[:7]] == [stored, "reach", "reach", stored, "lift", "drop", stored]
    assert list(manifest(out)["tasks"].items())[3:] == [("3", "drop"), ("4", "lift"), ("5", "reach")]


def test_rephrasings_from_several_columns_hold_on_their_own_frames(form):
    root = add_column(add_column(form("scores"), "one", ["a", "a", "b"]), "two", [None, "c", "c"])
    episode = episodes_of(root, language=(("task_aug", "one"), ("task_aug", "two")))[0]
    assert rephrasings(episode)[:4] == [["a"], ["a", "c"], ["b", "c"], []]


def test_stride_keeps_the_frames_on_which_a_span_starts_or_ends(form, out):
    root = add_column(form("scores"), "step", STEPS)
    built = records(build(root, out, "--language", "subtask=step", "--stride", "20", "--episodes", "0"))
    assert [record["frame_index"] for record in built] == [0, 1, 3, 4, 5, 6, 20, 40]


def test_a_style_of_ones_own_is_counted(form):
    root = add_column(form("scores"), "step", STEPS)
    assert "Imported from step: 3 advantage rows." in notes(root, "--language", "advantage=step")


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (["subtask=stpe"], "Did you mean 'step'?"),
        (["subtasks=step"], "Did you mean 'subtask'?"),
        (["vqa=step"], "vqa is an event"),
        (["subtask=action"], "neither text nor indices"),
        (["subtask=step", "subtask=task_index"], "names subtask twice"),
        (["subtask=number"], "Episode 0: the column 'number' holds an index that is not in the task table"),
        (["step"], "write it like subtask=COLUMN"),
    ],
)
def test_a_bad_choice_is_refused(choices, message, form, out):
    root = add_column(add_column(form("scores"), "step", STEPS), "number", [99], "int64")
    options = [word for choice in choices for word in ("--language", choice)]
    assert message in refused(root, out, "--features", "action", *options)
