"""The forms in which a dataset's metadata and data files arrive."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.edits import DATA, EPISODES, FRONT_VIDEO, edit_column, edit_data, edit_info, edit_table, to_v2, with_column
from tests.support import (
    FRONT,
    barcodes,
    build,
    check,
    expected,
    manifest,
    refused,
    rendered,
    samples,
    shards,
)

NAME = "declared_types"
TASKS = "meta/tasks.parquet"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def tasks_in(column):
    return lambda root: edit_table(
        root / TASKS, lambda it: pa.table({column: it["task"], "task_index": it["task_index"]})
    )


def tasks_reordered_with_gaps(root):
    edit_column(root / TASKS, "task_index", lambda index, _: 10 - 3 * index)
    edit_column(root / DATA, "task_index", lambda index, _: 10 - 3 * index)


def stale_pointers(root):
    edit_column(root / EPISODES, "data/file_index", lambda *_: 7)
    edit_column(root / EPISODES, "dataset_from_index", lambda index, _: 500 - index)
    edit_table(root / EPISODES, lambda it: it.drop_columns("dataset_to_index"))
    edit_info(root, total_episodes=99, total_frames=1)


def custom_templates(root):
    (root / DATA).rename(root / "rows_0_0.parquet")
    for video in list(root.glob("videos/*/*/*")):
        (root / "film").mkdir(exist_ok=True)
        video.rename(root / "film" / f"{video.parts[-3]}-0.mp4")
    edit_info(
        root, data_path="./rows_{chunk_index}_{file_index:d}.parquet", video_path="film/{video_key}-{file_index}.mp4"
    )


def stray_copies(root):
    for name in ("chunk-000/file-000 (1).parquet", "chunk-000/file-001.parquet", "file-000.parquet"):
        shutil.copy(root / EPISODES, root / "meta/episodes" / name)
        edit_column(root / "meta/episodes" / name, "length", lambda *_: 1000)
    shutil.copy(root / DATA, root / "data/chunk-000/file-000.parquet.bak")
    (root / "data/chunk-000/._file-000.parquet").write_bytes(b"resource fork")


def whole_numbers_as_floats(root):
    def floats(table):
        return table.cast(pa.schema((it.name, pa.float64()) if it.type == pa.int64() else it for it in table.schema))

    for name in (DATA, EPISODES, TASKS):
        edit_table(root / name, floats)
    edit_info(root, lambda info: info["features"]["action"].update(shape=[6.0]), chunks_size=1000.0, fps=10.0)


def scattered_rows(root):
    table = pq.read_table(root / DATA)
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    for number, part in enumerate((table[:50], table[50:50], table[50:])):
        pq.write_table(part, root / f"data/chunk-000/file-00{number}.parquet", row_group_size=17)


def saved_by_notepad(root):
    path = root / "meta/info.json"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))


def as_links(root):
    for number, path in enumerate([it for it in root.rglob("*") if it.is_file()]):
        path.symlink_to(path.rename(root.parent / f"blob{number}"))


SAME = {
    "task as a plain column": tasks_in("task"),
    "task as an unnamed index": tasks_in("__index_level_0__"),
    "tasks reordered, with gaps": tasks_reordered_with_gaps,
    "stale pointers": stale_pointers,
    "custom templates": custom_templates,
    "stray copies": stray_copies,
    "no statistics": lambda root: (root / "meta/stats.json").unlink(),
    "unknown keys": lambda root: edit_info(
        root, lambda info: info["features"]["action"].update(unit="rad"), note={"a": 1}
    ),
    "one split, whatever its name": lambda root: edit_info(root, splits={"test": "1:2"}),
    "whole numbers as floats": whole_numbers_as_floats,
    "no frame_index": lambda root: edit_data(root, lambda it: it.drop_columns("frame_index")),
    "no to_timestamp": lambda root: edit_table(
        root / EPISODES, lambda it: it.drop_columns(f"videos/{FRONT}/to_timestamp")
    ),
    "variable-length lists of doubles": lambda root: edit_column(root / DATA, "action", lambda value, _: value),
    "scattered rows": scattered_rows,
    "one row group without statistics": lambda root: edit_data(root, lambda it: it, write_statistics=False),
    "saved by notepad": saved_by_notepad,
    "links, as in the Hub's cache": as_links,
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_same_bytes(form, copy, clean, out):
    SAME[form](root := copy(NAME))
    assert shards(build(root, out)) == shards(clean(NAME))


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_the_older_layouts_give_the_same_samples(version, copy, out):
    to_v2(root := copy(NAME), version)
    assert rendered(build(root, out)) == expected(NAME)
    assert barcodes(out) == list(range(179))


def test_a_dataset_without_actions_builds(copy, out):
    edit_data(root := copy(NAME), lambda it: it.drop_columns("action"))
    assert "'action' is missing" in refused(root, out)
    edit_info(root, lambda info: info["features"].pop("action"))
    assert set(samples(build(root, out, "--no-images"))[0]) == {"__key__", "json", "observation.state.npy"}


def test_other_columns_keep_their_dtype_and_shape(copy, out):
    root = copy(NAME)
    edit_column(root / DATA, "next.done", lambda _, row: row["index"] == 1)
    edit_column(
        root / DATA, "Touch/Grid", lambda _, row: [[row["index"], 1, 2], [3, 4, 5]], pa.list_(pa.list_(pa.uint8()))
    )
    edit_column(root / DATA, "note", lambda _, row: f'"№{row["index"]}"')
    added = {"next.done": ("bool", [1]), "Touch/Grid": ("uint8", [2, 3]), "note": ("string", [1])}
    edit_info(root, lambda info: info["features"].update({k: {"dtype": d, "shape": s} for k, (d, s) in added.items()}))
    second = samples(build(root, out, "--no-images"))[1]
    assert second["next.done.npy"].tolist() == [True]
    assert (second["touch_grid.npy"].dtype, second["touch_grid.npy"].tolist()) == (np.uint8, [[1, 1, 2], [3, 4, 5]])
    assert second["json"]["features"] == {"note": '"№1"'}


def test_declared_splits_get_their_own_folders(copy, out):
    edit_info(root := copy("partly_annotated"), splits={"train": "0:2", "validation": "2:3", "test": "3:4"})
    assert "--val" in refused(root, out, "--val", "0.2")
    build(root, out)
    episodes = {it: {s["json"]["episode_index"] for s in samples(out, it)} for it in ("train", "validation", "test")}
    assert episodes == {"train": {0, 1}, "validation": {2}, "test": {3}}
    outside = sum(it["episode_index"] > 3 for it in expected("partly_annotated"))
    assert manifest(out)["findings"]["counts"]["left_out"] == {"outside the declared splits": outside}


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


ERRORS = {
    "missing frames": (lambda root: edit_data(root, lambda it: it[:-4]), "Episode 3 has", "--episodes"),
    "missing episode": (lambda root: edit_data(root, lambda it: it[60:]), "Episode 0 has 0 of its 60", "--episodes"),
    "repeated frame": (
        lambda root: edit_data(root, lambda it: pa.concat_tables([it, it[3:4]])),
        "Episode 0",
        "frame 3 more than once",
    ),
    "unlisted episode": (lambda root: edit_table(root / EPISODES, lambda it: it[:3]), "Episode 3", "does not list it"),
    "no footer": (lambda root: cut(root / DATA, 20_000), DATA, "interrupted recording"),
    "no footer in metadata": (lambda root: cut(root / EPISODES, 2000), EPISODES, "interrupted recording"),
    **{
        f"LFS {it}": (lambda root, it=it: (root / it).write_bytes(LFS), it, "git lfs pull")
        for it in (DATA, TASKS, FRONT_VIDEO, "meta/info.json")
    },
    "not a dataset": (lambda root: shutil.rmtree(root / "meta"), "not a LeRobot dataset", "meta/info.json"),
    "broken JSON": (lambda root: cut(root / "meta/info.json", 200), "meta/info.json", "not valid JSON"),
    "no dtype": (lambda root: edit_info(root, lambda it: it["features"]["action"].pop("dtype")), "'action'", "dtype"),
    "lance": (lambda root: edit_info(root, storage_format="lance"), "storage_format 'lance'", "only parquet"),
    "v1": (lambda root: edit_info(root, codebase_version="v1.6"), "v1.6", "Convert"),
    "template outside": (lambda root: edit_info(root, data_path="../x/{file_index}.parquet"), "data_path", "outside"),
    "absolute template": (lambda root: edit_info(root, video_path="/tmp/{video_key}.mp4"), "video_path", "outside"),
    "template with code": (
        lambda root: edit_info(root, video_path="{video_key.__class__}.mp4"),
        "video_path",
        "unknown field",
    ),
    "feature outside": (
        lambda root: edit_info(root, lambda it: it["features"].update({"../x": {"dtype": "int64"}})),
        "'../x'",
        "outside",
    ),
    "split outside": (
        lambda root: edit_info(root, splits={"train": "0:1", "../up": "1:3"}),
        "'../up'",
        "inside the output",
    ),
    "overlapping splits": (lambda root: edit_info(root, splits={"a": "0:2", "b": "1:3"}), "episode 1", "both"),
    "unknown task": (lambda root: edit_table(root / TASKS, lambda it: it[:1]), "Episode 2, frame 0", "task_index 1"),
    "wrong shape": (
        lambda root: edit_column(root / DATA, "action", lambda it, _: it[:5]),
        "'action' has 5 numbers",
        "--features",
    ),
    "nulls": (
        lambda root: edit_data(root, lambda it: with_column(it, "timestamp", pa.nulls(len(it), pa.float32()))),
        "'timestamp'",
        "nulls",
    ),
}


@pytest.mark.parametrize("form", ERRORS)
def test_bad_input_is_named_by_build_and_by_check(form, copy, out):
    damage, place, cause = ERRORS[form]
    damage(root := copy(NAME))
    for message in (refused(root, out), " ".join(problem["message"] for problem in check(root)["problems"])):
        assert place in message and cause in message
    assert not out.exists()


def test_the_complete_episodes_of_an_unfinished_download_can_be_built(copy, tmp_path):
    root = copy("annotated_video")
    cut(root / "data/chunk-000/file-001.parquet", 1000)
    complete = [it for it in expected("annotated_video") if it["episode_index"] < 5]
    assert rendered(build(root, tmp_path / "chosen", "--episodes", "0:5")) == complete
    assert rendered(skipping := build(root, tmp_path / "skipping", "--skip-bad-episodes")) == complete
    assert [it["episode"] for it in manifest(skipping)["skipped_episodes"]] == [None, 5, 6, 7]


def test_statistics_are_the_datasets_own_or_else_the_training_splits(copy, clean, out):
    root = copy(NAME)
    assert manifest(clean(NAME))["stats"] == json.loads((root / "meta/stats.json").read_text())
    (root / "meta/stats.json").unlink()
    train = samples(build(root, out, "--val", "0.3"))
    actions, stats = np.stack([it["action.npy"] for it in train]).astype(float), manifest(out)["stats"]
    wanted = {
        "min": actions.min(0),
        "max": actions.max(0),
        "mean": actions.mean(0),
        "std": actions.std(0),
        "count": [len(train)],
    }
    wanted |= {f"q{it:02d}": np.percentile(actions, it, axis=0) for it in (1, 10, 50, 90, 99)}
    assert stats["action"].keys() == wanted.keys()
    for key, value in wanted.items():
        assert stats["action"][key] == pytest.approx(value)
    own = np.array(manifest(clean(NAME))["stats"][FRONT]["mean"])
    assert np.array(stats[FRONT]["mean"]) == pytest.approx(own, abs=0.03)
