"""Reading pictures that lie here and there in some files, with one read for each run of near neighbours."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from robobake.storage import Store
from robobake.storage.store import RangeToRead
from robobake.transforms.output.blocks import gap_worth_reading
from robobake.transforms.source.rows.columns import Integers

_LONGEST_READ = 64 << 20
_BYTES_PER_FILE = 1 << 44  # more than any has, so that one number can say both the file and the offset


class Lender(Struct, frozen=True, gc=False):
    """A file from which pictures are copied."""

    store: Store
    path: str


class ScatteredRead:
    """A plan for reading pictures into one buffer of `size` bytes, where they will begin at `starts`."""

    def __init__(self, lenders: Sequence[Lender], files: Integers, offsets: Integers, sizes: Integers) -> None:
        """`files` count in `lenders`. A picture may be wanted more than once."""
        self._lenders = lenders
        addresses = files * _BYTES_PER_FILE + offsets
        order = np.argsort(addresses)
        starts = addresses[order]
        ends = starts + sizes[order]
        gaps = np.array([gap_worth_reading(lender.store) for lender in lenders])[files[order]]
        is_apart = (starts[1:] - ends[:-1] > gaps[1:]) | (np.diff(starts // _LONGEST_READ) > 0)
        firsts = np.append(0, np.flatnonzero(is_apart) + 1)

        self._addresses = starts[firsts]
        self._lengths = np.maximum.reduceat(ends, firsts) - self._addresses
        self._places = np.cumsum(self._lengths) - self._lengths
        read_of = np.searchsorted(self._addresses, addresses, side="right") - 1
        self.starts: Integers = self._places[read_of] + addresses - self._addresses[read_of]
        self.size = int(self._lengths.sum())

    def fill(self, buffer: memoryview) -> None:
        """What is missing from a file, or cut off, reads as zeros."""
        by_store: dict[Store, list[RangeToRead]] = defaultdict(list)
        for address, place, length in zip(self._addresses.tolist(), self._places.tolist(), self._lengths.tolist()):
            file, offset = divmod(address, _BYTES_PER_FILE)
            lender = self._lenders[file]
            by_store[lender.store].append((lender.path, offset, buffer[place : place + length]))
        for store, ranges in by_store.items():
            _read_what_is_there(store, ranges)


def _read_what_is_there(store: Store, ranges: Sequence[RangeToRead]) -> None:
    try:
        store.read_into(ranges)
    except FileNotFoundError:
        for path, offset, buffer in ranges:
            buffer[:] = bytes(len(buffer))
            with contextlib.suppress(FileNotFoundError):
                store.read_into([(path, offset, buffer)])
