"""Uploading a stream: in one request if it is small, and else in large parts of one size."""

import contextlib
import io
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import tenacity

from robobake.storage.failures import LostUploadError, StoreError
from robobake.storage.store import Write

T = TypeVar("T")

# Cloudflare's R2 refuses parts of unequal sizes, and GCS any that is no multiple of 256 KiB.
PART_BYTES = 64 << 20
_ATTEMPTS = 3


class Upload(Protocol):
    """An upload in parts, which is invisible until it is committed."""

    def add(self, data: bytes) -> None:
        """Send a part that is not the last."""

    def commit(self, data: bytes) -> None:
        """Send the last part, and give the file its name."""

    def abort(self) -> None:
        """Let the service delete the parts."""


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(LostUploadError), stop=tenacity.stop_after_attempt(_ATTEMPTS), reraise=True
)
def upload(fill: Callable[[Write], T], put: Callable[[bytes], object], begin: Callable[[], Upload]) -> T:
    """Send what `fill` writes, holding one part in memory. It is called again only if the service loses the upload."""
    stream = _Stream(begin)
    try:
        result = fill(stream.write)
        if stream.upload:
            stream.upload.commit(stream.held.getvalue())
        else:
            put(stream.held.getvalue())
    except BaseException:
        if stream.upload:
            with contextlib.suppress(StoreError, FileNotFoundError):
                stream.upload.abort()
        raise
    return result


class _Stream:
    def __init__(self, begin: Callable[[], Upload]) -> None:
        self.held = io.BytesIO()
        self.upload: Upload | None = None
        self._begin = begin

    def write(self, data: Any) -> None:
        """A full part is sent only when more follows, so that the last is never empty."""
        view = memoryview(data)
        rest = view.cast("B") if view.nbytes else b""
        while rest:
            if self.held.tell() == PART_BYTES:
                self.upload = self.upload or self._begin()
                self.upload.add(self.held.getvalue())
                self.held = io.BytesIO()
            room = PART_BYTES - self.held.tell()
            self.held.write(rest[:room])
            rest = rest[room:]
