"""What a build keeps about each part, beside its shards: a record, the numeric columns, and statistics."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Feature
from robobake.schemas.findings import Counts
from robobake.schemas.sample import Member

PARTS = "parts"  # the folder

_FRAME_COLUMNS = [("index", "<i8"), ("episode_index", "<i8"), ("frame_index", "<i8"), ("timestamp", "<f8")]


class Contents(Struct, frozen=True, gc=False):
    """Hashes of what an episode's samples are made from, apart from its pictures. No file's name or time is in them."""

    recording: int  # its times and numeric columns, which stay the same when episodes are numbered anew
    rows: int  # those, and its numbering, tasks, annotations and text columns
    rendering: int  # which rows are samples, and their conversations


class EpisodeRecord(Struct, frozen=True, gc=False):
    """One episode of a part."""

    index: int
    frames: int
    samples: int
    contents: Contents
    pictures: int  # a hash of the compressed data behind its samples' pictures
    landmarks: tuple[int, ...]  # the lowest key among each camera's pictures, by which it is found under any number


class PartRecord(Struct, frozen=True):
    """`parts/NAME.json`: all that decides whether a part can stay as it is."""

    options: str  # a digest of the recipe, and of the settings that decide a sample's bytes and place
    encoding: str  # a digest of the settings and codec versions that decide a picture's bytes
    libraries: dict[str, str]
    picture_bytes: int
    counts: Counts
    episodes: list[EpisodeRecord]  # in the order of the columns file


def columns_dtype(members: Sequence[Member], features: Mapping[str, Feature]) -> np.dtype[np.void]:
    """A frame's record in `parts/NAME.columns.npy`. A feature's field has the name of its member."""
    arrays = [
        (member.suffix, features[member.feature].dtype, features[member.feature].shape)
        for member in members
        if member.kind == "array"
    ]
    return np.dtype([*_FRAME_COLUMNS, *arrays])


def columns_header(dtype: np.dtype[np.void], frames: int) -> bytes:
    """The start of a columns file, which the frames' records follow."""
    buffer = io.BytesIO()
    np.lib.format.write_array_header_2_0(buffer, {"descr": dtype.descr, "fortran_order": False, "shape": (frames,)})
    return buffer.getvalue()
