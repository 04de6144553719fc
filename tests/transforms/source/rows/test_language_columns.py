"""The types in which language columns arrive."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.edits import DATA, LANGUAGE, edit_column, edit_data, edit_info, edit_table
from tests.support import FRONT, build, expected, records, refused, rendered

NAME = "declared_types"


def column_type(column, text, lists):
    fields = [(name, text) for name in ("role", "content", "style", "camera")]
    if column == "language_persistent":
        fields.append(("timestamp", pa.float64()))
    fields.append(("tool_calls", lists(pa.large_string())))
    return lists(pa.struct(fields))


def without_language(table):
    return table.drop_columns(list(LANGUAGE))


@pytest.mark.parametrize(
    ("text", "lists"),
    [(pa.string(), pa.list_), (pa.large_string(), pa.large_list), (pa.dictionary(pa.int32(), pa.string()), pa.list_)],
    ids=["plain strings", "large", "dictionary"],
)
def test_any_declared_type_gives_the_same(text, lists, copy, out):
    root = copy(NAME)
    for column in LANGUAGE:
        edit_column(root / DATA, column, lambda rows, _: rows, column_type(column, text, lists))
    assert rendered(build(root, out, "--no-images")) == expected(NAME)


def test_absent_fields_null_lists_and_null_items_give_the_same(copy, out):
    def trimmed(row):
        return {key: row[key] for key in ("role", "content", "style", "timestamp")}

    root = copy(NAME)
    edit_column(root / DATA, "language_persistent", lambda rows, _: [None, *map(trimmed, rows)])
    edit_column(root / DATA, "language_events", lambda rows, _: [*rows, None] if rows else None)
    assert rendered(build(root, out, "--no-images")) == expected(NAME)


def test_columns_in_only_some_files_and_undeclared_give_the_same(copy, out):
    root = copy("partly_annotated")
    edit_table(root / DATA, without_language)
    edit_info(root, lambda info: [info["features"].pop(name) for name in LANGUAGE])
    assert rendered(build(root, out)) == expected("partly_annotated")


def test_a_dataset_without_annotations_gives_its_tasks(copy, out):
    root = copy(NAME)
    edit_data(root, without_language)
    first = records(build(root, out, "--no-images"))[0]
    assert first["messages"] == [{"role": "user", "content": "Put the cloth\\rag in the box"}]
    assert first["message_streams"] == ["low_level"]
    assert first["fallback"] is True
    assert first["branch"] is None


def say(**arguments):
    return {"type": "function", "function": {"name": "say", "arguments": arguments}}


def test_padding_of_struct_tool_calls_is_dropped_but_json_nulls_stay(copy, recipe, tmp_path):
    root = copy("embedded_images")
    options = recipe("messages: [{role: assistant, tool_calls_from: speech, stream: high_level, target: true}]")

    def built_calls(folder, stored):
        """Store each of these calls on a frame in turn, and give the calls of every sample."""

        def events(_, frame):
            return [{"role": "assistant", "tool_calls": [stored[frame["index"] % len(stored)]]}]

        edit_column(root / DATA, "language_events", events)
        out = build(root, tmp_path / folder, *options, "--no-images")
        return [record["messages"][0]["tool_calls"] for record in records(out)]

    with_text = say(text="Hi")
    with_list = say(to=[1])
    assert built_calls("structs", [with_text, with_list])[:2] == [[with_text], [with_list]]
    with_null = say(text="Hi", voice=None)
    assert built_calls("json", [json.dumps(with_null)])[0] == [with_null]


def test_the_older_subtask_column_acts_as_subtask_rows(copy, out):
    root = copy("embedded_images")
    edit_data(root, without_language)
    marks = {2: 7, 3: 7, 4: -1, 6: 0, 9: 7}
    edit_column(root / DATA, "subtask_index", lambda _, row: marks.get(row["index"]))
    subtasks = pa.table({"subtask_index": [7, 0], "__index_level_0__": ["reach", "lift"]})
    pq.write_table(subtasks, root / "meta/subtasks.parquet")

    built = records(build(root, out, "--recipe", "subtask_joint", "--no-images"))
    texts = [record["messages"][1]["content"] if record["target_message_indices"] else None for record in built]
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
    root = copy(NAME)
    edit_column(root / DATA, column, lambda rows, frame: [*rows, row] if frame["index"] == 65 else rows)
    message = refused(root, out)
    assert f"Episode 1, frame 5 ({DATA})" in message
    assert cause in message
