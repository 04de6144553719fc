"""The forms in which a dataset's metadata and data files arrive."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.edits import DATA, EPISODES, TASKS, edit_column, edit_data, edit_feature, edit_info, edit_table, to_v2
from tests.support import FRONT, barcodes, build, expected, rendered, shards

pytestmark = pytest.mark.slow

NAME = "declared_types"


def tasks_in(root, column):
    edit_table(root / TASKS, lambda table: pa.table({column: table["task"], "task_index": table["task_index"]}))


def tasks_reordered_with_gaps(root):
    edit_column(root / TASKS, "task_index", lambda index, _: 10 - 3 * index)
    edit_column(root / DATA, "task_index", lambda index, _: 10 - 3 * index)


def without_column(path, name):
    edit_table(path, lambda table: table.drop_columns(name))


def stale_pointers(root):
    edit_column(root / EPISODES, "data/file_index", lambda *_: 7)
    edit_column(root / EPISODES, "dataset_from_index", lambda index, _: 500 - index)
    without_column(root / EPISODES, "dataset_to_index")
    edit_info(root, total_episodes=99, total_frames=1)


def custom_templates(root):
    (root / DATA).rename(root / "rows_0_0.parquet")
    (root / "film").mkdir()
    for video in list(root.glob("videos/*/*/*")):
        camera = video.parts[-3]
        video.rename(root / "film" / f"{camera}-0.mp4")
    edit_info(root, data_path="./rows_{chunk_index}_{file_index:d}.parquet")
    edit_info(root, video_path="film/{video_key}-{file_index}.mp4")


def stray_copies(root):
    for name in ("chunk-000/file-000 (1).parquet", "chunk-000/file-001.parquet", "file-000.parquet"):
        stray = shutil.copy(root / EPISODES, root / "meta/episodes" / name)
        edit_column(stray, "length", lambda *_: 1000)
    shutil.copy(root / DATA, root / "data/chunk-000/file-000.parquet.bak")
    (root / "data/chunk-000/._file-000.parquet").write_bytes(b"resource fork")


def unknown_keys(root):
    edit_feature(root, "action", unit="rad")
    edit_info(root, note={"a": 1})


def whole_numbers_as_floats(root):
    def floats(table):
        fields = [(field.name, pa.float64()) if field.type == pa.int64() else field for field in table.schema]
        return table.cast(pa.schema(fields))

    for name in (DATA, EPISODES, TASKS):
        edit_table(root / name, floats)
    edit_feature(root, "action", shape=[6.0])
    edit_info(root, chunks_size=1000.0, fps=10.0)


def scattered_rows(root):
    table = pq.read_table(root / DATA)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    for number, rows in enumerate((shuffled[:50], shuffled[50:50], shuffled[50:])):
        pq.write_table(rows, root / f"data/chunk-000/file-00{number}.parquet", row_group_size=17)


def saved_by_notepad(root):
    path = root / "meta/info.json"
    text = path.read_text().replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))


def as_links(root):
    paths = [path for path in root.rglob("*") if path.is_file()]
    for number, path in enumerate(paths):
        blob = path.rename(root.parent / f"blob{number}")
        path.symlink_to(blob)


UNRELATED_TO_PICTURES = {
    "task as a plain column": lambda root: tasks_in(root, "task"),
    "task as an unnamed index": lambda root: tasks_in(root, "__index_level_0__"),
    "tasks reordered, with gaps": tasks_reordered_with_gaps,
    "unknown keys": unknown_keys,
    "one split, whatever its name": lambda root: edit_info(root, splits={"test": "1:2"}),
    "variable-length lists of doubles": lambda root: edit_column(root / DATA, "action", lambda value, _: value),
    "saved by notepad": saved_by_notepad,
}
FORMS = UNRELATED_TO_PICTURES | {
    "stale pointers": stale_pointers,
    "custom templates": custom_templates,
    "stray copies": stray_copies,
    "no statistics": lambda root: (root / "meta/stats.json").unlink(),
    "whole numbers as floats": whole_numbers_as_floats,
    "no frame_index": lambda root: without_column(root / DATA, "frame_index"),
    "no to_timestamp": lambda root: without_column(root / EPISODES, f"videos/{FRONT}/to_timestamp"),
    "scattered rows": scattered_rows,
    "one row group without statistics": lambda root: edit_data(root, lambda table: table, write_statistics=False),
    "links, as in the Hub's cache": as_links,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_bytes(form, copy, clean, out):
    root = copy(NAME)
    FORMS[form](root)
    options = ["--no-images"] if form in UNRELATED_TO_PICTURES else []
    assert shards(build(root, out, *options)) == shards(clean(NAME, *options))


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_the_older_layouts_give_the_same_samples(version, copy, out):
    root = copy(NAME)
    to_v2(root, version)
    build(root, out)
    assert rendered(out) == expected(NAME)
    assert barcodes(out) == list(range(179))
