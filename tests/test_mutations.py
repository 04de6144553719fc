"""Whatever is done to a recipe or to metadata, the outcome is a result or a clear error."""

import copy as copying
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.recipes import Frame, RobobakeError, parse_recipe, render
from tests.edits import DATA, EPISODES, edit_table, with_column
from tests.support import CONFORMANCE, DATASETS, attempt, run

RECIPES = [path.read_text() for path in sorted(CONFORMANCE.glob("recipes/*.yaml"))]
ROWS = pq.read_table(DATASETS / "edge_cases" / DATA).to_pylist()[:40:3]
WORDS = [
    "",
    "t",
    "vqa",
    "task",
    "${task}",
    "${",
    "video",
    "image",
    "string",
    "float32",
    "0:1",
    "../x",
    "{x}",
    "nth_prev()",
    "\0",
]
SCALARS = st.none() | st.booleans() | st.integers(-2, 200) | st.sampled_from([2**70, 0.5, 1e308, float("nan"), *WORDS])
VALUES = st.recursive(
    SCALARS, lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from(WORDS), it, max_size=2), max_leaves=4
)


def mutate(data, document):
    document = node = copying.deepcopy(document)
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(VALUES)
    else:
        del node[key]
    return document


def outcome(text):
    try:
        recipe = parse_recipe(text, "mine")
        return [render(recipe, Frame.from_item(row | {"task": "Go"})) for row in ROWS]
    except RobobakeError as error:
        return str(error)


@settings(max_examples=250)
@given(st.data(), st.sampled_from(RECIPES))
def test_mutated_recipes(data, text):
    result = outcome(yaml.safe_dump(mutate(data, yaml.safe_load(text))))
    assert "mine, line" in result or len(result) == len(ROWS)


@settings(max_examples=250)
@given(st.data(), st.sampled_from(RECIPES))
def test_mistyped_recipes(data, text):
    at, typed = (
        data.draw(st.integers(0, len(text))),
        st.binary(max_size=2) | st.sampled_from([b"!!set ", b"!x ", b"*a", b"<<: ", b"? ", b"\n---\n", b'"\\ud800"']),
    )
    result = outcome(text[:at].encode() + data.draw(typed) + text[at + data.draw(st.integers(0, 8)) :].encode())
    assert "mine" in result or len(result) == len(ROWS)


@settings(max_examples=70)
@given(
    st.data(),
    st.sampled_from(["meta/info.json", "meta/info.json", "meta/stats.json", EPISODES, "meta/tasks.parquet", DATA]),
)
def test_mutated_datasets(tmp_path_factory, data, name):
    root = shutil.copytree(DATASETS / "declared_types", tmp_path_factory.mktemp("mutant") / "source")
    if name.endswith(".json"):
        (root / name).write_text(json.dumps(mutate(data, json.loads((root / name).read_text()))))
    else:
        column = data.draw(
            st.sampled_from([it for it in pq.read_schema(root / name).names if not it.startswith("stats")])
        )
        value = data.draw(st.sampled_from([None, -1, 0, 1.5, 1e30, float("nan"), "x", [1], [[0.5]], True, {"a": 1}]))
        edit_table(root / name, lambda it: with_column(it, column, pa.array([value] * len(it))))
    ran = attempt(root, out := root.parent / "out", "--episodes", "1", "--workers", "1")
    assert run("verify", out).status == 0 if ran.status == 0 else ran.err.startswith("robobake: ") and not out.exists()
