"""A picture is known by the compressed data that it is decoded from."""

import shutil

import av
import numpy as np
import pytest

from robobake.schemas.dataset import Clip, Feature
from robobake.storage import open_store
from robobake.transforms.source.video.decoding import Video
from tests.edits import write_video
from tests.takes import FPS, Take, Takes, seen, small_frame
from tests.watching import decoding

pytestmark = pytest.mark.usefixtures("inline")

FRAMES = 24
ENCODINGS = {
    "without B-frames": {"g": 6, "bf": 0},
    "B-frames": {"x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0"},
    "open groups": {"x264-params": "keyint=6:bframes=3:b-adapt=0:scenecut=0:open-gop=1"},
    "HEVC": {"codec": "libx265", "x265-params": "keyint=6:bframes=3:b-adapt=0:scenecut=0:log-level=none:info=0"},
}


def decoded_with(old, dataset, out):
    with decoding() as decoded:
        dataset.build(out, "--reuse-images", old)
    assert seen(out) == dataset.expected()
    return sorted(decoded)


def test_pictures_are_found_in_copies_of_the_dataset_and_the_build(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 2)
    dataset.build(tmp_path / "old")
    dataset.root = shutil.copytree(dataset.root, tmp_path / "copy", copy_function=shutil.copyfile)
    old = shutil.copytree(tmp_path / "old", tmp_path / "old copy", copy_function=shutil.copyfile)
    assert decoded_with(old, dataset, out) == []


def test_pictures_are_found_after_a_merge_into_one_video_behind_other_episodes(tmp_path, out):
    first = Takes(tmp_path / "first", 3)
    first.build(tmp_path / "old")
    merged = Takes(tmp_path / "merged", 1, joined=True)
    merged.takes = [Take(7, frames=5), *reversed(first.takes)]
    merged.save()
    assert decoded_with(tmp_path / "old", merged, out) == list(merged.takes[0].barcodes)


def test_episodes_that_swap_their_footage_get_each_others_pictures(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 2)
    dataset.build(out)
    footage = [dataset.video(episode).read_bytes() for episode in (0, 1)]
    dataset.video(0).write_bytes(footage[1])
    dataset.video(1).write_bytes(footage[0])
    assert "2 episodes changed" in dataset.update(out)
    assert [sample.barcode for sample in seen(out)] == [*dataset.takes[1].barcodes, *dataset.takes[0].barcodes]


def open_file(path):
    store = open_store(path.parent)
    return Video(store, Clip(path.name, file=store.stat(path.name)), Feature("video"), FPS)


def keys_in(path):
    video = open_file(path)
    return [video.find(frame / FPS) for frame in range(FRAMES)]


def pictures_in(path):
    with av.open(path) as container:
        return [frame.to_ndarray().tobytes() for frame in container.decode(video=0)]


@pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)
def test_a_key_never_stands_for_two_pictures(encoding, tmp_path):
    """A still scene compresses to the same packets whatever it shows, so only the frames before tell them apart."""
    picture_of_key = {}
    for change in (0, 3, 5, 6, 11):
        path = tmp_path / f"{change}.mp4"
        write_video(path, [small_frame(1 if frame < change else 2) for frame in range(FRAMES)], qp=20, **encoding)
        for key, picture in zip(keys_in(path), pictures_in(path), strict=True):
            assert picture_of_key.setdefault(key, picture) == picture
    assert len(picture_of_key) < 5 * FRAMES, "no two videos share a key, so nothing was compared"


@pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)
def test_a_key_does_not_depend_on_where_reading_began(encoding, tmp_path):
    path = tmp_path / "video.mp4"
    write_video(path, [small_frame(frame) for frame in range(FRAMES)], **encoding)
    keys = keys_in(path)
    assert len(set(keys)) == FRAMES
    video = open_file(path)
    assert [video.find(frame / FPS) for frame in reversed(range(FRAMES))] == keys[::-1]


def test_a_frame_of_an_open_group_depends_on_the_group_before(tmp_path):
    """The spliced video has the packets of the first, but for its first group."""
    paths = [tmp_path / "one.mp4", tmp_path / "other.mp4"]
    for path, first in zip(paths, (1, 2)):
        frames = [small_frame(first if frame < 5 else 3) for frame in range(FRAMES)]
        write_video(path, frames, qp=20, **ENCODINGS["open groups"])
    spliced = tmp_path / "spliced.mp4"
    with av.open(paths[0]) as one, av.open(paths[1]) as other, av.open(spliced, "w") as output:
        stream = output.add_stream_from_template(one.streams.video[0])
        packets = [[packet for packet in video.demux(video=0) if packet.size] for video in (one, other)]
        keyframe = [number for number, packet in enumerate(packets[0]) if packet.is_keyframe][1]
        leading = [packet for packet in packets[0][keyframe:] if packet.pts < packets[0][keyframe].pts]
        frames = [round(packet.pts * packet.time_base * FPS) for packet in leading]
        for packet in [*packets[1][:keyframe], *packets[0][keyframe:]]:
            packet.stream = stream
            output.mux(packet)
    assert frames
    is_same = np.equal(keys_in(paths[0]), keys_in(spliced))
    assert not is_same[frames].any()
    assert is_same[max(frames) + 1 :].all()
