"""A tiny dataset that a test can add to, edit and delete from, and that knows what its samples must be."""

import functools
import io
import json
from fractions import Fraction
from typing import NamedTuple

import av
import pyarrow as pa
import pyarrow.parquet as pq

from tests.edits import DATA, EPISODES, TASKS, video_bytes
from tests.support import FRONT, barcode, draw_barcode, files, pixels, run, samples

FPS = 10
FRAMES = 4
RECIPE = "subtask"
STATE = ".robobake/state"
# A part for each episode, or for each two.
SINGLES = ("--part-samples", FRAMES)
PAIRS = ("--part-samples", 2 * FRAMES)

_SIZE = (64, 32)
_BARCODES_PER_TAKE = 100


class Take(NamedTuple):
    """One recording. Its `number` stays when episodes are numbered anew, and is in its pictures and its actions."""

    number: int
    frames: int = FRAMES
    subtask: str = "reach"
    gain: float = 1.0  # of its actions
    filmed: int = 0  # another value gives other pictures
    is_damaged: bool = False  # in its last frame, where only decoding shows it

    @property
    def barcodes(self):
        first = self.number * _BARCODES_PER_TAKE + self.filmed * self.frames
        return range(first, first + self.frames)

    def action(self, frame):
        return [self.number * self.gain, frame * self.gain]


class Seen(NamedTuple):
    """What a sample shows."""

    index: int
    episode: int
    frame: int
    barcode: int
    action: list
    subtask: str


class Takes:
    """A v3.0 dataset. Each take has a video file of its own, or with `joined` all share one, as LeRobot joins them."""

    def __init__(self, root, count, joined=False):
        self.root = root
        self.joined = joined
        self.takes = []
        self._recorded = 0
        self.append(count)

    def append(self, count=1, **fields):
        self.takes += [Take(self._recorded + position, **fields) for position in range(count)]
        self._recorded += count
        self.save()

    def edit(self, episode, **fields):
        self.takes[episode] = self.takes[episode]._replace(**fields)
        self.save()

    def remove(self, *episodes):
        """Later episodes get lower numbers."""
        self.takes = [take for episode, take in enumerate(self.takes) if episode not in episodes]
        self.save()

    def video(self, episode):
        return self.root / f"videos/{FRONT}/chunk-000/file-{self._video_number(self.takes[episode]):03d}.mp4"

    def build(self, out, *options):
        """What the command printed. It must succeed."""
        return succeeded(self.try_build(out, *options))

    def try_build(self, out, *options):
        return run("build", self.root, out, "--recipe", RECIPE, *options)

    def update(self, out, *options):
        """What the command printed. It must succeed."""
        return succeeded(run("update", self.root, out, *options))

    def expected(self):
        """What a build must show, without its damaged episodes."""
        return [
            Seen(index, episode, frame, take.barcodes[frame], take.action(frame), take.subtask)
            for index, (episode, take, frame) in enumerate(self._frames())
            if not take.is_damaged
        ]

    def save(self):
        """Only the files whose content changes are written."""
        _write(self.root / "meta/info.json", json.dumps(_INFO).encode())
        _write_table(self.root / TASKS, [{"task_index": 0, "task": "tidy up"}])
        _write_table(self.root / EPISODES, list(self._episode_rows()))
        _write_table(self.root / DATA, [_row(index, *place) for index, place in enumerate(self._frames())])
        videos = [_video(take.barcodes, take.is_damaged) for take in self.takes]
        for episode, video in enumerate([join_videos(videos)] if self.joined else videos):
            _write(self.video(episode), video)

    def _frames(self):
        return [(episode, take, frame) for episode, take in enumerate(self.takes) for frame in range(take.frames)]

    def _video_number(self, take):
        return 0 if self.joined else take.number

    def _episode_rows(self):
        first = 0
        for episode, take in enumerate(self.takes):
            start = first if self.joined else 0
            yield {
                "episode_index": episode,
                "length": take.frames,
                f"videos/{FRONT}/chunk_index": 0,
                f"videos/{FRONT}/file_index": self._video_number(take),
                f"videos/{FRONT}/from_timestamp": start / FPS,
                f"videos/{FRONT}/to_timestamp": (start + take.frames) / FPS,
            }
            first += take.frames


def succeeded(ran):
    assert ran.status == 0, ran.out + ran.err
    return ran.out


def seen(out, splits=("train", "val")):
    """What the shards in a folder show, in the order of their `index`."""
    return sorted(_seen_in(sample) for split in splits for sample in samples(out, split))


def takes_in(out, split):
    """The numbers of the takes that a split's pictures come from."""
    return {sample.barcode // _BARCODES_PER_TAKE for sample in seen(out, [split])}


def stamps(out):
    """Each file's inode and time, one of which changes if it is written again."""
    statuses = {str(path.relative_to(out)): path.stat() for path in out.rglob("*") if path.is_file()}
    return {path: (status.st_ino, status.st_mtime_ns) for path, status in statuses.items()}


def touched(out, before):
    """The paths that were written, made or removed since `stamps` gave `before`."""
    return {path for path, _ in before.items() ^ stamps(out).items()}


def published(out):
    """The content of every file but the state, which holds the source's times."""
    return {path: data for path, data in files(out).items() if path != STATE}


def join_videos(videos):
    """One after the other, with their packets copied as they are."""
    joined = io.BytesIO()
    with av.open(joined, "w", format="mp4") as output:
        stream = None
        frames = 0
        for video in videos:
            with av.open(io.BytesIO(video)) as source:
                stream = stream or output.add_stream_from_template(source.streams.video[0])
                packets = [packet for packet in source.demux(video=0) if packet.size]
                for packet in packets:
                    shift = int(Fraction(frames, FPS) / packet.time_base)
                    packet.pts += shift
                    packet.dts += shift
                    packet.stream = stream
                    output.mux(packet)
                frames += len(packets)
    return joined.getvalue()


def small_frame(index):
    return av.VideoFrame.from_ndarray(draw_barcode(index, _SIZE), "rgb24")


_INFO = {
    "codebase_version": "v3.0",
    "fps": FPS,
    "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    "features": {
        "action": {"dtype": "float32", "shape": [2]},
        FRONT: {"dtype": "video", "shape": [_SIZE[1], _SIZE[0], 3]},
        "language_persistent": {"dtype": "language", "shape": [1]},
    },
}


def _row(index, episode, take, frame):
    return {
        "index": index,
        "episode_index": episode,
        "frame_index": frame,
        "timestamp": frame / FPS,
        "task_index": 0,
        "action": take.action(frame),
        "language_persistent": [{"role": "assistant", "content": take.subtask, "style": "subtask", "timestamp": 0.0}],
    }


def _seen_in(sample):
    record = sample["json"]
    return Seen(
        record["index"],
        record["episode_index"],
        record["frame_index"],
        barcode(pixels(sample[f"{FRONT}.jpg"])),
        sample["action.npy"].tolist(),
        record["messages"][-1]["content"],
    )


@functools.cache
def _video(barcodes, is_damaged):
    video = video_bytes([small_frame(index) for index in barcodes], g=2, bf=0, threads=1)
    if not is_damaged:
        return video
    with av.open(io.BytesIO(video)) as container:
        last = [packet for packet in container.demux(video=0) if packet.size][-1]
    # The length that precedes its first unit now reaches past the packet.
    return video[: last.pos] + b"\x7f" + video[last.pos + 1 :]


def _write_table(path, rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    _write(path, buffer.getvalue())


def _write(path, data):
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
