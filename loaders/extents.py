"""Where each sample is in its shard, and its checksum, in bounded memory.

A shard's table is first read whole, since only then can it be held to the manifest. It is kept in pages, and a page
that has been dropped is read again by itself, and held to the hash that it had then.
"""

import contextlib
from collections import OrderedDict

import numpy as np
from msgspec import Struct
from numpy.lib.recfunctions import repack_fields

from robobake.schemas.hashing import checksum_of, hash63
from robobake.schemas.manifest import Shard
from robobake.schemas.shard import BLOCK, END
from robobake.schemas.table import Records, parse_table, table_dtype
from robobake.storage import Store

INDEX_ENTRY = np.dtype("<u8")  # where a sample starts, or where the last one ends

_FIELDS = ["offset", "size", "checksum"]
_PAGE_SAMPLES = 512
_KEPT_PAGES = 2048  # 25 MB


class MismatchError(Exception):
    """A file is not what the manifest lists: it is damaged, or the build has been replaced."""

    def __init__(self, path: str, number: int | None = None) -> None:
        super().__init__(path, number)
        self.path = path
        self.number = number  # of the sample, if one is at fault


class _CheckedTable(Struct, frozen=True):
    """What it takes to read one page of a table again."""

    pictures: int  # in each sample
    page_hashes: bytes  # eight for each page, which is far smaller than a list of numbers


class Extents:
    """Each sample's `offset`, `size` and `checksum`. Threads may share it, and a fork finds no lock held."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tables: dict[str, _CheckedTable] = {}  # by `_identity`
        self._pages: OrderedDict[tuple[str, int], Records] = OrderedDict()

    def __reduce__(self) -> tuple[type["Extents"], tuple[Store]]:
        return Extents, (self._store,)  # what it has read does not travel with it

    def of(self, shard: Shard, first: int, stop: int) -> Records:
        """Those of some consecutive samples. Without a table, the checksums are 0."""
        numbers = range(first // _PAGE_SAMPLES, (stop - 1) // _PAGE_SAMPLES + 1)
        pages = [self._page(shard, number) for number in numbers]
        joined = pages[0] if len(pages) == 1 else np.concatenate(pages)
        skipped = numbers.start * _PAGE_SAMPLES
        return joined[first - skipped : stop - skipped]

    def knows(self, shard: Shard) -> bool:
        """Whether its whole table has been read, so that no more than a page will be."""
        return _identity(shard) in self._tables or (_identity(shard), 0) in self._pages

    def _page(self, shard: Shard, number: int) -> Records:
        page = self._pages.get((_identity(shard), number))
        if page is not None:
            return page
        if _identity(shard) in self._tables:
            return self._keep(shard, number, self._read_page(shard, number))
        table = read_table(self._store, shard) if shard.table_checksum else _table_from_index(self._store, shard)
        pages = [table[first : first + _PAGE_SAMPLES] for first in range(0, len(table), _PAGE_SAMPLES)]
        kept = [self._keep(shard, position, records) for position, records in enumerate(pages)]
        if shard.table_checksum:
            hashes = b"".join(_page_hash(records.tobytes()) for records in pages)
            self._tables[_identity(shard)] = _CheckedTable(table["pictures"].shape[1], hashes)
        return kept[number]

    def _read_page(self, shard: Shard, number: int) -> Records:
        checked = self._tables[_identity(shard)]
        dtype = table_dtype(checked.pictures)
        page_bytes = _PAGE_SAMPLES * dtype.itemsize
        header_bytes = shard.table_size - shard.samples * dtype.itemsize
        start = header_bytes + number * page_bytes
        data = self._store.read(shard.table_path, start, min(start + page_bytes, shard.table_size))
        found = _page_hash(data)
        if not checked.page_hashes.startswith(found, number * len(found)):
            raise MismatchError(shard.table_path)
        return np.frombuffer(data, dtype)

    def _keep(self, shard: Shard, number: int, records: Records) -> Records:
        page: Records = repack_fields(records[_FIELDS]).copy()
        self._pages[_identity(shard), number] = page
        if len(self._pages) > _KEPT_PAGES:
            with contextlib.suppress(KeyError):  # another thread may be dropping one too
                self._pages.popitem(last=False)
        return page


def read_table(store: Store, shard: Shard) -> Records:
    """The whole table, which must be the one that the manifest lists."""
    data = store.read(shard.table_path, 0, shard.table_size)
    if checksum_of(data) != shard.table_checksum:
        raise MismatchError(shard.table_path)
    return parse_table(data)


def _identity(shard: Shard) -> str:
    return shard.table_checksum or shard.checksum


def _page_hash(data: bytes) -> bytes:
    return hash63(data).to_bytes(8)


def _table_from_index(store: Store, shard: Shard) -> Records:
    """Format version 1 has no checksum for its index, so all that can be checked is that it could be one."""
    data = store.read(shard.index_path)
    if len(data) != (shard.samples + 1) * INDEX_ENTRY.itemsize:
        raise MismatchError(shard.index_path)
    offsets = np.frombuffer(data, INDEX_ENTRY)
    spans_the_shard = offsets[0] == 0 and offsets[-1] == shard.size - len(END)
    if not spans_the_shard or (offsets[1:] <= offsets[:-1]).any() or (offsets % BLOCK).any():
        raise MismatchError(shard.index_path)
    table = np.zeros(shard.samples, table_dtype(pictures=0))
    table["offset"] = offsets[:-1]
    table["size"] = np.diff(offsets)
    return table
