"""The notes on a recipe that is missing, goes unused or leaves blanks, and the ways out that they give."""

import json

import pytest

from tests.edits import edit_language_rows
from tests.support import DATASETS, RECIPE, build, check, manifest, records, rows_of, run

NAME = "declared_types"
WITH_LITERALS = """\
messages:
  - role: user
    stream: low_level
    content: "${task} in ${observation.room}"
  - role: user
    stream: low_level
    content:
      - {type: text, text: "${ task } costs $5 {ok}"}
      - {type: extra, inner: {text: "${task}"}, text: "${task} ${open"}
"""


def notes(dataset, *options):
    return "\n".join(check(dataset, *options)["notes"])


@pytest.mark.parametrize("answer", [{"point_2d": [90, 40]}, [{"bbox_2d": [1, 2, 90, 40]}], [[1, 2, 90, 40]]])
def test_pixels_in_any_shape_are_counted_in_a_resized_build(answer, copy):
    root = copy(NAME)
    content = {"content": json.dumps(answer)}
    edit_language_rows(root, "language_events", lambda row: row | content if row["style"] == "vqa" else row)
    asked = sum(any(row["style"] == "vqa" for row in frame["language_events"]) for frame in rows_of(NAME))
    assert f"{asked} samples have VQA coordinates above 1" in notes(root, "--recipe", RECIPE, "--max-side", "64")


def test_text_that_is_no_placeholder_stays_and_is_noted_with_its_line(recipe, out):
    build(DATASETS / NAME, out, "--no-images", *recipe(WITH_LITERALS))
    record = records(out)[0]
    assert record["messages"][0]["content"] == record["task"] + " in ${observation.room}"
    built = manifest(out)["findings"]["notes"]
    places = "`${observation.room}` at line 4, `${ task }` at line 8, `${task}` at line 9, `${open` at line 9."
    assert places in built[0]
    assert "--language" in built[0]

    (out / "train/shard-000000.tar").unlink()
    assert run("update", DATASETS / NAME, out).status == 0
    assert manifest(out)["findings"]["notes"] == built
    assert "no placeholder" not in notes(DATASETS / NAME, "--recipe", RECIPE)
