"""`robobake preview`, in the terminal."""

from tests.edits import edit_language_rows
from tests.support import DATASETS, RECIPE, manifest, run

NAME = "annotated_video"


def test_preview_prints_a_sample_of_each_branch(clean):
    of_dataset = run("preview", DATASETS / NAME, "--recipe", RECIPE)
    of_build = run("preview", clean(NAME))
    assert of_dataset.status == 0
    assert of_dataset.out == of_build.out
    for branch in manifest(clean(NAME))["recipe"]["blend"]:
        assert f"{branch}: episode" in of_build.out


def test_annotations_cannot_steer_the_terminal(copy):
    root = copy("declared_types")
    edit_language_rows(root, "language_persistent", lambda row: row | {"content": "\x1b[2J"})
    printed = run("preview", root, "--recipe", "subtask").out
    assert "\x1b" not in printed
    assert r"\x1b[2J" in printed
