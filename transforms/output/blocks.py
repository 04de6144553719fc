"""A staged file that is a directory and then numbered blocks, so that a reader can fetch only those it wants.

The directory is little-endian int64: the count of blocks, their numbers, their offsets, and the offset of the end.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from robobake.storage import LocalStore, Store

_NUMBER_BYTES = 8
_FIRST_READ = 1 << 16  # enough for nearly any directory
_GAP_ON_A_DISK = 1 << 14
_GAP_IN_A_STORE = 1 << 20


class Block(Struct, frozen=True, gc=False):
    """A range of a staged file."""

    number: int
    start: int
    end: int


def place_blocks(numbers: Sequence[int], sizes: Sequence[int]) -> list[Block]:
    """Where blocks of these sizes go, one after the other."""
    edges = np.cumsum([_directory_size(len(numbers)), *sizes]).tolist()
    return list(map(Block, numbers, edges, edges[1:]))


def dump_directory(blocks: Sequence[Block]) -> bytes:
    """The start of the file."""
    numbers = [block.number for block in blocks]
    ends = [block.end for block in blocks]
    return np.array([len(blocks), *numbers, _directory_size(len(blocks)), *ends], "<i8").tobytes()


def read_directory(store: Store, path: str) -> list[Block] | None:
    """None if the file is missing, or is not as long as it says."""
    file = store.stat(path)
    if file is None or file.size < _directory_size(0):
        return None
    try:
        data = store.read(path, 0, min(_FIRST_READ, file.size))
        count = int.from_bytes(data[:_NUMBER_BYTES], "little")
        size = _directory_size(count)
        if size > file.size:
            return None
        if size > len(data):
            data = store.read(path, 0, size)
    except FileNotFoundError:
        return None
    values = np.frombuffer(data, "<i8", count=2 * count + 1, offset=_NUMBER_BYTES).tolist()
    edges = values[count:]
    return list(map(Block, values[:count], edges, edges[1:])) if edges[-1] == file.size else None


def gap_worth_reading(store: Store) -> int:
    """The bytes between two wanted ranges that are cheaper to read than to skip."""
    return _GAP_ON_A_DISK if isinstance(store, LocalStore) else _GAP_IN_A_STORE


def _directory_size(count: int) -> int:
    return _NUMBER_BYTES * (2 * count + 2)
