"""Episodes that only decoding shows to be bad."""

import os
from collections import Counter

import pytest

from robobake.transforms.source.video.decoding import Video
from robobake.transforms.source.video.packets import damaged
from tests.edits import damage_a_picture
from tests.support import manifest, run
from tests.takes import PAIRS, Takes, published, seen, stamps, touched
from tests.watching import changes_made_by, decoding, verify

pytestmark = pytest.mark.usefixtures("inline")

SKIP = "--skip-bad-episodes"


@pytest.fixture
def dataset(tmp_path):
    return Takes(tmp_path / "takes", 6)


def skipped(out):
    return [problem["episode"] for problem in manifest(out)["skipped_episodes"]]


def repeated(items):
    return [item for item, count in Counter(items).items() if count > 1]


@pytest.mark.parametrize("bad", [[0], [5], [1, 2, 4]], ids=str)
@pytest.mark.parametrize("fails_first", [False, True])
def test_nothing_is_decoded_twice_and_no_shard_is_written_twice(bad, fails_first, dataset, out):
    for episode in bad:
        dataset.edit(episode, is_damaged=True)

    def build():
        if fails_first:
            assert SKIP in dataset.try_build(out, *PAIRS).err
        dataset.build(out, *PAIRS, SKIP)

    with decoding() as decoded:
        changes = changes_made_by(build)
    assert repeated(decoded) == []
    assert sum("receipt" in path for path in changes) == 2 * len(list(out.glob("train/*.tar")))  # made, and removed
    assert skipped(out) == bad
    assert seen(out) == dataset.expected()


def test_an_episode_is_bad_when_neither_its_old_picture_nor_its_video_can_be_read(dataset, out, tmp_path, monkeypatch):
    old = tmp_path / "old"
    dataset.build(old, "--no-shuffle")
    damage_a_picture(old / "train/shard-000000.tar")

    def fail(video):
        raise damaged(video.path, "in this test")

    monkeypatch.setattr(Video, "decode", fail)
    assert SKIP in dataset.try_build(out, "--reuse-images", old).err
    dataset.build(out, "--reuse-images", old, SKIP)
    assert skipped(out) == [0]
    assert seen(out) == [sample for sample in dataset.expected() if sample.episode != 0]


def test_a_bad_episode_disturbs_no_other_part(dataset, out, tmp_path):
    dataset.build(tmp_path / "sound", *PAIRS)
    dataset.edit(3, is_damaged=True)
    dataset.build(out, *PAIRS, SKIP)
    [part] = [part for part in manifest(tmp_path / "sound")["parts"] if 3 in part["episodes"]]
    differing = {path for path, _ in published(out).items() ^ published(tmp_path / "sound").items()}
    assert {path for path in differing if path.endswith(".tar")} == {f"train/shard-{part['shards'][0]:06d}.tar"}


def test_the_result_is_the_same_whenever_the_option_is_given(dataset, out, tmp_path):
    dataset.edit(3, is_damaged=True)
    assert dataset.try_build(out, *PAIRS).status == 1
    dataset.build(out, *PAIRS, SKIP)
    dataset.build(tmp_path / "at once", *PAIRS, SKIP)
    assert published(out) == published(tmp_path / "at once")


def test_known_damage_is_not_decoded_again_and_a_restored_video_is_taken_in(dataset, out):
    dataset.edit(3, is_damaged=True)
    dataset.build(out, *PAIRS, SKIP)
    before = stamps(out)
    with decoding() as decoded:
        assert "already built" in dataset.build(out, *PAIRS, SKIP)
    assert decoded == []
    assert not any(path.endswith(".tar") for path in touched(out, before))

    damaged = dataset.video(3).stat()
    dataset.edit(3, is_damaged=False)
    os.utime(dataset.video(3), ns=(damaged.st_atime_ns, damaged.st_mtime_ns))
    assert "1 episode added (3)" in dataset.update(out)
    assert skipped(out) == []
    assert seen(out) == dataset.expected()


def test_an_update_that_meets_damage_leaves_the_build_whole_and_can_skip_it(dataset, out):
    dataset.build(out, *PAIRS)
    old = seen(out)
    dataset.append()
    dataset.append(is_damaged=True)
    with decoding() as decoded:
        assert SKIP in run("update", dataset.root, out).err
        assert verify(out).status == 0
        assert seen(out) == old
        dataset.update(out, SKIP)
    assert repeated(decoded) == []
    assert skipped(out) == [7]
    assert seen(out) == dataset.expected()


def test_a_dataset_of_bad_episodes_alone_is_an_error(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 1)
    dataset.edit(0, is_damaged=True)
    ran = dataset.try_build(out, SKIP)
    assert ran.status == 1
    assert "cut short or damaged" in ran.err
    assert not (out / "manifest.json").exists()
