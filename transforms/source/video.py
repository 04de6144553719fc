"""Finding and decoding a video's frames by time, without decoding more than they need."""

import contextlib
import math
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import av

from robobake.schemas.dataset import Clip, Feature
from robobake.schemas.errors import (
    EpisodeError,
    RobobakeError,
)
from robobake.storage import Store
from robobake.transforms.source.open_files import RecentlyUsed
from robobake.transforms.source.parquet import refuse_lfs_pointer

_SAME_TIME = 1e-3
# Other formats, such as playlists, could make FFmpeg open further files or addresses.
_FORMATS = {"format_whitelist": "mov,mp4,m4a,3gp,3g2,mj2,matroska,webm"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}

_videos: RecentlyUsed["Video"] = RecentlyUsed(16)


@contextlib.contextmanager
def open_video(store: Store, clip: Clip, camera: Feature, fps: float) -> Iterator["Video"]:
    assert clip.file is not None
    key = (store, clip.file)
    try:
        yield _videos.get(key, lambda: Video(store, clip, camera, fps))
    except (av.FFmpegError, RobobakeError) as error:
        _videos.forget(key)
        if isinstance(error, RobobakeError):
            raise
        refuse_lfs_pointer(store, clip.file)
        raise _damaged(clip.path, f"FFmpeg says: {error.strerror}") from None


def _damaged(path: str, reason: str) -> RobobakeError:
    return EpisodeError(f"{path} is cut short or damaged ({reason}). Fetch or restore the file.", "damaged video")


class Video:
    """A cursor that is fastest when it is asked for ever later frames."""

    def __init__(self, store: Store, clip: Clip, camera: Feature, fps: float) -> None:
        assert clip.file is not None
        self.path, self._fps = clip.path, fps
        block_size = min(max(32 * clip.file.size // clip.frames_in_file, 1 << 15), 1 << 22)
        self._container: Any = av.open(store.open(clip.file, block_size), "r", container_options=_FORMATS, **_ANY_TAGS)
        weakref.finalize(self, self._container.close)  # it is in a cycle, which would keep its file open
        if not self._container.streams.video or self._container.streams.video[0].codec_context is None:
            raise _damaged(self.path, "it has no video that FFmpeg can decode")
        self._stream = stream = self._container.streams.video[0]
        self._decoder = stream.codec_context
        self._decoder.thread_count = 1  # the cores are busy with other episodes
        # Fail rather than paint over damage. H.264 marks such frames instead, and would also fail on a sound seek.
        self._decoder.options = {} if self._decoder.name == "h264" else {"err_detect": "explode"}
        self._tick = float(stream.time_base)
        self.rate = float(stream.guessed_rate or stream.average_rate or fps)
        self.first = (stream.start_time or 0) * self._tick
        self._far = max(32, 2 * camera.keyframe_gap) / self.rate
        self._last: float | None = None
        self._packets: Iterator[Any] = iter(())
        self._waiting: deque[Any] = deque()  # packets that are read but not decoded
        self._decoded: deque[Any] = deque()
        self._entry: float | None = None
        self._furthest, self._asked = -math.inf, math.inf

    @property
    def last(self) -> float:
        """The time of the last frame that the file really holds. Nothing is decoded."""
        if self._last is None:
            stream, self._asked = self._stream, math.inf
            ticks = stream.duration or (self._container.duration or 0) / av.time_base / self._tick
            self._container.seek((stream.start_time or 0) + int(ticks), stream=stream, any_frame=True)
            tail = [packet for packet in self._container.demux(stream) if packet.size]
            if stream.duration and tail and not tail[-1].is_corrupt:
                self._last = max(self.first + ticks * self._tick - 1 / self.rate, *map(self._time, tail))
            else:  # the header is silent, or promises more than is there
                self._last = max(self.times(0, math.inf), default=-math.inf)
        return self._last

    def times(self, start: float, end: float) -> list[float]:
        """The times of the frames from `start` up to `end`. Nothing is decoded."""
        self._seek(start)
        times = []
        while self._waiting or self._read():
            packet = self._waiting.popleft()
            if not packet.size or packet.is_corrupt or self._time(packet) > end + 32 / self.rate:
                break
            if start <= self._time(packet) < end and not packet.is_discard:
                times.append(self._time(packet))
        self._asked = math.inf
        return sorted(times)

    def frame_at(self, time: float) -> av.VideoFrame:
        """The frame nearest to `time`, which must be less than half a frame away."""
        if time <= self._asked or time > self._furthest + self._far:
            self._seek(time)
        self._asked = time
        self._skip_to(time)
        decoded = self._decoded
        while self._decode(1) and self._time(decoded[0]) < time - _SAME_TIME and self._decode(2):
            if abs(self._time(decoded[1]) - time) > abs(self._time(decoded[0]) - time):
                break
            decoded.popleft()
        if not decoded or not abs(self._time(decoded[0]) - time) < 0.5 / self._fps:
            raise EpisodeError(
                f"{self.path} has no frame at {time:.3f} s. If it is cut short, fetch or restore it; if it has one "
                "frame for each row at other times, use --align-frames position.",
                "damaged video",
            )
        frame: av.VideoFrame = decoded.popleft()  # taken, so that it can never serve two rows
        return frame

    def _time(self, item: Any) -> float:
        if item.pts is None:
            raise _damaged(self.path, "a frame has no time")
        return float(item.pts * self._tick)

    def _seek(self, time: float) -> None:
        back = 0.0
        while True:
            self._container.seek(max(0, int((time + _SAME_TIME - back) / self._tick)), stream=self._stream)
            self._packets, self._furthest = self._container.demux(self._stream), -math.inf
            self._start_afresh()
            # With B-frames, the keyframe that a seek finds can be shown after the frame that is wanted.
            if not self._read() or self._furthest <= time + _SAME_TIME or time - back <= self.first:
                return
            back = 2 * back or 4 / self.rate

    def _skip_to(self, time: float) -> None:
        """Read on to the wanted frame, dropping what a later keyframe makes needless."""
        while self._furthest < time - _SAME_TIME and self._read():
            packet = self._waiting[-1]
            if len(self._waiting) > 1 and packet.is_keyframe and self._time(packet) <= time + _SAME_TIME:
                self._start_afresh(packet)

    def _start_afresh(self, *packets: Any) -> None:
        self._waiting, self._entry = deque(packets), None
        self._decoded.clear()
        self._decoder.flush_buffers()

    def _read(self) -> bool:
        """Queue the next packet. The last is empty, and drains the decoder."""
        if (packet := next(self._packets, None)) is None:
            return False
        self._waiting.append(packet)
        if packet.size:
            self._furthest = max(self._furthest, self._time(packet))
        return True

    def _decode(self, count: int) -> bool:
        while len(self._decoded) < count and (self._waiting or self._read()):
            packet = self._waiting.popleft()
            if packet.size:
                self._entry = self._time(packet) if self._entry is None else self._entry
                if self._time(packet) < self._entry:
                    continue  # shown before the keyframe where decoding began, so it needs frames that were skipped
            frames = [] if packet.is_corrupt else self._decoder.decode(packet)
            if damaged := [it for it in (packet, *frames) if it.is_corrupt]:
                raise _damaged(self.path, f"at {self._time(damaged[0]):.3f} s")
            self._decoded.extend(frames)
        return len(self._decoded) >= count
