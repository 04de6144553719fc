"""The types in which language columns arrive."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.edits import DATA, LANGUAGE, edit_column, edit_data, edit_info, edit_table, with_column
from tests.support import FRONT, build, expected, refused, rendered, samples


def retyped(text, lists, column):
    fields = [(name, text) for name in ("role", "content", "style", "camera")]
    fields += [("timestamp", pa.float64())] * (column == "language_persistent")
    return lists(pa.struct([*fields, ("tool_calls", lists(pa.large_string()))]))


@pytest.mark.parametrize(
    ("text", "lists"),
    [(pa.string(), pa.list_), (pa.large_string(), pa.large_list), (pa.dictionary(pa.int32(), pa.string()), pa.list_)],
    ids=["plain strings", "large", "dictionary"],
)
def test_any_declared_type_gives_the_same(text, lists, copy, out):
    root = copy("declared_types")
    for column in LANGUAGE:
        rows = pq.read_table(root / DATA, columns=[column], read_dictionary=[]).column(0).to_pylist()
        edit_table(root / DATA, lambda it, c=column, r=rows: with_column(it, c, r, retyped(text, lists, c)))
    assert rendered(build(root, out, "--no-images")) == expected("declared_types")


def test_absent_fields_null_lists_and_null_items_give_the_same(copy, out):
    root = copy("declared_types")
    keys = ("role", "content", "style", "timestamp")
    edit_column(root / DATA, "language_persistent", lambda rows, _: [None, *({k: it[k] for k in keys} for it in rows)])
    edit_column(root / DATA, "language_events", lambda rows, _: [*rows, None] if rows else None)
    assert rendered(build(root, out, "--no-images")) == expected("declared_types")


def test_columns_in_only_some_files_and_undeclared_give_the_same(copy, out):
    root = copy("partly_annotated")
    edit_table(root / DATA, lambda it: it.drop_columns(list(LANGUAGE)))
    edit_info(root, lambda info: [info["features"].pop(name) for name in LANGUAGE])
    assert rendered(build(root, out)) == expected("partly_annotated")


def test_a_dataset_without_annotations_gives_its_tasks(copy, out):
    root = copy("declared_types")
    edit_data(root, lambda it: it.drop_columns(list(LANGUAGE)))
    first = samples(build(root, out, "--no-images"))[0]["json"]
    assert first["messages"] == [{"role": "user", "content": "Put the cloth\\rag in the box"}]
    assert (first["message_streams"], first["fallback"], first["branch"]) == (["low_level"], True, None)


def test_padding_of_struct_tool_calls_is_dropped_but_json_nulls_stay(copy, tmp_path):
    root = copy("embedded_images")
    calls = [{"type": "function", "function": {"name": "say", "arguments": it}} for it in ({"text": "Hi"}, {"to": [1]})]
    recipe = tmp_path / "calls.yaml"
    recipe.write_text("messages: [{role: assistant, tool_calls_from: speech, stream: high_level, target: true}]")
    edit_column(
        root / DATA, "language_events", lambda _, row: [{"role": "assistant", "tool_calls": [calls[row["index"] % 2]]}]
    )
    built = samples(build(root, tmp_path / "structs", "--recipe", recipe, "--no-images"))
    assert [it["json"]["messages"][0]["tool_calls"] for it in built[:2]] == [calls[:1], calls[1:]]
    calls[0]["function"]["arguments"]["voice"] = None
    edit_column(
        root / DATA, "language_events", lambda *_: [{"role": "assistant", "tool_calls": [json.dumps(calls[0])]}]
    )
    built = samples(build(root, tmp_path / "json", "--recipe", recipe, "--no-images"))
    assert built[0]["json"]["messages"][0]["tool_calls"] == calls[:1]


def test_the_older_subtask_column_acts_as_subtask_rows(copy, out):
    root = copy("embedded_images")
    edit_data(root, lambda it: it.drop_columns(list(LANGUAGE)))
    marks = {2: 7, 3: 7, 4: -1, 6: 0, 9: 7}
    edit_column(root / DATA, "subtask_index", lambda _, row: marks.get(row["index"]))
    pq.write_table(
        pa.table({"subtask_index": [7, 0], "__index_level_0__": ["reach", "lift"]}), root / "meta/subtasks.parquet"
    )
    built = samples(build(root, out, "--recipe", "subtask_joint", "--no-images"))
    texts = [it["json"]["messages"][1]["content"] if it["json"]["target_message_indices"] else None for it in built]
    assert texts[:11] == [None, None, *["reach"] * 4, *["lift"] * 3, "reach", "reach"]
    assert texts[38] is None  # the next episode starts afresh


@pytest.mark.parametrize(
    ("column", "row", "cause"),
    [
        ("language_events", {"role": "user", "style": "vqa"}, "must name its camera"),
        ("language_events", {"role": "user", "style": "interjection", "camera": FRONT}, "camera must be null"),
        ("language_events", {"role": "user", "style": "subtask"}, "belongs in language_persistent"),
        (
            "language_persistent",
            {"role": "user", "style": "interjection", "timestamp": 0.0},
            "belongs in language_events",
        ),
        ("language_events", {"style": "interjection"}, "has no role"),
        ("language_persistent", {"role": "user", "style": "plan"}, "has no timestamp"),
        ("language_events", {"role": "assistant", "tool_calls": ["say('hi')"]}, "not a JSON object"),
    ],
)
def test_a_bad_row_is_located(column, row, cause, copy, out):
    root = copy("declared_types")
    edit_column(root / DATA, column, lambda rows, frame: [*rows, row] if frame["index"] == 65 else rows)
    message = refused(root, out)
    assert f"Episode 1, frame 5 ({DATA})" in message and cause in message
