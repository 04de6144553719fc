"""Changing a dataset's videos and pictures in the ways that cameras, tools and people do."""

import functools
import io
import struct
from fractions import Fraction

import av
import numpy as np

from tests.edits import DATA, EPISODES, barcode_frame, edit_column, video_bytes
from tests.support import FRONT, draw_barcode

LENGTHS = (60, 31, 32, 56)  # of the episodes of `declared_types`
STARTS = (0, 60, 91, 123)


def indices_of(episode):
    return range(STARTS[episode], STARTS[episode] + LENGTHS[episode])


def episode_video(root, episode, camera=FRONT):
    """Where `to_v2` puts it."""
    return root / f"videos/chunk-{episode // 2:03d}/{camera}/episode_{episode:06d}.mp4"


def episode_rows(root, episode):
    return root / f"data/chunk-{episode // 2:03d}/episode_{episode:06d}.parquet"


@functools.cache
def drawn_video(indices, size=(128, 96), turns=0, **options):
    """Barcodes at a size, stored so that they need that many quarter turns anticlockwise."""
    pictures = [np.ascontiguousarray(np.rot90(draw_barcode(index, size), -turns)) for index in indices]
    return video_bytes([av.VideoFrame.from_ndarray(picture, "rgb24") for picture in pictures], **options)


def with_matrix(video, a, b, c, d):
    """An MP4 whose track has that display matrix."""
    start = video.index(b"tkhd") + 44
    entries = struct.pack(">5i", *(round(entry * 65536) for entry in (a, b, 0, c, d)))
    return video[:start] + entries + video[start + len(entries) :]


def with_rotation(video, degrees):
    """An MP4 with the tag that asks players to turn it anticlockwise."""
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    return with_matrix(video, cosine, -sine, sine, cosine)


def remuxed(videos, format="mp4"):
    """The packets of videos without B-frames, one after the other, in a new container."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format) as joined:
        stream = None
        elapsed = 0
        for video in videos:
            with av.open(io.BytesIO(video)) as container:
                stream = stream or joined.add_stream_from_template(container.streams.video[0], opaque=True)
                for packet in filter(lambda packet: packet.size, container.demux(video=0)):
                    packet.pts += elapsed
                    packet.dts += elapsed
                    packet.stream = stream
                    joined.mux(packet)
                elapsed += container.streams.video[0].duration
    return buffer.getvalue()


def change_size_midway(path, indices):
    """AV1 repeats its parameters at each keyframe, so recordings of two sizes can be joined."""
    middle = len(indices) // 2
    halves = [(indices[:middle], (128, 96)), (indices[middle:], (192, 128))]
    path.write_bytes(remuxed([drawn_video(half, size, codec="libsvtav1") for half, size in halves]))


@functools.cache
def timed_video(indices, times, format="mp4"):
    """Barcodes that are shown at those times, to the millisecond."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format) as container:
        stream = container.add_stream("libx264", 10)
        stream.width = 128
        stream.height = 96
        stream.codec_context.time_base = Fraction(1, 1000)
        for index, time in zip(indices, times, strict=True):
            frame = barcode_frame(index)
            frame.pts = round(time * 1000)
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


def uneven_times(count, seed):
    """Times about a tenth of a second apart, from 0."""
    intervals = np.random.default_rng(seed).uniform(0.04, 0.16, count - 1)
    return tuple(np.cumsum([0, *intervals]).round(3).tolist())


def end_clips_at_their_last_frames(root):
    edit_column(root / EPISODES, f"videos/{FRONT}/to_timestamp", lambda time, _: time - 0.1)


def swap_episode_files(root, one, other):
    """Give two episodes' data files and videos each other's names, and leave their rows as they are."""
    cameras = [folder.name for folder in (root / "videos/chunk-000").iterdir()]
    pairs = [(episode_video(root, one, camera), episode_video(root, other, camera)) for camera in cameras]
    for first, second in [*pairs, (episode_rows(root, one), episode_rows(root, other))]:
        data = first.read_bytes()
        first.write_bytes(second.read_bytes())
        second.write_bytes(data)


def move_pictures_out(root, folder="images", as_value=lambda path: {"bytes": None, "path": path}, moved=range(101)):
    """Keep pictures of `embedded_images` as files, with only their paths in the rows."""

    def move(picture, row):
        if row["index"] not in moved:
            return picture
        path = f"{folder}/{row['index']}.png"
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(picture["bytes"])
        return as_value(path)

    edit_column(root / DATA, FRONT, move)
