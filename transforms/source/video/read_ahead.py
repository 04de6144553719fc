"""A remote video: small requests for its header, and large ones for a stretch that is about to be decoded."""

import io
from typing import BinaryIO

from robobake.schemas.dataset import File
from robobake.storage import Store

_SMALLEST_STRETCH = 4 << 20
_LARGEST_STRETCH = 32 << 20


class ReadAheadFile(io.RawIOBase):
    """Reads through `blocks`, the store's own cached file, until it is told to expect more."""

    def __init__(self, store: Store, file: File, blocks: BinaryIO) -> None:
        self._store = store
        self._file = file
        self._blocks = blocks
        self._request_bytes = 0
        self._stretch = b""
        self._stretch_start = 0

    def expect(self, size: int) -> None:
        """About this many bytes will be read in order, after the next seek. 0 goes back to small requests."""
        self._request_bytes = size and min(max(size, _SMALLEST_STRETCH), _LARGEST_STRETCH)

    def read(self, size: int = -1) -> bytes:
        """Fewer bytes than were asked for only at the end of the file."""
        start = self.tell()
        end = self._file.size if size < 0 else min(start + size, self._file.size)
        if self._request_bytes and start < end and not self._holds(start, end):
            self._stretch = b""  # before the next is fetched
            self._stretch = self._store.read(self._file.path, start, self._end_of_request(start, end))
            self._stretch_start = start
        if not self._holds(start, end):
            return self._blocks.read(size)
        self.seek(end)
        return self._stretch[start - self._stretch_start : end - self._stretch_start]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Nothing is fetched."""
        return self._blocks.seek(offset, whence)

    def tell(self) -> int:
        """Where the next read begins."""
        return self._blocks.tell()

    def readable(self) -> bool:
        """Always."""
        return True

    def seekable(self) -> bool:
        """Always."""
        return True

    def _holds(self, start: int, end: int) -> bool:
        return self._stretch_start <= start < end <= self._stretch_start + len(self._stretch)

    def _end_of_request(self, start: int, end: int) -> int:
        return min(max(end, start + self._request_bytes), self._file.size)
