"""Putting a build in place, when the job is killed meanwhile or its files go missing."""

import shutil

import pytest

from robobake.transforms.output.folder import STAGING, SWITCH
from tests.support import run
from tests.takes import SINGLES, STATE, Takes, published, seen, stamps, takes_in
from tests.watching import before_each_change, changes_made_by, decoding, is_killed, verify

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inline")]

OPTIONS = (*SINGLES, "--val", "0.4")


@pytest.fixture
def dataset(tmp_path, out):
    """`out` holds a build of it from before its first episode was deleted, and two were added."""
    dataset = Takes(tmp_path / "takes", 3)
    dataset.build(out, *OPTIONS)
    dataset.remove(0)
    dataset.append(2)
    return dataset


def kill_before(path, dataset, out):
    """Kill an update just before its last change of a path. Gives a copy on which it was not killed."""
    undisturbed = shutil.copytree(out, out.with_name("undisturbed"))
    changes = changes_made_by(lambda: dataset.update(undisturbed))
    last = max(number for number, changed in enumerate(changes) if changed == path)
    assert is_killed(lambda: dataset.update(out), after=last)
    return undisturbed


@pytest.mark.parametrize("path", ["train/shard-000000.tar", STATE, "README.md", "manifest.json", SWITCH])
def test_the_same_command_finishes_a_killed_switch_without_decoding(path, dataset, out):
    undisturbed = kill_before(path, dataset, out)
    assert (out / "manifest.json").exists() == (path == SWITCH)
    with decoding() as decoded:
        dataset.update(out)
    assert decoded == []
    assert published(out) == published(undisturbed)


def test_a_killed_switch_that_loses_a_staged_shard_is_mended(dataset, out):
    undisturbed = kill_before("train/shard-000000.tar", dataset, out)
    min((out / STAGING).rglob("*.tar")).unlink()
    with decoding() as decoded:
        dataset.update(out)
    assert len(decoded) <= 4
    assert published(out) == published(undisturbed)


@pytest.mark.parametrize("path", [STATE, "README.md", "manifest.json"])
def test_a_killed_switch_whose_staging_folder_is_deleted_leaves_nothing_stale(path, dataset, out):
    held_out = takes_in(out, "val") - {0}
    kill_before(path, dataset, out)
    shutil.rmtree(out / STAGING)
    dataset.remove(2, 3)
    assert "your edits" not in dataset.update(out)
    assert verify(out).status == 0
    assert seen(out) == dataset.expected()
    assert takes_in(out, "val") == held_out


def test_a_shard_that_goes_missing_during_the_switch_is_never_announced(dataset, out):
    def delete_a_staged_shard(path):
        if path == "manifest.json":
            min((out / STAGING).rglob("*.tar")).unlink()

    with before_each_change(delete_a_staged_shard):
        assert "went missing during the build" in run("update", dataset.root, out).err
    assert not (out / "manifest.json").exists()
    dataset.update(out)
    assert seen(out) == dataset.expected()


def test_a_split_that_nothing_remembers_is_removed(dataset, out):
    (out / "manifest.json").unlink()
    (out / STATE).unlink()
    dataset.build(out)
    assert [path for path in stamps(out) if "val" in path] == []
