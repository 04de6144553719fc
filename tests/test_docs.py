"""The manual's examples run, and its options are the command's."""

import re
import shutil
import subprocess
import sys

import pytest

from robobake.recipes import parse_recipe
from tests.support import ROOT, run


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run("demo", folder).status == 0
    return folder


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


def test_the_example_recipe_parses():
    (example,) = blocks("recipes.md", "yaml")
    assert len(parse_recipe(example).components[0].turns) == 3


def test_the_options_in_the_manual_are_those_of_the_commands():
    helps = "".join(run(name, "--help").out for name in ("build", "check", "preview", "recipe", "update", "workers"))
    manual = (ROOT / "docs/commands.md").read_text()
    offered = set(re.findall(r"--[a-z-]+", helps)) - {"--help", "--runner"}
    documented = set(re.findall(r"--[a-z][a-z-]*", manual))
    assert offered == documented
