"""`robobake check`."""

from collections import Counter

import pytest

from tests.edits import DATA, FRONT_VIDEO, edit_column, edit_data
from tests.support import CONFORMANCE, DATASETS, RECIPE, check, manifest, records, run, shards, total_size

NAME = "annotated_video"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (NAME, ()),
        (NAME, ("--keep", "targets", "--stride", "3", "--episodes", "2:7")),
        ("edge_cases", ()),
        ("partly_annotated", ()),
    ],
)
def test_check_predicts_a_builds_counts(name, options, clean):
    report = check(DATASETS / name, "--recipe", RECIPE, *options)
    out = clean(name, *options)
    built = records(out)
    predicted_branches = {branch: count for branch, count in report["branches"].items() if count}
    assert predicted_branches == Counter(record["branch"] for record in built if record["branch"])
    assert len(report["branches"]) == 6
    assert report["samples"] == len(built)
    assert report["fallbacks"] == sum(record["fallback"] for record in built)
    assert report["frames"] == len(built) + sum(report["left_out"].values())
    assert report["notes"] == manifest(out)["findings"]["notes"]
    assert 0.5 < report["estimated_bytes"] / total_size(shards(out)) < 2


def test_check_describes_a_dataset_without_a_recipe():
    ran = run("check", DATASETS / NAME)
    assert ran.status == 0
    for text in ("8 episodes", "576 frames", "observation.images.wrist", "128 × 96", "task_aug"):
        assert text in ran.out


def test_check_lists_every_problem_at_once(copy):
    def one_bad_row(rows, frame):
        return [{"style": "vqa"}] if frame["index"] == 200 else rows

    root = copy(NAME)
    edit_column(root / DATA, "language_events", one_bad_row)
    edit_data(root, lambda table: table[:-1])
    (root / FRONT_VIDEO).unlink()
    recipe = CONFORMANCE / "ambiguous/no_camera.yaml"

    kinds = {problem["kind"] for problem in check(root, "--recipe", recipe)["problems"]}
    assert kinds == {"language row", "missing frames", "missing video", "ambiguous binding"}
    ran = run("check", root, "--recipe", recipe)
    assert ran.status == 1
    assert "missing frames (2)" in ran.out
