"""The notes on a recipe that is missing, goes unused or leaves blanks, and the ways out that they give."""

import json
import re

import pytest

from tests.edits import DATA, edit_column, edit_language_rows, keep_rows
from tests.support import DATASETS, RECIPE, build, check, manifest, records, rows_of, run

NAME = "declared_types"
PROMPT = 'messages:\n  - {role: user, content: "Please: ${task}", stream: low_level}\n'
UNGUARDED_SUBTASK = '  - {role: assistant, content: "${subtask}", stream: high_level, target: true}\n'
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


def test_without_a_recipe_each_sample_holds_its_task_and_the_rest_is_named(out):
    built = run("build", DATASETS / NAME, out, "--no-images")
    for record in records(out):
        assert record["messages"] == [{"role": "user", "content": record["task"]}]
    frames = rows_of(NAME)
    first_frames = [frame for frame in frames if frame["frame_index"] == 0]
    subtasks = sum(row["style"] == "subtask" for frame in first_frames for row in frame["language_persistent"])

    checked = run("check", DATASETS / NAME)
    previewed = run("preview", DATASETS / NAME)
    assert f"A build would hold {len(frames)} samples" in checked.out
    assert records(out)[0]["task"] in previewed.out
    for ran in (built, checked, previewed):
        assert "each sample holds its task" in ran.out
        assert f"subtask ({subtasks})" in ran.out
        assert f"`--recipe {RECIPE}`" in ran.out
        assert re.search(r"No bundled recipe shows .*plan", ran.out)


def test_a_broken_recipe_is_not_reported_as_no_recipe():
    ran = run("check", DATASETS / NAME, "--recipe", "subtsk")
    assert "would hold" not in ran.out
    assert "Without --recipe" not in ran.out


@pytest.mark.parametrize(
    ("styles", "advised"),
    [
        ({"subtask"}, "`--recipe subtask`"),
        ({"subtask", "memory"}, "`--recipe subtask_mem`"),
        ({"subtask", "vqa"}, "`robobake recipe --for DATASET > mine.yaml`"),
        ({"task_aug"}, "`--recipe subtask_joint --rephrase-tasks`"),
    ],
)
def test_the_recipe_that_is_advised_fits_the_styles_and_leaves_nothing_unused(styles, advised, copy, recipe):
    root = copy(NAME)
    keep_rows(root, lambda row: row["style"] in styles)
    (note,) = check(root)["notes"]
    assert advised in note
    options = recipe(run("recipe", "--for", root).out) if "--for" in advised else advised.strip("`").split()
    report = check(root, *options)
    assert not [note for note in report["notes"] if " 0 of " in note]
    assert report["matched_frames"] > 0
    assert all(report["branches"].values())


def test_a_prompt_around_the_task_needs_render_unannotated(copy, recipe, out):
    root = copy(NAME)
    keep_rows(root, lambda row: False)
    assert notes(root) == ""
    assert "the recipe goes unused. Add --render-unannotated" in notes(root, *recipe(PROMPT))
    assert "if_present" not in notes(root, *recipe(PROMPT))
    assert "needs annotations, at line 3." in notes(root, *recipe(PROMPT + UNGUARDED_SUBTASK))
    for name in ("subtask", "subtask_joint"):  # the option would change no message of these
        assert notes(root, "--recipe", name).endswith("so every sample is the task fallback.")

    build(root, out, "--no-images", "--render-unannotated", *recipe(PROMPT))
    for record in records(out):
        assert record["messages"] == [{"role": "user", "content": "Please: " + record["task"]}]
    assert manifest(out)["findings"]["notes"] == []


def test_the_frames_on_which_a_recipe_goes_unused_are_counted(recipe):
    frames = rows_of("partly_annotated")
    bare = sum(not (frame.get("language_persistent") or frame.get("language_events")) for frame in frames)
    assert f"unused on the {bare} frames" in notes(DATASETS / "partly_annotated", *recipe(PROMPT))


@pytest.mark.parametrize("options", [("--keep", "matched"), ("--keep", "targets"), ("--shards", "9999")])
def test_options_that_leave_nothing_to_write_are_refused_without_a_recipe_too(options, out):
    ran = run("build", DATASETS / NAME, out, "--no-images", *options)
    assert ran.status == 1
    assert " ".join(options) in ran.err
    assert not check(DATASETS / NAME, *options)["ok"]


def test_empty_rows_are_named_in_targets_and_in_prompts(copy, out):
    def blank_in_episode_2(rows, frame):
        return [row | {"content": " "} if frame["episode_index"] == 2 else row for row in rows]

    root = copy(NAME)
    edit_column(root / DATA, "language_persistent", blank_in_episode_2)
    build(root, out, "--no-images", "--recipe", "subtask")
    said = manifest(out)["findings"]["notes"]
    for branch, what, turn in (
        ("high_level_subtask", "target", "assistant turn at line 7"),
        ("low_level_execution", "prompt", "user turn at line 11"),
    ):
        blank = [record for record in records(out) if record["episode_index"] == 2 and record["branch"] == branch]
        assert (
            f"{len(blank)} samples have an empty {what}: the {turn} of the recipe shows subtask rows whose content is "
            f"empty. Fill them in, or remove them. The first is episode 2, frame {blank[0]['frame_index']}."
        ) in said
    assert "if_present" not in " ".join(said)


def test_an_empty_row_inside_other_text_is_noted(copy, recipe):
    root = copy(NAME)
    edit_language_rows(root, "language_persistent", lambda row: row | {"content": None})
    text = 'messages: [{role: user, content: "Now: ${subtask}", stream: low_level, if_present: subtask}]'
    assert f"{len(rows_of(NAME))} samples have an incomplete prompt" in notes(root, *recipe(text))


def test_the_if_present_that_is_advised_is_the_one_that_is_lacking(recipe):
    text = 'messages: [{role: user, content: "${memory}", stream: low_level, if_present: subtask}]'
    said = notes(DATASETS / NAME, *recipe(text))
    assert "empty prompt: the user turn at line 1 of the recipe. Give that turn `if_present: memory`." in said
    assert "empty" not in notes(DATASETS / NAME, *recipe(text.replace("if_present: subtask", "if_present: memory")))
