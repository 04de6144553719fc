"""What a build's README.md tells a reader."""

import json
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.edits import TASKS
from tests.support import DATASETS, FORMATS, FRONT, build, manifest, pixels, records, run, samples

NAME = "declared_types"
WINDOWED = ("--episodes", "0", "--window", "action=0:5", "--size", "40x30")


def card(out):
    return (out / "README.md").read_text()


def code_in(text, language):
    """As CommonMark reads it: a block ends at the first line with a fence at least as long as its own."""
    return re.search(rf"(?ms)^(`{{3,}}){language}\n(.*?)^ {{0,3}}\1`* *$", text)[2]


def test_the_loading_example_runs(clean, monkeypatch, capsys):
    out = clean(NAME, *WINDOWED)
    monkeypatch.chdir(out)
    exec(code_in(card(out), "python"))
    assert capsys.readouterr().out.strip() in [str(record["messages"]) for record in records(out)]


def test_the_shapes_are_those_of_the_members(clean):
    out = clean(NAME, *WINDOWED)
    sample = samples(out)[0]
    shapes = {suffix: value.shape for suffix, value in sample.items() if suffix.endswith(".npy")}
    shapes[f"{FRONT}.jpg"] = pixels(sample[f"{FRONT}.jpg"]).shape
    assert shapes["action.npy"] == (5, 6)
    for suffix, shape in shapes.items():
        assert re.search(rf"\| {suffix} \| \w+ \| {' × '.join(map(str, shape))} \|", card(out).replace("\\", ""))


def test_the_tasks_are_bounded_and_stay_text(copy, out):
    root = copy(NAME)
    tasks = ["<b>x</b> | `y`\n# z", "long " * 500, *(f"job {number}" for number in range(2, 50))]
    pq.write_table(pa.table({"task_index": range(50), "task": tasks}), root / TASKS)
    assert run("build", root, out, "--no-images", "--episodes", "0").status == 0
    assert r"| 0 | &lt;b&gt;x&lt;/b&gt; \| \`y\` # z |" in card(out)
    assert card(out).count("long ") == 40
    assert "| 19 | job 19 |\n\n`manifest.json` lists 30 more." in card(out)
    assert "each sample holds its task" in card(out)


def test_the_recipe_cannot_leave_its_block(recipe, out):
    content = "a\n```\n````\n<script>alert(1)</script>\n${task}"
    definition = {"messages": [{"role": "user", "stream": "low_level", "content": content}]}
    build(DATASETS / NAME, out, "--no-images", "--episodes", "0", *recipe(json.dumps(definition)))
    assert yaml.safe_load(code_in(card(out), "yaml")) == definition


@pytest.mark.parametrize("addition", ["", "\nRecorded in our lab.\n"])
def test_an_update_renews_the_card_of_version_1_unless_it_was_edited(addition, out):
    shutil.copytree(FORMATS / "1", out)
    before = card(out) + addition
    (out / "README.md").write_text(before)
    ran = run("update", DATASETS / NAME, out)
    assert manifest(out)["format_version"] == 2
    assert (card(out) == before) == bool(addition)
    assert ("## Loading" in card(out)) != bool(addition)
    assert ("has your edits" in ran.out) == bool(addition)
