"""Finding a video's frames by time, and decoding them without decoding more than they need."""

import contextlib
import functools
import math
from collections import deque
from collections.abc import Iterator

import av
import numpy as np

from robobake.schemas.dataset import Clip, Feature
from robobake.schemas.errors import EnvironmentalError, EpisodeError
from robobake.storage import Store
from robobake.transforms.source.blame import check_unchanged, refuse_lfs_pointer, unreadable
from robobake.transforms.source.open_files import OpenFiles, Shelf
from robobake.transforms.source.rows.columns import Floats
from robobake.transforms.source.video.packets import SAME_TIME, Packet, PacketReader, damaged
from robobake.transforms.source.video.rotation import turn
from robobake.transforms.source.video.timeline import Timeline

_LONGEST_REORDERING = 32  # frames

_VIDEOS: Shelf["Video"] = Shelf(16)


@contextlib.contextmanager
def open_video(store: Store, clip: Clip, camera: Feature, fps: float, open_files: OpenFiles) -> Iterator["Video"]:
    """The clip's video, with FFmpeg's errors turned into ours."""
    assert clip.file is not None
    videos = open_files.on(_VIDEOS)
    key = (store, clip.file)
    try:
        try:
            yield videos.get(key, lambda: Video(store, clip, camera, fps))
        except BaseException:
            videos.forget(key)
            raise
    except MemoryError:
        raise EnvironmentalError(f"There is not enough memory to decode {clip.path}. Use fewer --workers.") from None
    except av.FFmpegError as error:
        check_unchanged(store, [clip.file])
        refuse_lfs_pointer(store, clip.file)
        raise damaged(clip.path, f"FFmpeg says: {error.strerror}") from None
    except OSError as error:
        raise unreadable(store, clip.path, error.strerror) from None


class Video:
    """A cursor that is fastest when it is asked for ever later frames."""

    def __init__(self, store: Store, clip: Clip, camera: Feature, fps: float) -> None:
        self._reader = PacketReader(store, clip, fps)
        self.path = clip.path
        self._decoder = self._reader.decoder
        self.turns = self._reader.turns
        self.pixel_format: str | None = self._decoder.pix_fmt
        self.size = self._reader.size
        self._frames = clip.frames_in_file
        self._half_frame = 0.5 / fps
        self._worth_a_seek = max(_LONGEST_REORDERING, 2 * camera.keyframe_gap) / self._reader.rate
        self._asked = math.inf
        self._found = -math.inf
        self._latest: Packet | None = None  # the last that was read
        self._candidates: list[Packet] = []  # read, and shown after the frame that was last found
        self._keyframes: deque[Packet] = deque()  # the same
        self._undecoded: deque[Packet] = deque()
        self._decoded: deque[av.VideoFrame] = deque()
        self._entry: float | None = None  # the time of the keyframe where decoding began; None if it has not

    @functools.cached_property
    def timeline(self) -> Timeline:
        """When its frames are shown. Nothing is decoded, and of an ordinary MP4 only the header is read."""
        self._asked = math.inf
        self._reader.expect(0, 0)
        listed = self._reader.listed_times()
        if listed and listed.is_whole:
            return Timeline.of(listed.times, len(listed.times), self._reader.rate)
        found = self._read_times()
        if not len(found):
            raise damaged(self.path, "it has no frames")
        if listed is None or len(found) > len(listed.times):
            return Timeline.of(found, len(found), self._reader.rate)
        # A cut among B-frames leaves gaps before the last frame.
        is_there = np.abs(found - listed.times[: len(found)]) < SAME_TIME
        present = int(is_there.cumprod().sum())
        return Timeline.of(listed.times, max(present, 1), self._reader.rate)

    def _read_times(self) -> Floats:
        times = []
        self._reader.expect(self._frames, self._frames)
        packet = self._reader.seek(0)
        while packet and not packet.data.is_corrupt:
            if not packet.data.is_discard:
                times.append(packet.time)
            packet = self._reader.read()
        return np.sort(times)

    def expect(self, times: Floats) -> None:
        """Say which frames will be asked for next, in order."""
        seconds = times[-1] - times[0] if len(times) else 0
        self._reader.expect(seconds * self._reader.rate, len(times))

    def find(self, time: float) -> int:
        """Go to the frame nearest to `time`, less than half a frame away, and return its key. Nothing is decoded."""
        if time <= self._asked or self._latest is None or time > self._latest.time + self._worth_a_seek:
            self._seek(time)
        self._asked = time
        nearest = self._nearest(time)
        if nearest is None or nearest.key is None:
            raise self._no_frame(time)
        self._found = nearest.time
        # It is taken, so that it can never serve two rows.
        self._candidates = [packet for packet in self._candidates if packet.time > nearest.time]
        self._skip_to_keyframe()
        return nearest.key

    def decode(self) -> av.VideoFrame:
        """The frame that `find` went to, upright."""
        while self._decoded or self._decode_more():
            frame = self._decoded.popleft()
            time = self._reader.time_of(frame)
            if time == self._found:
                return turn(frame, self.turns)
            if time > self._found:
                break
        raise self._no_frame(self._found)

    def _no_frame(self, time: float) -> EpisodeError:
        return EpisodeError(
            f"{self.path} has no frame at {time:.3f} s, though it lists one. Fetch or restore the file.",
            "damaged video",
        )

    def _seek(self, time: float) -> None:
        self._candidates.clear()
        self._keyframes.clear()
        self._undecoded.clear()
        self._restart_decoding()
        self._latest = None
        self._queue(self._reader.seek(time))

    def _nearest(self, time: float) -> Packet | None:
        """Read on until no later packet could be nearer."""
        nearest = None
        distance = self._half_frame
        looked_at = 0
        while True:
            for packet in self._candidates[looked_at:]:
                if abs(packet.time - time) < distance:
                    nearest = packet
                    distance = abs(packet.time - time)
            looked_at = len(self._candidates)
            is_past = self._latest is not None and self._latest.decoded_at >= time + distance
            if distance < SAME_TIME or is_past or not self._queue(self._reader.read()):
                return nearest

    def _queue(self, packet: Packet | None) -> bool:
        if packet is None:
            return False
        self._latest = packet
        self._undecoded.append(packet)
        if packet.key is not None:
            self._candidates.append(packet)
        if packet.data.is_keyframe:
            self._keyframes.append(packet)
        return True

    def _skip_to_keyframe(self) -> None:
        """Drop the packets that a later keyframe makes needless."""
        while self._keyframes and self._keyframes[0].time <= self._found:
            keyframe = self._keyframes.popleft()
            while self._undecoded and self._undecoded[0].number < keyframe.number:
                self._undecoded.popleft()
                self._restart_decoding()

    def _restart_decoding(self) -> None:
        if self._entry is not None:
            self._entry = None
            self._decoded.clear()
            self._decoder.flush_buffers()

    def _decode_more(self) -> bool:
        """Feed the decoder until it gives a frame. False when the video has no more."""
        while not self._decoded:
            if not self._undecoded and not self._queue(self._reader.read()):
                return self._drain()
            packet = self._undecoded.popleft()
            if self._entry is None:
                self._entry = packet.time
            if packet.time < self._entry:
                continue  # shown before the keyframe where decoding began, so it needs frames that were skipped
            if packet.data.is_corrupt:
                raise damaged(self.path, f"at {packet.time:.3f} s")
            self._take(self._decoder.decode(packet.data))
        return True

    def _drain(self) -> bool:
        with contextlib.suppress(av.EOFError):  # it was drained before
            self._take(self._decoder.decode(None))
        return bool(self._decoded)

    def _take(self, frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            if frame.is_corrupt:
                raise damaged(self.path, f"at {self._reader.time_of(frame):.3f} s")
        self._decoded.extend(frames)
