"""The summary of a build or a mixture ends with a command that a shell and LeRobot read as it is meant."""

import subprocess

import pytest
import yaml

from tests.jobs.mixtures.pair import write_mixture
from tests.support import DATASETS, attempt, run


def root_in(summary):
    command = summary[summary.index("lerobot-train") :]
    shown = subprocess.check_output(["sh", "-c", command.replace("lerobot-train", r"printf '%s\0'", 1)], text=True)
    options = dict(word.split("=", 1) for word in shown.split("\0")[:-1])
    assert options["--dataset.discover_packages_path"] == "robobake.loaders.lerobot"
    return yaml.safe_load(options["--dataset.root"])


@pytest.mark.parametrize("name", ["plain", 'it\'s $HOME; #1: "é"', "ends:"])
def test_a_builds_folder_stays_text(name, tmp_path):
    assert root_in(attempt(DATASETS / "edge_cases", tmp_path / name).out) == str(tmp_path / name)


def test_a_mixture_has_the_command_too(tmp_path, out):
    assert root_in(run("build", write_mixture(tmp_path), out).out) == str(out)
