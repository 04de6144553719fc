"""Writing tar members a thousand at a time, since a header made in Python costs more than a text sample."""

import tarfile
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from robobake.schemas.errors import RobobakeError
from robobake.schemas.sample import MAX_MEMBER_NAME
from robobake.schemas.shard import BLOCK, CHECKSUM, SIZE

Sizes = TypeVar("Sizes", int, NDArray[np.int64])

_BLANK = np.frombuffer(tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT), np.uint8)  # owner 0, time 0, mode 644
_BLANK_CHECKSUM = int(_BLANK[CHECKSUM].tobytes(), 8)


def member_bytes(size: Sizes) -> Sizes:
    """What a member takes in the tar, with its header and padding."""
    return BLOCK + size + -size % BLOCK


def binaries(data: Any, sizes: NDArray[np.int64]) -> pa.Array:
    """View a buffer as consecutive byte strings."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def interleave(*columns: pa.Array) -> memoryview:
    """The first value of each column, then the second of each, and so on."""
    joined = pc.binary_join_element_wise(*columns, _PADDING[0])
    _, offsets, data = joined.buffers()
    return memoryview(data).cast("B")[: np.frombuffer(offsets, np.int64)[len(joined)]]


_PADDING = binaries(bytes(BLOCK * BLOCK // 2), np.arange(BLOCK))


def members(keys: Sequence[bytes], suffixes: Sequence[bytes], bodies: pa.Array, sizes: NDArray[np.int64]) -> memoryview:
    """The tar entries of whole samples. `bodies` and `sizes` have one value for each key and suffix."""
    if max(map(len, keys)) + max(map(len, suffixes)) > MAX_MEMBER_NAME:
        raise RobobakeError(f"The key {max(keys, key=len).decode()} is too long for a tar. Shorten it with --name.")
    stems, tails = np.array(keys), np.array(suffixes)
    names = _letters(np.strings.add(stems[:, None], tails).ravel())[:, :MAX_MEMBER_NAME]
    digits = _octal(sizes, SIZE)
    headers = np.tile(_BLANK, (len(sizes), 1))
    headers[:, : names.shape[1]] = names
    headers[:, SIZE] = digits + ord("0")
    letter_sums = _letters(stems).sum(1, np.int64)[:, None] + _letters(tails).sum(1, np.int64)
    headers[:, CHECKSUM] = _octal(_BLANK_CHECKSUM + letter_sums.ravel() + digits.sum(1), CHECKSUM) + ord("0")
    return interleave(binaries(headers, np.full(len(sizes), BLOCK)), bodies, _PADDING.take(-sizes % BLOCK))


def _letters(strings: NDArray[np.bytes_]) -> NDArray[np.uint8]:
    return strings.view(np.uint8).reshape(len(strings), -1)


def _octal(numbers: NDArray[np.int64], field: slice) -> NDArray[np.int64]:
    shifts: NDArray[np.int64] = 3 * np.arange(field.stop - field.start, dtype=np.int64)[::-1]
    return (numbers[:, None] >> shifts) & 7
