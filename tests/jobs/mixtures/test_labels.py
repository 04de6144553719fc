"""Labels that options bring into a mixture."""

import pytest

from tests.edits import DATA, edit_column, edit_feature
from tests.jobs.mixtures.test_build import BASE, bake, document, save
from tests.support import RECIPE, records, run

LABELS = "episode,start,style,camera,question,text\n1,0,subtask,,,polish it\n1,1,vqa,front,Shiny?,Very.\n"


def labelled(tmp_path, **options):
    (tmp_path / "labels.csv").write_text(LABELS)
    mixture = document()
    mixture["datasets"]["arm"]["options"] = {"annotations": "labels.csv", **options}
    return mixture


def episodes_that_say(text, out):
    return {record["episode_index"] for record in records(out) if text in str(record["messages"])}


def test_a_label_file_is_read_and_a_correction_is_followed(tmp_path, out):
    mixture = labelled(tmp_path)
    bake("build", tmp_path, mixture, out)
    assert episodes_that_say("polish it", out / "arm") == {1}
    assert episodes_that_say("polish it", out / "cart") == set()

    (tmp_path / "labels.csv").write_text(LABELS.replace("polish", "dust"))
    bake("update", tmp_path, mixture, out)
    assert episodes_that_say("dust it", out / "arm") == {1}
    assert episodes_that_say("polish it", out / "arm") == set()


def test_a_labelled_question_follows_its_camera_into_the_slot(tmp_path, out):
    (tmp_path / "mine.yaml").write_text(run("recipe", RECIPE).out.replace("images.front", "images.base"))
    bake("build", tmp_path, labelled(tmp_path, recipe="mine.yaml"), out)
    (asked,) = (record for record in records(out / "arm") if "Shiny?" in str(record["messages"]))
    assert (asked["episode_index"], asked["frame_index"]) == (1, 10)
    assert asked["messages"][0]["content"][0] == {"type": "image", "feature": BASE}


def test_check_counts_the_labels(tmp_path):
    assert "Imported from labels.csv: 1 subtask row" in run("check", save(tmp_path, labelled(tmp_path))).out


@pytest.mark.parametrize("command", ["build", "check"])
def test_a_missing_label_file_is_its_datasets_problem(command, tmp_path, out):
    mixture = save(tmp_path, labelled(tmp_path, annotations="lost.csv"))
    ran = run(command, mixture, *([out] if command == "build" else []))
    assert ran.status == 1
    assert f"there is no file {tmp_path}/lost.csv" in ran.out + ran.err


def test_a_column_that_the_mixture_does_not_keep_can_be_read_as_language(copy, tmp_path, out):
    root = copy("declared_types")
    edit_column(root / DATA, "step", lambda _, row: "polish it" if row["episode_index"] == 2 else None)
    edit_feature(root, "step", dtype="string", shape=[1])
    mixture = document()
    mixture["datasets"]["arm"] |= {"path": str(root), "options": {"language": "subtask=step"}}
    bake("build", tmp_path, mixture, out)
    assert episodes_that_say("polish it", out / "arm") == {2}
