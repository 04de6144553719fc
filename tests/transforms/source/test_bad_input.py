"""Metadata and data files that are damaged, incomplete or unsafe."""

import shutil

import pyarrow as pa
import pytest

from tests.edits import (
    DATA,
    EPISODES,
    FRONT_VIDEO,
    TASKS,
    cut,
    edit_column,
    edit_data,
    edit_feature,
    edit_info,
    edit_table,
)
from tests.support import build, check, expected, manifest, refused, rendered

INFO = "meta/info.json"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def keep_rows(name, rows):
    return lambda root: edit_table(root / name, lambda table: table[rows])


def left_in_lfs(name):
    return lambda root: (root / name).write_bytes(LFS_POINTER)


def with_info(**entries):
    return lambda root: edit_info(root, **entries)


def repeat_a_frame(root):
    edit_data(root, lambda table: pa.concat_tables([table, table[3:4]]))


def shorten_actions(root):
    edit_column(root / DATA, "action", lambda value, row: value[:5] if row["episode_index"] == 1 else value)


def null_timestamps(root):
    edit_column(root / DATA, "timestamp", lambda *_: None, pa.float32())


# The damage, and two things that its message must say.
ERRORS = {
    "missing frames": (keep_rows(DATA, slice(-4)), "Episode 3 has", "--episodes"),
    "missing episode": (keep_rows(DATA, slice(60, None)), "Episode 0 has 0 of its 60", "--episodes"),
    "repeated frame": (repeat_a_frame, "Episode 0", "frame 3 more than once"),
    "unlisted episode": (keep_rows(EPISODES, slice(3)), "Episode 3", "does not list it"),
    "no footer": (lambda root: cut(root / DATA, 20_000), DATA, "interrupted recording"),
    "no footer in metadata": (lambda root: cut(root / EPISODES, 2000), EPISODES, "interrupted recording"),
    **{f"LFS {name}": (left_in_lfs(name), name, "git lfs pull") for name in (DATA, TASKS, FRONT_VIDEO, INFO)},
    "not a dataset": (lambda root: shutil.rmtree(root / "meta"), "not a LeRobot dataset", INFO),
    "broken JSON": (lambda root: cut(root / INFO, 200), INFO, "not valid JSON"),
    "lance": (with_info(storage_format="lance"), "storage_format 'lance'", "only parquet"),
    "v1": (with_info(codebase_version="v1.6"), "v1.6", "Convert"),
    "template outside": (with_info(data_path="../x/{file_index}.parquet"), "data_path", "outside"),
    "absolute template": (with_info(video_path="/tmp/{video_key}.mp4"), "video_path", "outside"),
    "template with code": (with_info(video_path="{video_key.__class__}.mp4"), "video_path", "unknown field"),
    "feature outside": (lambda root: edit_feature(root, "../x", dtype="int64"), "'../x'", "outside"),
    "split outside": (with_info(splits={"train": "0:1", "../up": "1:3"}), "'../up'", "inside the output"),
    "overlapping splits": (with_info(splits={"a": "0:2", "b": "1:3"}), "episode 1", "both"),
    "unknown task": (keep_rows(TASKS, slice(1)), "Episode 2, frame 0", "task_index 1"),
    "wrong shape": (shorten_actions, "'action' has 5 numbers", "--features"),
    "nulls": (null_timestamps, "'timestamp'", "nulls"),
}


@pytest.mark.parametrize("form", ERRORS)
def test_bad_input_is_named_by_build_and_by_check(form, copy, out):
    damage, place, cause = ERRORS[form]
    root = copy("declared_types")
    damage(root)
    from_build = refused(root, out)
    from_check = " ".join(problem["message"] for problem in check(root)["problems"])
    for message in (from_build, from_check):
        assert place in message
        assert cause in message
    assert not out.exists()


def test_the_complete_episodes_of_an_unfinished_download_can_be_built(copy, tmp_path):
    root = copy("annotated_video")
    cut(root / "data/chunk-000/file-001.parquet", 1000)
    complete = [record for record in expected("annotated_video") if record["episode_index"] < 5]

    chosen = build(root, tmp_path / "chosen", "--episodes", "0:5", "--no-images")
    assert rendered(chosen) == complete
    skipping = build(root, tmp_path / "skipping", "--skip-bad-episodes")
    assert rendered(skipping) == complete
    assert [problem["episode"] for problem in manifest(skipping)["skipped_episodes"]] == [None, 5, 6, 7]
