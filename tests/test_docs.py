"""The manual's examples run, and its options are the command's."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from robobake.recipes import load_recipe, parse_recipe
from tests.support import ROOT, build, records, run, samples


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run("demo", folder).status == 0
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "number", "printed"),
    [
        ("recipes.md", 0, "grasp the cube"),
        ("architecture.md", 0, "by the edit function"),
        ("architecture.md", 1, "high_level_subtask"),
    ],
)
def test_the_python_examples_run(page, number, printed, demo, tmp_path):
    shutil.copytree(demo, tmp_path / "robobake-demo")
    (tmp_path / "example.py").write_text(blocks(page, "python")[number])
    ran = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert printed in ran.stdout


def test_the_example_recipes_parse():
    turns, blend = blocks("recipes.md", "yaml")
    assert len(parse_recipe(turns).components[0].turns) == 3
    assert parse_recipe(blend).definition == load_recipe("subtask").definition


def test_the_annotated_episode_is_the_demos(demo):
    frames = pq.read_table(demo / "dataset/data", filters=[("episode_index", "=", 0)]).to_pylist()
    timed = [(f"from {row['timestamp']:.1f}", row) for row in frames[0]["language_persistent"]]
    timed += [(f"at {frame['timestamp']:.1f}", row) for frame in frames for row in frame["language_events"] or ()]
    recorded = {f"| {time} | `{row['style']}` | {row['role']} | {row['content']} |" for time, row in timed}
    shown = re.findall(r"(?m)^\| (?:from|at) \d.*", (ROOT / "docs/data-model.md").read_text())
    assert shown
    assert set(shown) <= recorded


def test_the_sample_in_the_manual_is_one_of_the_demos(demo, out):
    build(demo / "dataset", out, "--recipe", "subtask_mem", "--no-images")
    (shown,) = blocks("output.md", "json")
    by_key = {sample["__key__"]: sample["json"] for sample in samples(out)}
    assert json.loads(shown) == by_key["dataset_0_29"]


def test_the_readmes_commands_run_on_the_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo / "dataset", "my-dataset")
    shutil.copytree(demo / "second-robot", "other-robot")
    (tmp_path / "labels.csv").write_text(*blocks("../README.md", "csv"))
    (tmp_path / "mix.yaml").write_text(*blocks("../README.md", "yaml"))
    lines = "".join(blocks("../README.md", "sh")).splitlines()
    for line in lines:
        if line.startswith("robobake "):
            ran = run(*shlex.split(line, comments=True)[1:])
            assert ran.status == 0, ran.err
    assert "pick up the cube" in json.dumps(records(tmp_path / "shards"))
    assert len(records(tmp_path / "mixed/pusher")) == 135


def test_the_options_in_the_manual_are_those_of_the_commands():
    helps = "".join(run(name, "--help").out for name in ("build", "check", "preview", "recipe", "update", "workers"))
    manual = (ROOT / "docs/commands.md").read_text()
    offered = set(re.findall(r"--[a-z-]+", helps)) - {"--help", "--runner"}
    documented = set(re.findall(r"--[a-z][a-z-]*", manual))
    assert offered == documented
