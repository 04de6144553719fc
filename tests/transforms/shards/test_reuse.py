"""`--reuse-images`, and work that is skipped because it is needless."""

import os
import re
import shutil
import tarfile

import pytest

from robobake.schemas.dataset import Clip, Feature
from robobake.storage import open_store
from robobake.transforms.source.video.decoding import Video
from tests.edits import DATA, EPISODES, FRONT_VIDEO, damage_a_picture, edit_column, write_video
from tests.recorded import as_remote, sizes_read
from tests.support import (
    DATASETS,
    FRONT,
    attempt,
    barcode,
    build,
    files,
    picture_at,
    refused,
    samples,
    shards,
    total_size,
)

pytestmark = pytest.mark.slow

NAME = "declared_types"


@pytest.fixture
def again(tmp_path):
    """Builds with and without an earlier build, checks that they are the same, and gives (reused, encoded)."""

    def run(dataset, old, *options):
        ran = attempt(dataset, tmp_path / "again", "--reuse-images", old, *options)
        assert ran.status == 0, ran.err
        assert files(tmp_path / "again") == files(build(dataset, tmp_path / "fresh", *options))
        return tuple(map(int, re.search(r"(\d+) pictures? reused, (\d+) encoded", ran.out).groups()))

    return run


@pytest.mark.parametrize(
    "options", [("--recipe", "subtask", "--seed", "5"), ("--window", "front=-2:1", "--val", "0.3")]
)
def test_another_recipe_seed_or_window_decodes_nothing(options, again, clean):
    assert again(DATASETS / NAME, clean(NAME), *options) == (358, 0)


def test_only_what_the_earlier_build_lacks_is_decoded(again, clean):
    old = clean(NAME, "--keep", "targets")
    held = 2 * len(samples(old))
    assert again(DATASETS / NAME, old) == (held, 358 - held)


@pytest.mark.parametrize("name", [NAME, "embedded_images"])
def test_new_annotations_keep_the_pictures(name, again, copy, tmp_path):
    root = copy(name)
    old = build(root, tmp_path / "old")
    edit_column(root / DATA, "language_persistent", lambda rows, _: [row | {"content": "new"} for row in rows])
    assert again(root, old) == (2 * len(samples(old)), 0)


@pytest.mark.parametrize("options", [("--quality", "80"), ("--max-side", "64"), ("--subsampling", "420")])
def test_other_picture_settings_reuse_nothing(options, again, clean):
    assert again(DATASETS / NAME, clean(NAME), *options) == (0, 358)


def test_a_changed_video_is_decoded_again(again, copy, tmp_path):
    root = copy(NAME)
    old = build(root, tmp_path / "old")
    write_video(root / FRONT_VIDEO, range(1000, 1179))
    assert again(root, old) == (179, 179)


def test_a_row_that_now_points_at_another_frame_gets_that_frame(again, copy, tmp_path):
    root = copy(NAME)
    write_video(root / FRONT_VIDEO, range(200))
    old = build(root, tmp_path / "old")
    for edge in ("from", "to"):
        edit_column(root / EPISODES, f"videos/{FRONT}/{edge}_timestamp", lambda time, _: time + 1)
    assert again(root, old)[1] >= 30


def test_a_damaged_picture_is_decoded_again(again, clean, tmp_path):
    old = shutil.copytree(clean(NAME), tmp_path / "old")
    damage_a_picture(old / "train/shard-000000.tar")
    assert again(DATASETS / NAME, old) == (357, 1)


@pytest.mark.parametrize("kept_share", [0, 0.5])
def test_the_pictures_of_a_lost_or_cut_shard_are_decoded_again(kept_share, again, clean, tmp_path):
    old = shutil.copytree(clean(NAME), tmp_path / "old")
    shard = old / "train/shard-000000.tar"
    kept = int(kept_share * shard.stat().st_size)
    with tarfile.open(shard) as tar:
        lost = sum(member.name.endswith(".jpg") and member.offset_data + member.size > kept for member in tar)
    os.truncate(shard, kept)
    assert again(DATASETS / NAME, old, "--seed", "5") == (358 - lost, lost)


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize(
    "options",
    [("--recipe", "subtask"), ("--seed", "5"), ("--seed", "5", "--window", "front=-2:1"), ("--shards", "1")],
)
def test_a_remote_build_is_read_in_whole_ranges(options, again, clean, tmp_path):
    old = shutil.copytree(clean(NAME), tmp_path / "old")
    assert again(DATASETS / NAME, as_remote(old), *options) == (358, 0)
    reads = sizes_read(old, ".tar")
    assert len(reads) == len(shards(old))
    assert sum(reads) < total_size(shards(old))


@pytest.mark.usefixtures("inline")
def test_a_damaged_picture_in_a_remote_build_is_decoded_again(again, clean, tmp_path):
    old = shutil.copytree(clean(NAME), tmp_path / "old")
    damage_a_picture(old / "train/shard-000003.tar")
    assert again(DATASETS / NAME, as_remote(old), "--seed", "5") == (357, 1)


def test_the_earlier_build_must_be_whole_and_elsewhere(clean, tmp_path, out):
    assert "not a finished build" in refused(DATASETS / NAME, out, "--reuse-images", tmp_path)
    ran = attempt(DATASETS / NAME, clean(NAME), "--reuse-images", clean(NAME), "--overwrite", "--seed", "3")
    assert ran.status == 1
    assert "--reuse-images" in ran.err


def test_frames_between_the_wanted_ones_are_not_decoded(tmp_path):
    write_video(tmp_path / "a.mp4", range(200), g=2, bf=0)
    store = open_store(tmp_path)
    decoded = []
    video = Video(store, Clip("a.mp4", file=store.stat("a.mp4")), Feature("video"), 10)
    decoder = video._decoder

    class Counting:
        flush_buffers = decoder.flush_buffers

        def decode(self, packet):
            decoded.append(packet)
            return decoder.decode(packet)

    video._decoder = Counting()
    wanted = list(range(1, 200, 10))
    assert [barcode(picture_at(video, frame / 10)) for frame in wanted] == wanted
    assert len(decoded) <= 2 * len(wanted)
