"""What a build says about its annotations, in the terminal and in the manifest."""

import json

from robobake.recipes.library import bundled_text
from tests.edits import edit_language_rows
from tests.support import DATASETS, FRONT, RECIPE, attempt, manifest, records, rows_of

NAME = "declared_types"
UNGUARDED_MEMORY = """\
messages:
  - {role: user, content: Hi, stream: high_level}
  - {role: assistant, content: "${memory}", stream: high_level, target: true}
"""


def test_the_summary_says_what_goes_unused_and_how_to_use_it(recipe, tmp_path):
    spoken = sum(any(row["tool_calls"] for row in frame["language_events"]) for frame in rows_of(NAME))
    ran = attempt(DATASETS / NAME, tmp_path / "a", "--no-images")
    used = sum("tool_calls" in record["messages"][-1] for record in records(tmp_path / "a"))
    assert f"speech: {used} of {spoken} events used" in ran.out
    assert "`route: vqa`" in ran.out
    assert "--rephrase-tasks" in ran.out

    without_vqa, _, _ = bundled_text(RECIPE).partition("  ask_vqa")
    routed = without_vqa + "    route: vqa\n"
    ran = attempt(DATASETS / NAME, tmp_path / "b", "--no-images", "--rephrase-tasks", *recipe(routed))
    assert "speech:" not in ran.out
    assert "--rephrase-tasks" not in ran.out
    assert f"vqa on {FRONT}: 0 of" in ran.out
    assert "--for DATASET" in ran.out


def test_empty_targets_are_counted_by_turn(recipe, out):
    ran = attempt(DATASETS / NAME, out, "--no-images", *recipe(UNGUARDED_MEMORY))
    empty = sum(not record["messages"][1]["content"] for record in records(out))
    assert empty > 0
    assert f"{empty} samples have an empty target: the assistant turn at line 3" in ran.out


def test_resizing_warns_only_about_coordinates_that_may_be_pixels(copy, tmp_path):
    root = copy(NAME)
    assert "VQA coordinates" not in attempt(root, tmp_path / "full size").out

    ran = attempt(root, tmp_path / "pixels", "--max-side", "64")
    branches = [record["branch"] for record in records(tmp_path / "pixels") if record["branch"]]
    asked = sum(branch.startswith("ask_vqa") for branch in branches)
    assert f"{asked} samples have VQA coordinates above 1" in ran.out

    fraction = {"content": json.dumps({"label": "cube", "point": [0.5, 0.25]})}
    edit_language_rows(root, "language_events", lambda row: row | fraction if row["style"] == "vqa" else row)
    ran = attempt(root, tmp_path / "fractions", "--max-side", "64")
    assert ran.status == 0
    assert "VQA coordinates" not in ran.out


def test_a_manifest_shows_only_annotations_that_its_samples_show(clean):
    out = clean("annotated_video", "--recipe", "subtask", "--no-images")
    timelines = manifest(out)["findings"]["timelines"]
    lanes = {entry["lane"] for timeline in timelines for entry in timeline["entries"]}
    assert lanes == {"subtask"}
