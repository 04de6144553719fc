"""Whatever is done to a recipe or to metadata, the outcome is a result or a clear error."""

import copy as copying
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.recipes import Frame, RobobakeError, parse_recipe, render
from tests.edits import DATA, EPISODES, TASKS, edit_table, with_column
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
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=4,
)
TYPOS = st.binary(max_size=2) | st.sampled_from([b"!!set ", b"!x ", b"*a", b"<<: ", b"? ", b"\n---\n", b'"\\ud800"'])
CELLS = st.sampled_from([None, -1, 0, 1.5, 1e30, float("nan"), "x", [1], [[0.5]], True, {"a": 1}])
FILES = st.sampled_from(["meta/info.json", "meta/info.json", "meta/stats.json", EPISODES, TASKS, DATA])
MOSTLY = st.integers(0, 4).map(bool)


def mutate(data, document):
    """A copy of `document` with one value, at any depth, replaced or removed."""
    document = copying.deepcopy(document)
    node = document
    while True:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = data.draw(st.sampled_from(keys))
        has_children = isinstance(node[key], dict | list) and node[key]
        if not (has_children and data.draw(MOSTLY)):
            break
        node = node[key]
    if data.draw(MOSTLY):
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
    mutant = mutate(data, yaml.safe_load(text))
    result = outcome(yaml.safe_dump(mutant))
    assert "mine, line" in result or len(result) == len(ROWS)


@settings(max_examples=250)
@given(st.data(), st.sampled_from(RECIPES))
def test_mistyped_recipes(data, text):
    start = data.draw(st.integers(0, len(text)))
    typo = data.draw(TYPOS)
    stop = start + data.draw(st.integers(0, 8))
    result = outcome(text[:start].encode() + typo + text[stop:].encode())
    assert "mine" in result or len(result) == len(ROWS)


@pytest.mark.slow
@settings(max_examples=70)
@given(st.data(), FILES)
def test_mutated_datasets(tmp_path_factory, data, name):
    folder = tmp_path_factory.mktemp("mutant")
    root = shutil.copytree(DATASETS / "declared_types", folder / "source")
    path = root / name
    if name.endswith(".json"):
        mutant = mutate(data, json.loads(path.read_text()))
        path.write_text(json.dumps(mutant))
    else:
        columns = [column for column in pq.read_schema(path).names if not column.startswith("stats")]
        column = data.draw(st.sampled_from(columns))
        value = data.draw(CELLS)
        edit_table(path, lambda table: with_column(table, column, pa.array([value] * len(table))))

    out = folder / "out"
    ran = attempt(root, out, "--episodes", "1", "--workers", "1")
    if ran.status == 0:
        assert run("verify", out).status == 0
    else:
        assert ran.err.startswith("robobake: ")
        assert not out.exists()
