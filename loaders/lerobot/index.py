"""Finding a part's samples in the order in which they were recorded, although its shards are shuffled.

The index is made from the part's tables and columns, and kept in a local file, so that no worker holds it in memory.
The file has a record for each sample, then the packed `Columns`, and then a checksum of both.
"""

from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.lib.recfunctions import repack_fields

from robobake.loaders.lerobot.columns import Columns, scan_columns
from robobake.loaders.lerobot.opening import keep
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.hashing import checksum_of, digest
from robobake.schemas.manifest import ListedFile, Shard
from robobake.schemas.packing import Array, pack, unpack
from robobake.schemas.table import Records
from robobake.storage import Store

_RECORD = np.dtype(
    [
        ("row", "<i8"),  # of its frame in the columns file
        ("before", "<i4"),  # how many frames lead up to it, without a gap or the start of the episode
        ("after", "<i4"),
        ("shard", "<i4"),  # among the part's
        ("number", "<i4"),  # in the shard
    ]
)
_CHECKSUM_LENGTH = 32
_VERSION = 1  # of this file's layout


class PartIndex(Struct, frozen=True):
    """One part of a build. Its samples are counted from 0, by episode and then by frame."""

    cache: Store
    path: str
    samples: int
    shards: list[Shard]  # with their paths from the location, as are the columns
    columns: Columns

    def records(self, first: int, stop: int) -> Records:
        """Those of the part's samples that are in this range."""
        start = max(first, 0) * _RECORD.itemsize
        end = min(stop, self.samples) * _RECORD.itemsize
        try:
            return np.frombuffer(self.cache.read(self.path, start, end), _RECORD)
        except FileNotFoundError:
            message = f"{self.cache.show(self.path)} was deleted while in use. Resume the training to make it again."
            raise EnvironmentalError(message) from None

    def place(self, record: np.void) -> tuple[Shard, int]:
        """Where a record's sample is, as `BuildReader.pick` takes it."""
        return self.shards[record["shard"]], int(record["number"])


def rows_at(records: Records | np.void, offsets: Array | int) -> Array:
    """The rows that a window shows: those of one sample at many offsets, or of many samples at one."""
    rows: Array = records["row"] + np.minimum(np.maximum(offsets, -records["before"]), records["after"])
    return rows


def open_index(
    reader: BuildReader, cache: Store, shards: list[Shard], columns_file: ListedFile, dtype: np.dtype[Any]
) -> PartIndex:
    """Make the part's index, unless the cache has it intact."""
    samples = sum(shard.samples for shard in shards)
    path = f"indices/{digest([_VERSION, columns_file.checksum, [shard.table_checksum for shard in shards]])}"
    stored = cache.read_if_present(path) or b""
    content = stored[:-_CHECKSUM_LENGTH]
    if checksum_of(content).encode() != stored[-_CHECKSUM_LENGTH:]:
        content = _make_index(reader, shards, columns_file, dtype)
        keep(cache, path, content + checksum_of(content).encode())
    columns = unpack(content[samples * _RECORD.itemsize :], Columns)
    return PartIndex(cache, path, samples, shards, structs.replace(columns, file=columns_file))


def _make_index(reader: BuildReader, shards: list[Shard], columns_file: ListedFile, dtype: np.dtype[Any]) -> bytes:
    columns, episodes, frames = scan_columns(reader.store, columns_file, dtype)
    stored = np.concatenate([repack_fields(reader.table(shard)[["episode", "frame"]]) for shard in shards])
    rows = _find_rows(episodes, frames, stored)

    is_start = (np.diff(episodes) != 0) | (np.diff(frames) > 1)
    edges = np.concatenate([[0], np.flatnonzero(is_start) + 1, [len(frames)]])
    following = np.searchsorted(edges, rows, side="right")
    records = np.empty(len(rows), _RECORD)
    records["row"] = rows
    records["before"] = rows - edges[following - 1]
    records["after"] = edges[following] - 1 - rows
    records["shard"] = np.repeat(np.arange(len(shards)), [shard.samples for shard in shards])
    records["number"] = np.concatenate([np.arange(shard.samples) for shard in shards])
    return records[np.argsort(rows)].tobytes() + pack(columns)


def _find_rows(episodes: Array, frames: Array, stored: Records) -> Array:
    """Rows ascend by episode and then by frame, so one number for both can be searched for."""
    distinct = np.unique(episodes)
    span = np.ptp(frames) + 1
    of_rows = np.searchsorted(distinct, episodes) * span + frames
    of_samples = np.searchsorted(distinct, stored["episode"]) * span + stored["frame"]
    rows: Array = np.searchsorted(of_rows, of_samples)
    return rows
