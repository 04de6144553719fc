"""Reading a few rows of a part's columns file, and knowing that they are intact.

The manifest has only the whole file's checksum. So the file is read through once, which gives a hash for each block.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import Checksum, hash63
from robobake.schemas.manifest import ListedFile
from robobake.schemas.packing import Array
from robobake.schemas.table import Records
from robobake.storage import Store

_BLOCK_BYTES = 1 << 15
_BYTES_AT_ONCE = 16 << 20
_HEADER_LENGTH = slice(8, 12)  # follows the magic string and the version, and counts the bytes after it


class Columns(Struct, frozen=True):
    """A columns file that has been found intact."""

    file: ListedFile
    header_bytes: int
    block_hashes: Array

    def rows(self, store: Store, dtype: np.dtype[Any], wanted: Array) -> Records:
        """The records of these rows, with one read that spans them."""
        block_rows = _rows_in_a_block(dtype)
        block_bytes = block_rows * dtype.itemsize
        first = int(wanted.min()) // block_rows
        stop = int(wanted.max()) // block_rows + 1
        start = self.header_bytes + first * block_bytes
        data = _read(store, self.file, start, self.header_bytes + stop * block_bytes)
        if _hash_blocks(data, block_bytes) != self.block_hashes[first:stop].tolist():
            raise _mismatch(store, self.file)
        records: Records = np.frombuffer(data, dtype)[wanted - first * block_rows]
        return records


def scan_columns(store: Store, file: ListedFile, dtype: np.dtype[Any]) -> tuple[Columns, Array, Array]:
    """Check the whole file. Also gives each row's episode and frame."""
    opening = _read(store, file, 0, _HEADER_LENGTH.stop)
    header_bytes = _HEADER_LENGTH.stop + int.from_bytes(opening[_HEADER_LENGTH], "little")
    checksum = Checksum(_read(store, file, 0, header_bytes))
    block_bytes = _rows_in_a_block(dtype) * dtype.itemsize
    step = max(1, _BYTES_AT_ONCE // block_bytes) * block_bytes
    hashes = []
    episodes = []
    frames = []
    for start in range(header_bytes, file.size, step):
        data = _read(store, file, start, start + step)
        checksum.update(data)
        hashes += _hash_blocks(data, block_bytes)
        records = np.frombuffer(data, dtype, count=len(data) // dtype.itemsize)
        episodes.append(records["episode_index"].copy())
        frames.append(records["frame_index"].copy())
    if checksum.hexdigest() != file.checksum or not hashes:
        raise _mismatch(store, file)
    return Columns(file, header_bytes, np.array(hashes)), np.concatenate(episodes), np.concatenate(frames)


def _rows_in_a_block(dtype: np.dtype[Any]) -> int:
    return max(1, _BLOCK_BYTES // dtype.itemsize)


def _hash_blocks(data: bytes, block_bytes: int) -> list[int]:
    view = memoryview(data)
    return [hash63(view[start : start + block_bytes]) for start in range(0, len(data), block_bytes)]


def _read(store: Store, file: ListedFile, start: int, end: int) -> bytes:
    try:
        return store.read(file.path, start, min(end, file.size))
    except FileNotFoundError:
        raise _mismatch(store, file) from None


def _mismatch(store: Store, file: ListedFile) -> RobobakeError:
    return RobobakeError(
        f"{store.show(file.path)} is missing or damaged, or the build has been replaced since it was opened. "
        "`robobake verify` lists all damage. If there is none, start the training again."
    )
