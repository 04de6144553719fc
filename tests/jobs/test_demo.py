"""`robobake demo`."""

import shlex
import shutil

from tests.support import DATASETS, run


def test_the_demo_and_all_that_it_suggests_work(tmp_path):
    ran = run("demo", tmp_path / "my demo")
    assert ran.status == 0
    assert "540 samples" in ran.out
    assert "Previous memory" in ran.out

    _, _, suggested = ran.out.partition("Try next:\n")
    commands = [shlex.split(line)[1:] for line in suggested.splitlines()]
    assert [run(*words).status for words in commands] == [0, 0, 0]
    assert "already built" in run("demo", tmp_path / "my demo").out


def test_the_demo_leaves_other_datasets_alone(tmp_path):
    shutil.copytree(DATASETS / "edge_cases", tmp_path / "dataset")
    assert "not the demo's" in run("demo", tmp_path).err
