"""One plain case of each event in a build's life, through the command line alone."""

import errno
import os
import threading

import pytest

from tests.edits import DATA, edit_column
from tests.support import bound, episodes_in, files, manifest, run
from tests.takes import Takes, seen, stamps, touched


@pytest.fixture
def dataset(tmp_path):
    return Takes(tmp_path / "takes", 3)


def shard_stamps(out):
    return {path: stamp for path, stamp in stamps(out).items() if path.endswith(".tar")}


def test_added_episodes_touch_no_old_shard(dataset, out):
    dataset.build(out)
    before = shard_stamps(out)
    dataset.append(2)
    assert "2 episodes added (3, 4)" in dataset.update(out)
    assert before.items() < shard_stamps(out).items()
    assert seen(out) == dataset.expected()


def test_changed_and_removed_episodes_are_written_with_the_pictures_that_the_build_holds(dataset, out):
    dataset.build(out)
    dataset.edit(0, subtask="grasp")
    dataset.remove(2)
    printed = dataset.update(out)
    assert "1 episode changed (0), 1 episode removed (2)" in printed
    assert "8 pictures reused, 0 encoded" in printed
    assert seen(out) == dataset.expected()


def test_another_recipe_is_applied_in_place(dataset, out, recipe):
    dataset.build(out)
    printed = dataset.update(out, *recipe(bound("active_at(t, style=subtask)").replace("${x}", "Now ${x}")))
    assert "12 pictures reused, 0 encoded" in printed
    assert {sample.subtask for sample in seen(out)} == {"Now reach"}


def test_an_episodes_side_does_not_depend_on_how_many_follow_it(tmp_path):
    dataset = Takes(tmp_path / "takes", 10)
    held_out = []
    for size in (10, 13, 16, 20):
        dataset.append(size - len(dataset.takes))
        dataset.build(tmp_path / str(size), "--val", "0.2", "--no-images")
        held_out.append(episodes_in(tmp_path / str(size), "val"))
        assert abs(len(held_out[-1]) - 0.2 * size) <= 1
    assert held_out == [{episode for episode in held_out[-1] if episode < size} for size in (10, 13, 16, 20)]


def test_overwrite_with_a_damaged_video_leaves_the_old_build_whole(dataset, out):
    dataset.build(out)
    before = files(out)
    dataset.edit(1, is_damaged=True)
    ran = dataset.try_build(out, "--overwrite", "--seed", "1")
    assert ran.status == 1
    assert "Episode 1" in ran.err
    assert before.items() <= files(out).items()


def test_a_different_build_is_refused_with_the_cause_and_the_way_out(dataset, out):
    dataset.build(out)
    ran = dataset.try_build(out, "--seed", "7")
    assert ran.status == 1
    assert "--seed is 0 there and 7 here" in ran.err
    assert "--overwrite" in ran.err
    assert "--reuse-images" in ran.err


def test_a_lost_index_costs_no_shard(dataset, out):
    dataset.build(out, "--shards", "3")
    before = shard_stamps(out)
    (out / "train/shard-000001.tar.idx").unlink()
    dataset.build(out, "--shards", "3")
    assert shard_stamps(out) == before
    assert run("verify", out).status == 0


def test_an_edited_card_and_a_repository_outlast_overwrite(dataset, out):
    dataset.build(out)
    (out / "README.md").write_text("# My robot\n")
    (out / ".git").mkdir()
    (out / ".git/HEAD").write_text("ref: refs/heads/main\n")
    dataset.build(out, "--overwrite", "--seed", "1")
    assert (out / "README.md").read_text() == "# My robot\n"
    assert (out / ".git/HEAD").exists()


def test_a_touched_source_is_the_same_source(dataset, out):
    dataset.build(out)
    before = shard_stamps(out)
    for path in dataset.root.rglob("*"):
        os.utime(path, (1e9, 1e9))
    assert "already built" in dataset.build(out)
    assert shard_stamps(out) == before


def test_skipping_a_damaged_episode_on_the_second_run_keeps_the_first_runs_pictures(dataset, out):
    dataset.edit(2, is_damaged=True)
    assert dataset.try_build(out).status == 1
    assert "8 pictures reused, 0 encoded" in dataset.build(out, "--skip-bad-episodes")
    assert [problem["episode"] for problem in manifest(out)["skipped_episodes"]] == [2]
    assert seen(out) == dataset.expected()


def test_an_ambiguous_binding_is_the_recipes_fault_and_skips_no_episode(dataset, out):
    def with_a_second_speaker(rows, row):
        return [*rows, rows[0] | {"role": "user"}] if row["episode_index"] == 1 else rows

    edit_column(dataset.root / DATA, "language_persistent", with_a_second_speaker)
    ran = dataset.try_build(out, "--skip-bad-episodes")
    assert ran.status == 1
    assert "is ambiguous" in ran.err
    assert "role=" in ran.err
    assert "--skip-bad-episodes" not in ran.err
    assert not (out / "manifest.json").exists()


def test_a_job_that_is_overtaken_by_its_twin_has_no_effect(dataset, out, monkeypatch):
    start = threading.Thread.start
    finished = {}

    def without_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    def after_the_twin(thread):
        """A job's first thread starts once it has looked at the folder, and before it does any work."""
        monkeypatch.setattr(threading.Thread, "start", start)
        dataset.build(out)
        finished.update(stamps(out))
        start(thread)

    monkeypatch.setattr("fcntl.flock", without_locks)
    monkeypatch.setattr(threading.Thread, "start", after_the_twin)
    dataset.build(out)
    assert "manifest.json" in finished
    assert touched(out, finished) == set()
