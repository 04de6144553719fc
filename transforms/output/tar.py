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

# The header of an empty file without a name: owner 0, time 0, mode 644.
_BLANK_HEADER = np.frombuffer(tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT), np.uint8)
_BLANK_CHECKSUM = int(_BLANK_HEADER[CHECKSUM].tobytes(), base=8)
_OCTAL_DIGIT_BITS = 3
_OCTAL_DIGIT_MASK = 0b111
_ASCII_ZERO = ord("0")


def member_bytes(size: Sizes) -> Sizes:
    """What a member takes in the tar, with its header and padding."""
    padding = -size % BLOCK
    return BLOCK + size + padding


def binaries(data: Any, sizes: NDArray[np.int64]) -> pa.Array:
    """View a buffer as consecutive byte strings."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return pieces_of(data, offsets)


def pieces_of(data: Any, edges: NDArray[np.int64]) -> pa.Array:
    """The same, given where each begins and the last ends."""
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]  # the first would mark nulls
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


_ZEROS = binaries(bytes(BLOCK * BLOCK // 2), np.arange(BLOCK))  # the value at n is n zero bytes


def interleave(*columns: pa.Array) -> memoryview:
    """The first value of each column, then the second of each, and so on."""
    no_separator = _ZEROS[0]
    joined = pc.binary_join_element_wise(*columns, no_separator)
    _, offsets, data = joined.buffers()
    end = np.frombuffer(offsets, np.int64)[len(joined)]
    return memoryview(data).cast("B")[:end]


def members(keys: Sequence[bytes], suffixes: Sequence[bytes], bodies: pa.Array, sizes: NDArray[np.int64]) -> memoryview:
    """The tar entries of whole samples. `bodies` and `sizes` have one value for each key and suffix."""
    longest_key = max(keys, key=len)
    longest_suffix = max(suffixes, key=len)
    if len(longest_key) + len(longest_suffix) > MAX_MEMBER_NAME:
        raise RobobakeError(f"The key {longest_key.decode()} is too long for a tar. Shorten it with --name.")
    headers = _headers(np.array(keys), np.array(suffixes), sizes)
    padding = _ZEROS.take(-sizes % BLOCK)
    return interleave(headers, bodies, padding)


def _headers(keys: NDArray[np.bytes_], suffixes: NDArray[np.bytes_], sizes: NDArray[np.int64]) -> pa.Array:
    """A header for each key and suffix: the blank one, with a name, a size and a checksum written in."""
    names = np.strings.add(keys[:, None], suffixes).ravel()
    name_bytes = _byte_rows(names)[:, :MAX_MEMBER_NAME]
    size_digits = _octal_digits(sizes, SIZE)
    # A checksum is the sum of a header's bytes, so it exceeds the blank one's by just what is written in.
    name_sums = _byte_sums(keys)[:, None] + _byte_sums(suffixes)
    checksums = _BLANK_CHECKSUM + name_sums.ravel() + size_digits.sum(axis=1)

    headers = np.tile(_BLANK_HEADER, (len(sizes), 1))
    headers[:, : name_bytes.shape[1]] = name_bytes
    headers[:, SIZE] = size_digits + _ASCII_ZERO
    headers[:, CHECKSUM] = _octal_digits(checksums, CHECKSUM) + _ASCII_ZERO
    return binaries(headers, np.full(len(sizes), BLOCK))


def _byte_rows(strings: NDArray[np.bytes_]) -> NDArray[np.uint8]:
    """A row for each string, filled with zeros to the length of the longest."""
    return strings.view(np.uint8).reshape(len(strings), -1)


def _byte_sums(strings: NDArray[np.bytes_]) -> NDArray[np.int64]:
    sums: NDArray[np.int64] = _byte_rows(strings).sum(axis=1, dtype=np.int64)
    return sums


def _octal_digits(numbers: NDArray[np.int64], field: slice) -> NDArray[np.int64]:
    """A row for each number, as wide as the header's field, with the highest digit first."""
    places = np.arange(field.stop - field.start, dtype=np.int64)[::-1]
    shifts: NDArray[np.int64] = _OCTAL_DIGIT_BITS * places
    return (numbers[:, None] >> shifts) & _OCTAL_DIGIT_MASK
