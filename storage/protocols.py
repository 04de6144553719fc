"""Choosing the client for a URL."""

import contextlib
import fcntl
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import fsspec
from fsspec.implementations.cached import CachingFileSystem

from robobake.schemas.errors import RobobakeError
from robobake.storage.client import Client, FileSystem
from robobake.storage.failures import StoreError
from robobake.storage.patience import Contact

# The extra of robobake's that installs each protocol's package.
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf"}

_CACHE_LOCKS = 64  # each stands for many files


def aliases(protocol: str) -> Sequence[str]:
    """Every name of a protocol, such as `gs` and `gcs`."""
    names: str | Sequence[str] = _filesystem_class(protocol).protocol
    return [names, protocol] if isinstance(names, str) else [*names, protocol]


def make_client(url: str, arguments: Mapping[str, Any], contact: Contact) -> Client:
    """The client that suits the URL's protocol. Its library is imported only now, since it is an extra."""
    protocols = url.partition("://")[0].split("::")
    classes = [_filesystem_class(protocol) for protocol in protocols]
    if len(protocols) == 2 and url.count("://") == 1 and issubclass(classes[0], CachingFileSystem):
        return _CachingClient(url, arguments, contact)
    extra = EXTRAS.get(protocols[0]) if "::" not in url else None
    if extra == "s3":
        from robobake.storage.s3 import S3Client

        return S3Client(url, arguments, contact)
    if extra == "gcs":
        from robobake.storage.gcs import GcsClient

        return GcsClient(url, arguments, contact)
    if extra == "hf":
        from robobake.storage.hub import HubClient

        return HubClient(url, arguments, contact)
    return Client(url, arguments, contact)


class _CachingClient(Client):
    """A URL such as `simplecache::gs://...`, whose cache is filled through the filesystem of our own client."""

    def __init__(self, url: str, arguments: Mapping[str, Any], contact: Contact) -> None:
        self._cache, _, target_url = url.partition("::")
        others = dict(arguments)
        self._target = make_client(target_url, others.pop(target_url.partition("://")[0], {}), contact)
        super().__init__(url, others.pop(self._cache, {}) | others, contact)

    def open_filesystem(self) -> tuple[FileSystem, str]:
        target, root = self._target.open_filesystem()
        return fsspec.filesystem(self._cache, fs=target, **self.arguments), root

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        """fsspec fills a cached file under its final name, so another thread or process would read it half done."""
        with self.diagnosing():
            filesystem, _ = self.open_filesystem()
        lock_path = os.path.join(filesystem.storage[-1], f".robobake-lock-{zlib.crc32(path.encode()) % _CACHE_LOCKS}")
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a cache that cannot be written is not being filled
                fcntl.flock(stack.enter_context(open(lock_path, "a")), fcntl.LOCK_EX)
            return super().read(path, start, end)

    def diagnose(self, error: Exception) -> StoreError | FileNotFoundError:
        return self._target.diagnose(error)

    def check_bucket(self) -> None:
        self._target.check_bucket()

    def pinned_url(self, as_dataset: bool) -> str:
        return f"{self._cache}::{self._target.pinned_url(as_dataset)}"


def _filesystem_class(protocol: str) -> Any:
    try:
        return fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        way_out = f"Install robobake's `{EXTRAS[protocol]}` extra." if protocol in EXTRAS else str(error)
        raise RobobakeError(f"{protocol}:// needs a package that is not installed. {way_out}") from None
    except ValueError:
        raise RobobakeError(f"{protocol}:// is not a protocol that fsspec knows.") from None
