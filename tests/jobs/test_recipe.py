"""`robobake recipe`."""

import pytest

from robobake.recipes import BUNDLED, load_recipe, parse_recipe
from tests.edits import edit_data, edit_language_rows, keep_rows, rename_camera
from tests.support import FRONT, WRIST, check, run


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


@pytest.mark.parametrize(
    ("name", "styles", "kept", "left_out"),
    [
        (
            "subtask_mem",
            {"subtask"},
            ["high_level_subtask", "low_level_execution"],
            "memory_update, which needs",
        ),
        ("subtask_mem", {"memory", "vqa"}, ["memory_update", "ask_vqa_wrist"], "low_level_execution, which needs"),
        ("subtask_mem_vqa_speech", {None}, ["user_interjection_response"], "ask_vqa_wrist, which needs vqa"),
        ("subtask_prediction", {"vqa"}, ["ask_vqa_wrist"], "subtask_prediction, which needs subtask"),
        ("subtask_joint", {"subtask", "vqa"}, ["subtask_joint", "ask_vqa_wrist"], "ask_vqa_front, which needs vqa"),
    ],
)
def test_a_recipe_for_a_dataset_leaves_out_what_cannot_render(name, styles, kept, left_out, copy, recipe):
    root = copy("declared_types")
    keep_rows(root, lambda row: row["style"] in styles and row["camera"] in (None, WRIST))
    printed = run("recipe", name, "--for", root).out
    assert list(parse_recipe(printed).definition["blend"]) == kept
    assert f"#   {left_out}" in printed
    assert check(root, *recipe(printed))["ok"]


def test_a_dataset_with_only_tasks_gets_a_recipe_around_its_task(copy):
    root = copy("declared_types")
    keep_rows(root, lambda row: False)
    rename_camera(root, FRONT, "front\nblend: 1")
    printed = run("recipe", "--for", root).out
    assert parse_recipe(printed).definition == {
        "messages": [{"role": "user", "stream": "low_level", "content": "${task}"}]
    }
    assert "--render-unannotated" in printed


def test_a_recipe_is_not_fitted_to_rows_that_could_not_be_read(copy):
    root = copy("declared_types")
    edit_data(root, lambda table: table[:-1])
    assert "# Some episodes could not be read" in run("recipe", "--for", root).out
    edit_data(root, lambda table: table[:1])
    ran = run("recipe", "--for", root)
    assert (ran.status, ran.out) == (1, "")
    assert "Finish the download" in ran.err


def test_the_rows_of_a_label_file_count(copy, tmp_path):
    root = copy("declared_types")
    keep_rows(root, lambda row: False)
    labels = tmp_path / "labels.csv"
    labels.write_text("episode,start,style,camera,question,text\n0,0,subtask,,,reach\n0,1,vqa,wrist,Open?,Yes.\n")
    assert "with the same --annotations" in check(root, "--annotations", labels)["notes"][-1]
    printed = run("recipe", "--for", root, "--annotations", labels).out
    kept = list(parse_recipe(printed).definition["blend"])
    assert kept == ["high_level_subtask", "low_level_execution", "ask_vqa_wrist"]


def test_advice_on_an_unbound_camera_keeps_the_label_file(copy, tmp_path):
    root = copy("declared_types")
    labels = tmp_path / "labels.csv"
    labels.write_text("episode,start,style,camera,question,text\n0,1,vqa,wrist,Open?,Yes.\n")
    notes = check(root, "--annotations", labels, "--recipe", "subtask")["notes"]
    assert any("--for DATASET` with the same --annotations" in note for note in notes)
