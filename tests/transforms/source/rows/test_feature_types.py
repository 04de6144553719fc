"""Columns whose declared type is missing, unknown, or unlike the parquet's."""

import numpy as np
import pyarrow as pa
import pytest

from tests.edits import DATA, edit_column, edit_info
from tests.support import build, check, manifest, refused, samples, shards

NAME = "declared_types"
TEXT_ONLY = ("--no-images",)


def add_column(root, declared, value_of, type=None):
    edit_column(root / DATA, "extra", lambda _, row: value_of(row), type)
    edit_info(root, lambda info: info["features"].update(extra=declared))


def notes(out):
    return " ".join(manifest(out)["findings"]["notes"])


@pytest.mark.parametrize(
    "declared",
    [
        {"shape": [6]},
        {"dtype": None, "shape": [6]},
        {"dtype": "tensor", "shape": [6]},
        {"dtype": "float32"},
        {"dtype": "float32", "shape": [None]},
        {"dtype": "float32", "shape": None},
        {"dtype": "float32", "shape": [-1]},
        {"dtype": "float32", "shape": [7]},
        {"dtype": "int64", "shape": [6]},
        {"dtype": "string", "shape": [1]},
    ],
    ids=str,
)
def test_a_wrong_declaration_gives_way_to_the_parquet(declared, copy, clean, out):
    root = copy(NAME)
    edit_info(root, lambda info: info["features"].update(action=declared))
    assert shards(build(root, out, *TEXT_ONLY)) == shards(clean(NAME, *TEXT_ONLY))
    assert "'action' is read as float32 of shape [6]" in notes(out)


@pytest.mark.parametrize(
    ("declared", "value_of", "reason"),
    [
        (
            {"dtype": "float32", "shape": [None]},
            lambda row: [0.5] * (2 + row["episode_index"] // 2),
            "differ in length",
        ),
        ({"dtype": "float32", "shape": [2]}, lambda row: [0.5] * (2 + row["index"] % 2), "differ in length"),
        ({"dtype": "pose", "shape": [1]}, lambda row: {"x": 1.0}, "neither numbers nor text"),
        ({"dtype": "binary", "shape": [1]}, lambda row: b"\xff\xfe", "bytes that are not text"),
    ],
    ids=["by episode", "by row", "a struct", "a blob"],
)
def test_a_column_that_cannot_be_a_member_is_left_out_unless_it_is_named(declared, value_of, reason, copy, clean, out):
    root = copy(NAME)
    add_column(root, declared, value_of)
    assert reason in refused(root, out, "--features", "action,extra")
    assert shards(build(root, out, *TEXT_ONLY)) == shards(clean(NAME, *TEXT_ONLY))
    assert "'extra' is left out" in notes(out)
    assert check(root, "--recipe", "subtask_mem_vqa_speech", *TEXT_ONLY)["notes"] == manifest(out)["findings"]["notes"]


def test_audio_in_files_of_its_own_is_left_out(copy, clean, out):
    root = copy(NAME)
    edit_info(root, lambda info: info["features"].update(microphone={"dtype": "audio", "shape": [1]}))
    assert shards(build(root, out, *TEXT_ONLY)) == shards(clean(NAME, *TEXT_ONLY))
    assert "'microphone' is left out, since its type is audio" in notes(out)


def test_a_feature_without_values_is_an_empty_array(copy, out):
    root = copy(NAME)
    add_column(root, {"dtype": "float32", "shape": [0]}, lambda row: [], pa.list_(pa.float32()))
    sample = samples(build(root, out, *TEXT_ONLY, "--window", "extra=0:3"))[0]
    assert sample["extra.npy"].shape == (3, 0)
    assert "extra" not in manifest(out)["stats"]


def test_text_that_is_stored_as_bytes_is_text(copy, out):
    root = copy(NAME)
    add_column(root, {"dtype": "string", "shape": [1]}, lambda row: "greif die Schüssel".encode())
    assert samples(build(root, out, *TEXT_ONLY))[0]["json"]["features"] == {"extra": "greif die Schüssel"}


def test_nulls_among_floats_are_nan(copy, out):
    root = copy(NAME)
    odd = {3: [None, 2.0], 4: None}
    add_column(root, {"dtype": "float32", "shape": [2]}, lambda row: odd.get(row["index"], [1.0, 2.0]))
    values = [sample["extra.npy"] for sample in samples(build(root, out, *TEXT_ONLY))[2:6]]
    assert np.array_equal(values, [[1, 2], [np.nan, 2], [np.nan, np.nan], [1, 2]], equal_nan=True)
