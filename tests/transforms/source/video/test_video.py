"""Each row gets its own frame of a video, whatever the codec and the timing."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from robobake.schemas.dataset import Clip, Feature
from robobake.storage import open_store
from robobake.transforms.source.video.decoding import Video
from tests.edits import DATA, EPISODES, barcode_video, edit_column, edit_info, replace_video, shift
from tests.support import FRONT, ONE_CAMERA, barcode, barcodes, build, picture_at, records, shards

pytestmark = pytest.mark.slow

NAME = "declared_types"
FRAMES = range(179)
CODECS = {
    "av1": {"codec": "libsvtav1", "g": 50},
    "h264 with B-frames": {"g": 250, "bf": 3, "sc_threshold": 0},
    "h264 with open groups": {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0:scenecut=0"},
    "hevc with open groups": {
        "codec": "libx265",
        "x265-params": "keyint=12:bframes=4:b-adapt=0:scenecut=0:log-level=none",
    },
}


@pytest.mark.parametrize("stride", ["1", "23"])
@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_gives_each_row_its_own_frame(codec, stride, copy, out):
    root = copy(NAME)
    replace_video(root, FRAMES, **CODECS[codec])
    build(root, out, *ONE_CAMERA, "--stride", stride)
    assert barcodes(out) == [record["index"] for record in records(out)]


@pytest.mark.parametrize("codec", CODECS)
def test_frames_can_be_asked_for_in_any_order(codec, tmp_path):
    (tmp_path / "a.mp4").write_bytes(barcode_video(FRAMES, **CODECS[codec]))
    store = open_store(tmp_path)
    video = Video(store, Clip("a.mp4", file=store.stat("a.mp4")), Feature("video"), 10)
    assert video.timeline.times[-1] == pytest.approx(17.8)

    shuffled = np.random.default_rng(0).permutation(FRAMES).tolist()
    wanted = [*shuffled, *FRAMES[::7], *FRAMES[::2], 178, 178]
    pictures = [picture_at(video, index / 10) for index in wanted]
    assert [barcode(picture) for picture in pictures] == wanted


@pytest.mark.parametrize("error", [0.0002, -0.0002, 0.04, -0.04])
def test_an_inexact_offset_finds_the_nearest_frame(error, copy, clean, out):
    root = copy(NAME)
    shift(root, error)
    assert shards(build(root, out, *ONE_CAMERA)) == shards(clean(NAME, *ONE_CAMERA))


def test_an_episode_hours_into_its_file(copy, out):
    root = copy(NAME)
    replace_video(root, FRAMES, first=200_000)
    shift(root, 20_000)
    assert barcodes(build(root, out, *ONE_CAMERA)) == list(FRAMES)


def test_a_fractional_frame_rate(copy, out):
    root = copy(NAME)
    replace_video(root, FRAMES, fps=Fraction(30000, 1001))
    edit_info(root, fps=29.97)
    edit_column(root / DATA, "timestamp", lambda _, row: row["frame_index"] / 29.97, pa.float32())
    for edge in ("from", "to"):
        edit_column(root / EPISODES, f"videos/{FRONT}/{edge}_timestamp", lambda time, _: time * 10 / 29.97)
    assert barcodes(build(root, out, *ONE_CAMERA)) == list(FRAMES)


def test_a_video_faster_than_its_rows(copy, out):
    root = copy(NAME)
    replace_video(root, range(3 * 179), fps=30)
    assert barcodes(build(root, out, *ONE_CAMERA)) == [3 * index for index in FRAMES]
