"""The notes on a recipe that is missing, goes unused or leaves blanks, and the ways out that they give."""

import json

import pytest

from tests.edits import edit_language_rows
from tests.support import DATASETS, RECIPE, check, rows_of

NAME = "declared_types"


def notes(dataset, *options):
    return "\n".join(check(dataset, *options)["notes"])


@pytest.mark.parametrize("answer", [{"point_2d": [90, 40]}, [{"bbox_2d": [1, 2, 90, 40]}], [[1, 2, 90, 40]]])
def test_pixels_in_any_shape_are_counted_in_a_resized_build(answer, copy):
    root = copy(NAME)
    content = {"content": json.dumps(answer)}
    edit_language_rows(root, "language_events", lambda row: row | content if row["style"] == "vqa" else row)
    asked = sum(any(row["style"] == "vqa" for row in frame["language_events"]) for frame in rows_of(NAME))
    assert f"{asked} samples have VQA coordinates above 1" in notes(root, "--recipe", RECIPE, "--max-side", "64")
