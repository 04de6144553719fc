"""A video's compressed frames, in the order of decoding, and what its header says of them."""

import math
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import av
import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Clip, File
from robobake.schemas.errors import EpisodeError
from robobake.schemas.hashing import hash63
from robobake.storage import Store
from robobake.transforms.source.rows.columns import Floats
from robobake.transforms.source.video.mp4 import read_track
from robobake.transforms.source.video.read_ahead import ReadAheadFile
from robobake.transforms.source.video.rotation import degrees_of, quarter_turns

SAME_TIME = 1e-3  # seconds

# Other formats, such as playlists, could make FFmpeg open further files or addresses.
_FORMATS = {"format_whitelist": "mov,mp4,m4a,3gp,3g2,mj2,matroska,webm"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
_HEADER_BYTES_PER_FRAME = 16
_SMALLEST_REQUEST = 1 << 18
_LARGEST_REQUEST = 1 << 22
_LARGEST_GAP_READ = 1 << 20  # between two wanted frames; a request of its own costs about as much
_SPARE_SHARE = 1.25  # scenes differ in how well they compress


class Packet(Struct, frozen=True, gc=False):
    """One compressed frame."""

    data: Any  # PyAV's packet
    number: int  # in the order of reading
    time: float  # at which it is shown
    decoded_at: float  # no later packet is shown before this
    key: int | None  # a hash of all the data that its picture depends on; None if it has no picture to offer


class ListedTimes(Struct, frozen=True):
    """When the frames that a header lists are shown, in order."""

    times: Floats
    is_whole: bool  # the file reaches the last of them


def damaged(path: str, reason: str) -> EpisodeError:
    """The error for a video that cannot be read to the end."""
    return EpisodeError(f"{path} is cut short or damaged ({reason}). Fetch or restore the file.", "damaged video")


class PacketReader:
    """Reads on from wherever `seek` last put it."""

    def __init__(self, store: Store, clip: Clip, fps: float) -> None:
        assert clip.file is not None
        self.path = clip.path
        self._frame_bytes = clip.file.size / clip.frames_in_file
        file = _open_file(store, clip.file, clip.frames_in_file)
        weakref.finalize(self, file.close)
        self._file = file
        self._container: Any = av.open(file, "r", container_options=_FORMATS, **_ANY_TAGS)
        weakref.finalize(self, self._container.close)  # it is in a cycle, which would keep its memory
        streams = self._container.streams.video
        if not streams or streams[0].codec_context is None:
            raise damaged(self.path, "it has no video that FFmpeg can decode")
        self._stream = streams[0]
        self.decoder = self._stream.codec_context
        self.decoder.thread_count = 1  # the cores are busy with other episodes
        # Fail rather than paint over damage. H.264 marks such frames instead, and would also fail on a sound seek.
        self.decoder.options = {} if self.decoder.name == "h264" else {"err_detect": "explode"}
        self._tick = float(self._stream.time_base)
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or fps)
        self.first = (self._stream.start_time or 0) * self._tick
        self._track = (
            read_track(file, clip.file.size, self._stream.id) if "mp4" in self._container.format.name else None
        )
        self.turns = quarter_turns(degrees_of(self._track.matrix) if self._track else self._degrees_by_decoding())
        sides = (self.decoder.width, self.decoder.height)
        self.size: tuple[int, int] = sides[::-1] if self.turns % 2 else sides  # when it is upright
        if not all(sides):
            raise damaged(self.path, "its frames have no size")
        self._seed = _hash_parameters(self.decoder, self.turns)
        self._packets: Iterator[Packet] = iter(())
        self._read = 0

    def expect(self, frames: float, wanted: float) -> None:
        """Say that `wanted` frames among the next `frames` will be read, so that a store is asked for them at once."""
        if isinstance(self._file, ReadAheadFile):
            size = frames * self._frame_bytes
            is_dense = wanted > 1 and size / wanted < _LARGEST_GAP_READ
            self._file.expect(int(size * _SPARE_SHARE) if is_dense else 0)

    def time_of(self, packet_or_frame: Any) -> float:
        """When it is shown, in seconds."""
        if packet_or_frame.pts is None:
            raise damaged(self.path, "a frame has no time")
        return float(packet_or_frame.pts * self._tick)

    def seek(self, time: float) -> Packet | None:
        """Go to a keyframe that is shown no later than `time`, and read it."""
        back = 0.0
        while True:
            self._container.seek(max(0, int((time + SAME_TIME - back) / self._tick)), stream=self._stream)
            self._packets = self._keyed_packets()
            keyframe = self.read()
            # With B-frames, the keyframe that a seek finds can be shown after the frame that is wanted.
            if keyframe is None or keyframe.time <= time + SAME_TIME or time - back <= self.first:
                return keyframe
            back = 2 * back or 4 / self.rate

    def read(self) -> Packet | None:
        """The next packet, or None at the end."""
        return next(self._packets, None)

    def listed_times(self) -> ListedTimes | None:
        """None unless the header lists the frames, as they will be read. Seek afterwards."""
        stream = self._stream
        if self._track is None or not len(self._track.ticks) or not stream.duration:
            return None
        first_tick = stream.start_time or 0
        ticks = self._track.ticks - self._track.ticks.min() + first_tick
        self._container.seek(first_tick + stream.duration, stream=stream, any_frame=True)
        tail = [packet for packet in self._container.demux(stream) if packet.size]
        is_whole = bool(tail) and not tail[-1].is_corrupt
        if is_whole and (tail[-1].pts != ticks[-1] or tail[-1].is_discard):
            return None  # an edit list hides some frames, or fragments add others
        return ListedTimes(np.sort(ticks) * self._tick, is_whole)

    def _degrees_by_decoding(self) -> float:
        """PyAV shows a container's rotation tag only on a decoded frame."""
        frame = next(self._container.decode(self._stream), None)
        self.decoder.flush_buffers()
        return float(frame.rotation) if frame else 0.0

    def _keyed_packets(self) -> Iterator[Packet]:
        """A frame depends on the packets since its keyframe, so their running hash is its key."""
        chain = self._seed
        chain_before_keyframe: int | None = None
        keyframe_time = -math.inf
        for position, data in enumerate(self._container.demux(self._stream)):
            if not data.size:
                return
            time = self.time_of(data)
            if data.is_keyframe:
                chain_before_keyframe = chain if position else None
                chain = self._seed
                keyframe_time = time
            chain = hash63(data, chain)
            key: int | None = chain
            if time < keyframe_time:  # an open group: this frame also depends on the group before
                key = None if chain_before_keyframe is None else hash63(chain.to_bytes(8), chain_before_keyframe)
            self._read += 1
            decoded_at = -math.inf if data.dts is None else data.dts * self._tick
            yield Packet(data, self._read, time, decoded_at, None if data.is_discard else key)


def _open_file(store: Store, file: File, frames: int) -> BinaryIO:
    request = min(max(_HEADER_BYTES_PER_FRAME * frames, _SMALLEST_REQUEST), _LARGEST_REQUEST)
    source = store.open(file, request)
    if isinstance(source, str):
        # When Python does the reading, a failing disk raises an error of its own, and is not taken for damage.
        return open(source, "rb", buffering=0)
    return cast(BinaryIO, ReadAheadFile(store, file, source))


def _hash_parameters(decoder: Any, turns: int) -> int:
    """What the container says about the stream, as far as it bears on the pictures."""
    parameters = [decoder.name, decoder.extradata, int(decoder.colorspace), int(decoder.color_range)]
    return hash63(msgspec.msgpack.encode(parameters), turns)
