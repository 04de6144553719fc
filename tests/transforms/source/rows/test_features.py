"""Columns of numbers and text, beyond the usual state and action."""

import numpy as np
import pyarrow as pa

from tests.edits import DATA, edit_column, edit_data, edit_feature, edit_info
from tests.support import build, refused, samples

NAME = "declared_types"


def test_a_dataset_without_actions_builds(copy, out):
    root = copy(NAME)
    edit_data(root, lambda table: table.drop_columns("action"))
    assert "'action' is missing" in refused(root, out)

    edit_info(root, lambda info: info["features"].pop("action"))
    first = samples(build(root, out, "--no-images"))[0]
    assert set(first) == {"__key__", "json", "observation.state.npy"}


def test_other_columns_keep_their_dtype_and_shape(copy, out):
    root = copy(NAME)
    edit_column(root / DATA, "next.done", lambda _, row: row["index"] == 1)
    edit_feature(root, "next.done", dtype="bool", shape=[1])
    grid_type = pa.list_(pa.list_(pa.uint8()))
    edit_column(root / DATA, "Touch/Grid", lambda _, row: [[row["index"], 1, 2], [3, 4, 5]], grid_type)
    edit_feature(root, "Touch/Grid", dtype="uint8", shape=[2, 3])
    edit_column(root / DATA, "note", lambda _, row: f'"№{row["index"]}"')
    edit_feature(root, "note", dtype="string", shape=[1])

    second = samples(build(root, out, "--no-images"))[1]
    assert second["next.done.npy"].tolist() == [True]
    assert second["touch_grid.npy"].dtype == np.uint8
    assert second["touch_grid.npy"].tolist() == [[1, 1, 2], [3, 4, 5]]
    assert second["json"]["features"] == {"note": '"№1"'}
