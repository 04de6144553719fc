"""`robobake recipe`."""

import pytest

from robobake.recipes import BUNDLED, load_recipe, parse_recipe
from tests.edits import edit_language_rows, rename_camera
from tests.support import FRONT, check, run


def test_the_recipe_command_lists_and_prints():
    listing = run("recipe").out
    for name in BUNDLED:
        assert name in listing
    printed = run("recipe", "subtask_mem").out
    assert parse_recipe(printed).definition == load_recipe("subtask_mem").definition
    assert "Did you mean 'subtask'?" in run("recipe", "subtsk").err


@pytest.mark.parametrize("name", BUNDLED)
def test_a_recipe_for_a_dataset_asks_about_each_of_its_cameras(name, copy, recipe):
    root = copy("declared_types")
    camera = "Caméra: #1"
    rename_camera(root, FRONT, camera)
    edit_language_rows(root, "language_events", lambda row: row | {"camera": camera} if row["camera"] == FRONT else row)

    printed = run("recipe", name, "--for", root).out
    branches = check(root, *recipe(printed))["branches"]
    asked = [count for branch, count in branches.items() if branch.startswith("ask_vqa")]
    assert len(asked) == 2
    assert all(asked)
