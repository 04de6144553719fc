"""Annotations in their publishers' own forms."""

import json
import math
import os
import re
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from robobake.schemas.settings import Settings
from robobake.transforms.source import open_source
from robobake.transforms.source.annotations import discovery
from tests.edits import cut, edit_column, edit_data, edit_feature, edit_info, edit_table, with_column
from tests.support import DATASETS, ROOT, build, manifest, records, run
from tests.transforms.source.annotations.support import (
    active,
    as_spans,
    episodes_of,
    expected_lines,
    notes,
    rephrasings,
)

NAMES = (
    *("agibot", "agibot_v3", "agibot_2026", "agibot_2026_v3", "behavior", "behavior_v3", "galaxea"),
    *("robocoin", "groot", "droid", "sarm", "sarm_dense", "molmoact2", "scores"),
)
EPISODE_TABLE = "meta/episodes/chunk-000/file-000.parquet"
DATA = "data/chunk-000/file-000.parquet"
ROBOCOIN_TABLE = "annotations/subtask_annotations.jsonl"
FIRST_SKILLS = "annotations/task-0000/episode_00000010.json"


def forms_in(root, **settings):
    return [reader.name for reader in open_source(root, Settings(**settings)).dataset.readers]


def found_lines(root):
    for episode in episodes_of(root).values():
        columns = zip(episode.frames.index.tolist(), episode.tasks, active(episode), rephrasings(episode))
        for frame, (index, task, subtask, texts) in enumerate(columns):
            line = {"index": index, "task": task or None, "subtask": subtask, "rephrasings": texts}
            for name, values in episode.frames.marks.items():
                if not math.isnan(values[frame]):
                    line[name.removeprefix("robometer.")] = values[frame]
            yield line


def assert_as_expected(folder, name):
    lines = expected_lines(folder, name)
    for line in lines:
        if line.get("progress", 0) is None:
            del line["progress"]
    assert list(found_lines(folder / name)) == lines
    assert forms_in(folder / name) == [name.removesuffix("_v3").removesuffix("_dense")]


def edit_json_lines(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    change(rows)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("name", NAMES)
def test_every_frame_has_its_task_subtask_rephrasings_and_marks(name, forms):
    assert_as_expected(forms, name)


@pytest.mark.parametrize("seed", range(1, 6))
def test_so_it_is_for_other_seeds(seed, tmp_path):
    script = os.environ.get("ROBOBAKE_FORMS_SCRIPT")
    if not script:
        pytest.skip("set ROBOBAKE_FORMS_SCRIPT; see tests/forms/README.md")
    subprocess.run([sys.executable, script, tmp_path, "--seed", str(seed)], check=True)
    for name in NAMES:
        assert_as_expected(tmp_path, name)


@pytest.mark.parametrize("name", ["agibot_2026_v3", "behavior", "galaxea", "molmoact2"])
def test_samples_show_them_and_the_manifest_lists_their_tasks(name, forms, out):
    built = records(build(forms / name, out, "--recipe", "subtask_joint"))
    shown = [(record["task"], record["messages"][1]["content"] if record["messages"][1:] else None) for record in built]
    assert shown == [(line["task"], line["subtask"]) for line in expected_lines(forms, name)]
    table = open_source(forms / name).tasks
    more = sorted({task for task, _ in shown} - set(table.values()))
    assert list(manifest(out)["tasks"].items()) == [(str(n), task) for n, task in enumerate([*table.values(), *more])]


def test_imports_add_no_member_and_no_import_gives_the_stored_task(forms, tmp_path):
    imported = build(forms / "galaxea", tmp_path / "imported")
    plain = build(forms / "galaxea", tmp_path / "plain", "--no-import")
    assert manifest(imported)["members"] == manifest(plain)["members"]
    assert all(record["fallback"] for record in records(plain))
    assert {"null", "第一步@Lift the tea tin."} <= {record["task"] for record in records(plain)}
    assert "--no-import is on there and off here" in run("build", forms / "galaxea", plain, "--recipe", "subtask").err


@pytest.mark.parametrize("root", sorted(DATASETS.iterdir()), ids=lambda root: root.name)
def test_none_is_found_in_lerobots_own_datasets(root):
    assert forms_in(root) == []
    assert "look like language" not in "".join(open_source(root).dataset.notes)


@pytest.mark.parametrize(
    "name", ["fractal-v3", "robomind-franka-v3", "handpose-subtasks-v3", "cr5-v21", "groot-gr1-v20"]
)
def test_in_public_data_only_groots_is_found(name, real):
    assert forms_in(real(name)) == (["groot"] if name.startswith("groot") else [])


@pytest.mark.parametrize("action", [{"skill": "Pick"}, {"action_text": ""}, {"action_text": "TASK"}])
def test_action_config_without_subtasks_is_not_agibots(action, form):
    def change(rows):
        for row in rows:
            entry = {key: value.replace("TASK", row["tasks"][0]) for key, value in action.items()}
            row["action_config"] = [{"start_frame": 0, "end_frame": row["length"], **entry}]

    root = form("agibot")
    edit_json_lines(root / "meta/episodes.jsonl", change)
    assert forms_in(root) == []


def test_the_notes_name_the_form_and_count_what_it_gave(forms):
    failed = sum(not line["success"] for line in expected_lines(forms, "galaxea"))
    said = notes(forms / "galaxea")
    assert "Imported from the galaxea form: 8 subtask rows, 137 success values, 3 tasks." in said
    assert f"{failed} frames are marked as failed" in said
    assert "Imported" not in notes(forms / "galaxea", "--no-import")


def test_rephrasings_alone_give_the_task_fallback_and_no_error(forms, out):
    built = records(build(forms / "droid", out, "--recipe", "subtask"))
    assert [record["task"] or None for record in built] == [line["task"] for line in expected_lines(forms, "droid")]
    assert all(record["fallback"] for record in built)


def test_a_binding_of_all_the_rephrasings_takes_the_first(forms):
    assert set(active(episodes_of(forms / "droid")[0], "task_aug")) == {"Put the tea away"}


def damage_one_action(root):
    edit_json_lines(root / "meta/episodes.jsonl", lambda rows: rows[0]["action_config"][1].pop("end_frame"))


def store_actions_as_text(root):
    edit_column(root / EPISODE_TABLE, "action_config", lambda actions, _: json.dumps(actions))


def repeat_a_row(root):
    edit_table(root / "meta/tasks_annotated.parquet", lambda table: table.take([0, 0, 1]))


def shift_scores(root):
    edit_column(root / "scores/robometer.parquet", "index", lambda index, _: index + 1)


def stop_the_clock(root):
    edit_column(root / DATA, "timestamp", lambda time, row: time if row["episode_index"] else 0.0)


@pytest.mark.parametrize(
    ("name", "damage", "note", "annotated"),
    [
        ("agibot", damage_one_action, "missing required field `end_frame`", [1, 2]),
        ("agibot_v3", store_actions_as_text, "action_config of episode 0 is not a list", []),
        ("agibot_v3", stop_the_clock, "timestamps do not increase", [1, 2]),
        ("agibot_2026", lambda root: edit_info(root, instruction_segments={"1": 7}), "Expected `array", []),
        ("behavior", lambda root: shutil.rmtree(root / "annotations"), "annotation_path names are missing", []),
        ("behavior", lambda root: edit_info(root, annotation_path="../{episode_index}"), "leads outside", []),
        ("behavior_v3", lambda root: (root / FIRST_SKILLS).unlink(), "file is missing", [1, 2]),
        ("behavior_v3", lambda root: cut(root / FIRST_SKILLS, 200), "not valid JSON", [1, 2]),
        ("robocoin", lambda root: (root / ROBOCOIN_TABLE).unlink(), "jsonl is missing", []),
        ("robocoin", lambda root: cut(root / ROBOCOIN_TABLE, 70), "line 2 of annotations/", []),
        ("robocoin", lambda root: edit_json_lines(root / ROBOCOIN_TABLE, list.pop), "an index that is not in", []),
        ("groot", lambda root: cut(root / "meta/modality.json", 20), "modality.json is not valid JSON", []),
        (
            "sarm",
            lambda root: edit_table(
                root / EPISODE_TABLE, lambda table: table.drop_columns("sparse_subtask_start_frames")
            ),
            "not their frames",
            [],
        ),
        ("molmoact2", repeat_a_row, "lists an episode twice", []),
        ("scores", lambda root: cut(root / "scores/robometer.parquet", 100), "no parquet footer", []),
        ("scores", shift_scores, "no longer match the frames", []),
    ],
)
def test_what_is_damaged_gives_a_note_and_is_not_read(name, damage, note, annotated, form):
    root = form(name)
    damage(root)
    assert note in notes(root, "--recipe", "subtask")
    episodes = episodes_of(root)
    assert [number for number, episode in episodes.items() if episode.imported] == annotated


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("behavior", FIRST_SKILLS),
        ("robocoin", ROBOCOIN_TABLE),
        ("groot", "meta/modality.json"),
        ("molmoact2", "meta/tasks_annotated.parquet"),
        ("scores", "scores/robometer.parquet"),
    ],
)
def test_a_forms_files_are_part_of_the_source(name, path, form):
    root = form(name)
    source = open_source(root)
    assert source.changed_files() == []
    os.utime(root / path, (1, 1))
    assert source.changed_files() == [path]
    assert open_source(root).stamp != source.stamp


def test_robocoins_unescaped_quotes_are_text(form):
    root = form("robocoin")
    table = root / ROBOCOIN_TABLE
    table.write_text(table.read_text().replace("Lift the tea tin.", 'Lift the "tea" tin.'))
    assert as_spans(active(episodes_of(root)[0]))[0][2] == 'Lift the "tea" tin.'


def test_molmoact2s_index_may_be_a_range_in_the_footer(form):
    root = form("molmoact2")
    index = {"kind": "range", "name": "episode_index", "start": 1, "stop": 3, "step": 1}
    table = pa.table(
        {"task": ["one", "two"]}, metadata={"pandas": json.dumps({"index_columns": [index], "columns": []})}
    )
    pq.write_table(table, root / "meta/tasks_annotated.parquet")
    assert [episode.tasks[0] for episode in episodes_of(root).values()] == ["Put the tea away", "one", "two"]


def test_scores_may_be_in_any_order_and_any_row_groups(form, forms):
    root = form("scores")
    edit_table(root / "scores/robometer.parquet", lambda table: table[::-1], row_group_size=7)
    assert list(found_lines(root)) == list(found_lines(forms / "scores"))


def test_frames_keep_their_numbers_where_some_are_missing(form, forms):
    root = form("agibot_v3")
    edit_data(root, lambda table: pa.concat_tables([table[:3], table[6:]]))
    edit_column(root / EPISODE_TABLE, "length", lambda length, row: length - 3 * (row["episode_index"] == 0))
    subtasks = active(episodes_of(root)[0])
    lines = expected_lines(forms, "agibot_v3")
    assert subtasks == [line["subtask"] for line in lines[:3] + lines[6:]][: len(subtasks)]


def test_what_looks_like_language_gets_a_note_that_says_how_to_read_it(form):
    root = form("robocoin")
    edit_data(root, lambda table: with_column(table, "step_text", ["wait"] * len(table)))
    edit_feature(root, "step_text", dtype="string", shape=[1])
    said = notes(root)
    assert "--language STYLE=step_text" in said
    assert "not read: annotations/scene_annotations.jsonl. To use them, write them as a label file" in said
    assert "STYLE=" not in notes(root, "--language", "plan=step_text")


def test_the_older_subtask_column_is_read_under_no_import(form):
    root = form("scores")
    edit_column(root / DATA, "subtask_index", lambda _, row: 0 if row["frame_index"] == 2 else -1)
    pq.write_table(pa.table({"subtask_index": [0], "subtask": ["reach"]}), root / "meta/subtasks.parquet")
    subtasks = active(episodes_of(root, imports=False)[0])
    assert as_spans(subtasks) == [(2, len(subtasks), "reach")]


def test_the_manuals_example_of_a_new_form_works(form, monkeypatch):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/annotations.md").read_text())
    names = {"__name__": __name__}
    exec(example, names)
    monkeypatch.setattr(discovery, "FORMS", (names["Steps"],))
    root = form("scores")
    edit_column(root / EPISODE_TABLE, "steps", lambda *_: [{"first": 2, "stop": 5, "words": "wave"}])
    assert as_spans(active(episodes_of(root)[1])) == [(2, 5, "wave")]
