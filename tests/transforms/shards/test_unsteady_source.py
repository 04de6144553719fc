"""A source that is touched, copied, or unreadable for a moment costs no finished work and no episode."""

import errno
import os
import shutil

import pytest

from robobake.storage import LocalStore
from tests.edits import DATA
from tests.support import manifest
from tests.takes import PAIRS, STATE, Takes, published, seen, stamps, touched
from tests.watching import before_each_change, decoding

pytestmark = pytest.mark.usefixtures("inline")

skipping = pytest.mark.parametrize("options", [PAIRS, (*PAIRS, "--skip-bad-episodes")], ids=["plain", "skipping"])


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setattr("robobake.transforms.steps._PAUSES", (0, 0, 0))
    return Takes(tmp_path / "takes", 6)


def is_first_shard(path):
    return path.endswith("shard-000000.tar") and "staging" in path


def assert_each_frame_was_decoded_once(decoded, dataset):
    assert sorted(decoded) == [sample.barcode for sample in dataset.expected()]


def test_a_copy_with_new_times_is_the_same_dataset(dataset, out, tmp_path):
    dataset.build(out, *PAIRS)
    before = stamps(out)
    dataset.root = shutil.copytree(dataset.root, tmp_path / "copy/takes", copy_function=shutil.copyfile)
    with decoding() as decoded:
        assert "already built" in dataset.build(out, *PAIRS)
        assert "is up to date" in dataset.update(out)
    assert decoded == []
    assert touched(out, before) == {STATE}


@skipping
def test_files_that_are_touched_during_the_build_cost_nothing(options, dataset, out):
    def touch(path):
        if is_first_shard(path):
            for source in dataset.root.rglob("*.*"):
                os.utime(source, (1e9, 1e9))

    with decoding() as decoded, before_each_change(touch):
        dataset.build(out, *options)
    assert dataset.video(0).stat().st_mtime == 1e9
    assert_each_frame_was_decoded_once(decoded, dataset)
    assert seen(out) == dataset.expected()


@skipping
@pytest.mark.parametrize("name", [DATA, "file-004.mp4"])
def test_a_read_that_fails_twice_is_tried_again(name, options, dataset, out, monkeypatch):
    open_file = LocalStore.open
    failures = [OSError(errno.EIO, "Input/output error")] * 2

    def unsteady(store, file, block_size):
        if file.path.endswith(name) and failures and out.exists():  # which it does once the dataset is opened
            raise failures.pop()
        return open_file(store, file, block_size)

    monkeypatch.setattr(LocalStore, "open", unsteady)
    dataset.build(out, *options)
    assert failures == []
    assert seen(out) == dataset.expected()


@skipping
def test_videos_that_go_away_stop_the_build_and_it_goes_on_when_they_are_back(options, dataset, out, tmp_path):
    videos = dataset.root / "videos"

    def unmount(path):
        if is_first_shard(path) and videos.exists():
            videos.rename(tmp_path / "away")

    with decoding() as decoded:
        with before_each_change(unmount):
            ran = dataset.try_build(out, *options)
        assert ran.status == 1
        assert "Finished work is kept" in ran.err
        assert decoded
        (tmp_path / "away").rename(videos)
        dataset.build(out, *options)
    assert_each_frame_was_decoded_once(decoded, dataset)
    assert manifest(out)["skipped_episodes"] == []
    assert seen(out) == dataset.expected()


@skipping
def test_footage_that_is_replaced_during_the_build_is_never_published(options, dataset, out, tmp_path):
    def film_again(path):
        if is_first_shard(path):
            dataset.takes = [take._replace(filmed=1) for take in dataset.takes]
            dataset.save()

    with before_each_change(film_again):
        assert "changed during the build" in dataset.try_build(out, *options).err
    dataset.build(out, *options)
    dataset.build(tmp_path / "fresh", *options)
    assert published(out) == published(tmp_path / "fresh")
    assert seen(out) == dataset.expected()
