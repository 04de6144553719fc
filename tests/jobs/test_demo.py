"""`robobake demo`."""

import shlex
import shutil

import pytest

from tests.support import DATASETS, WRIST, manifest, run


def test_the_demo_and_all_that_it_suggests_work(tmp_path):
    ran = run("demo", tmp_path / "my demo")
    assert ran.status == 0
    assert "540 samples" in ran.out
    assert "Previous memory" in ran.out

    _, _, suggested = ran.out.partition("Try next:\n")
    commands = [shlex.split(line)[1:] for line in suggested.splitlines()]
    assert [run(*words).status for words in commands] == [0] * 5
    gripper, pusher = manifest(tmp_path / "my demo/mixed")["datasets"]
    assert (gripper["fps"], gripper["widths"]["observation.state"], gripper["missing_cameras"]) == (15, 3, [])
    assert (pusher["fps"], pusher["widths"]["observation.state"], pusher["missing_cameras"]) == (10, 6, [WRIST])

    # As an earlier release left the folder, but with a mixture file of the user's own.
    shutil.rmtree(tmp_path / "my demo/second-robot")
    (tmp_path / "my demo/mixture.yaml").write_text("mine")
    assert "already built" in run("demo", tmp_path / "my demo").out
    assert (tmp_path / "my demo/second-robot/meta/info.json").exists()
    assert (tmp_path / "my demo/mixture.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", ["dataset", "second-robot"])
def test_the_demo_leaves_other_datasets_alone(name, tmp_path):
    shutil.copytree(DATASETS / "edge_cases", tmp_path / name)
    assert "not the demo's" in run("demo", tmp_path).err
