"""What an MP4's header says and PyAV does not pass on: a track's display matrix, and the times of all its frames."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_BOX_HEAD = struct.Struct(">I4s")  # the box's size, which counts these bytes too, and its type
_SIZE_FOLLOWS = 1  # in 64 bits
_TO_THE_END = 0
# Offsets in a box's body, by the box's version.
_TRACK_ID_AT = {0: 12, 1: 20}
_TRACK_MATRIX_AT = {0: 40, 1: 52}
_MOVIE_MATRIX_AT = {0: 36, 1: 48}
_RUNS_AT = 8
_RUN = np.dtype([("frames", ">u4"), ("ticks", ">i4")])
_MOST_FRAMES = 1 << 26


class Track(Struct, frozen=True):
    """One track of an MP4."""

    matrix: NDArray[np.float64]  # the 2 × 2 part that turns and scales the picture
    ticks: NDArray[np.int64]  # when each frame is shown, in the order of decoding, before any edit list


class _Box(Struct, frozen=True):
    """Where a box's body is."""

    start: int
    end: int


def read_track(file: BinaryIO, size: int, track_id: int) -> Track | None:
    """None if the header lacks it, or is malformed. The file is left where it was."""
    position = file.tell()
    try:
        return _read_track(file, _Box(0, size), track_id)
    except (LookupError, ValueError):
        return None
    finally:
        file.seek(position, io.SEEK_SET)


def _read_track(file: BinaryIO, whole: _Box, track_id: int) -> Track | None:
    movie = _descend(file, whole, b"moov")
    for track in _boxes(file, movie, b"trak"):
        header = _body(file, _descend(file, track, b"tkhd"))
        id_at = _TRACK_ID_AT[header[0]]
        if int.from_bytes(header[id_at : id_at + 4]) != track_id:
            continue
        movie_header = _body(file, _descend(file, movie, b"mvhd"))
        matrix = _matrix(header, _TRACK_MATRIX_AT) @ _matrix(movie_header, _MOVIE_MATRIX_AT)
        return Track(matrix, _ticks(file, _descend(file, track, b"mdia", b"minf", b"stbl")))
    return None


def _boxes(file: BinaryIO, parent: _Box, wanted: bytes) -> Iterator[_Box]:
    start = parent.start
    while start + _BOX_HEAD.size <= parent.end:
        head = _body(file, _Box(start, start + _BOX_HEAD.size))
        if len(head) < _BOX_HEAD.size:
            return
        size, kind = _BOX_HEAD.unpack(head)
        body_start = start + _BOX_HEAD.size
        if size == _SIZE_FOLLOWS:
            size = int.from_bytes(file.read(8))
            body_start += 8
        elif size == _TO_THE_END:
            size = parent.end - start
        start += size
        if start < body_start:
            return
        if kind == wanted:
            yield _Box(body_start, min(start, parent.end))


def _descend(file: BinaryIO, box: _Box, *kinds: bytes) -> _Box:
    for kind in kinds:
        child = next(_boxes(file, box, kind), None)
        if child is None:
            raise LookupError(kind)
        box = child
    return box


def _body(file: BinaryIO, box: _Box) -> bytes:
    file.seek(box.start)
    return file.read(box.end - box.start)


def _matrix(header: bytes, offsets: dict[int, int]) -> NDArray[np.float64]:
    entries = np.frombuffer(header, ">i4", count=9, offset=offsets[header[0]])
    return entries.reshape(3, 3)[:2, :2].astype(np.float64)


def _ticks(file: BinaryIO, tables: _Box) -> NDArray[np.int64]:
    """A frame is decoded when those before it have had their time, and shown after a delay of its own."""
    durations = _by_frame(file, _descend(file, tables, b"stts"))
    ticks: NDArray[np.int64] = np.cumsum(durations) - durations
    delays = next(_boxes(file, tables, b"ctts"), None)
    return ticks if delays is None else ticks + _by_frame(file, delays)


def _by_frame(file: BinaryIO, table: _Box) -> NDArray[np.int64]:
    runs = np.frombuffer(_body(file, table), _RUN, offset=_RUNS_AT)
    if runs["frames"].sum() > _MOST_FRAMES:
        raise ValueError("too many frames")
    return np.repeat(runs["ticks"].astype(np.int64), runs["frames"])
