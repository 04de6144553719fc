"""A dataset's name on the Hub, given in place of its address."""

import shutil

import pytest

from tests.support import DATASETS, run

ADDRESS = "hf://datasets/lerobot/pusht"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_command_prints_the_address(clean, tmp_path):
    built = shutil.copytree(clean("edge_cases"), tmp_path / "built")
    for words in (
        ["build", "lerobot/pusht", "out"],
        ["check", "lerobot/pusht"],
        ["preview", "lerobot/pusht"],
        ["recipe", "--for", "lerobot/pusht"],
        ["update", "lerobot/pusht", built],
        ["verify", "lerobot/pusht"],
    ):
        ran = run(*words)
        assert ran.status == 1
        assert (ran.out + ran.err).split()[-1] == ADDRESS


def test_a_revision_stays_in_the_address():
    assert run("preview", "lerobot/pusht@v2.1").err.split()[-1] == ADDRESS + "@v2.1"


@pytest.mark.parametrize("path", ["./lerobot/pusht", "../pusht", "a/b/c", "pusht"])
def test_other_missing_folders_are_not_taken_for_names(path):
    assert "is not a LeRobot dataset" in run("preview", path).err


def test_a_local_folder_of_that_name_is_read(tmp_path):
    shutil.copytree(DATASETS / "edge_cases", tmp_path / "lerobot/pusht")
    assert run("check", "lerobot/pusht").status == 0
