"""A store behind an fsspec URL, such as a bucket or the Hugging Face Hub."""

import contextlib
import errno
import functools
import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
import msgspec
from fsspec.spec import AbstractBufferedFile

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError, RobobakeError
from robobake.storage.client import Client
from robobake.storage.failures import PastTheEndError, StoreError
from robobake.storage.patience import Contact
from robobake.storage.protocols import make_client
from robobake.storage.store import RangeToRead, Store, Write
from robobake.storage.threads import in_threads

T = TypeVar("T")

_CACHED_BLOCKS = 8
_CLIENTS_KEPT = 1024

# Hiding a value of under four characters would garble the words around it.
_TEXT_OPTION = re.compile(r'"([^"]*)":"([^"]{4,})"')
_SECRET_NAME = re.compile("key|secret|token|pass|credential|auth", re.IGNORECASE)
_URL_LOGIN_OR_QUERY = re.compile(r"""(?<=://)[^/\s]*@|(?<=\w)\?\w[\w-]*=\S*[^\s"').]""")
_HUB_COMMIT = re.compile(r"hf://[^@]*@([0-9a-f]{40})")
_SERVER = re.compile(r"\w+://[^/]*")


class RemoteStore(Store, frozen=True):
    """A folder that fsspec reaches. It holds no connection, so it can be sent to workers."""

    pickled_arguments: bytes  # fsspec's, as bytes so that a store can be a cache key

    @classmethod
    def at(cls, url: str, arguments: Mapping[str, Any]) -> "RemoteStore":
        """The store that `fsspec.url_to_fs(url, **arguments)` opens. Each process adds its own fsspec configuration."""
        if "://" not in url.rstrip("/"):
            raise RobobakeError(f"{url} names no bucket or folder. Write it as {url}NAME/PATH.")
        store = cls(url.rstrip("/"), pickle.dumps(dict(arguments)))
        store._contact().was_opened_here = True
        return store

    @property
    def arguments(self) -> dict[str, Any]:
        """What the filesystem is opened with."""
        return dict(pickle.loads(self.pickled_arguments))

    def __repr__(self) -> str:
        return self.show("")

    def redact(self, text: str) -> str:
        """Hide the values of secret options, also in fsspec's configuration, and the login and query of any URL."""
        options = msgspec.json.encode([self.arguments, fsspec.config.conf], enc_hook=repr).decode()
        for name, value in _TEXT_OPTION.findall(options):
            if _SECRET_NAME.search(name):
                text = text.replace(value, "***")
        return _URL_LOGIN_OR_QUERY.sub("", text)

    @property
    def revision(self) -> str | None:
        """The commit that a Hub URL names after its `@`."""
        commit = _HUB_COMMIT.search(self.url)
        return commit[1] if commit else None

    def pinned(self, as_dataset: bool = False) -> "RemoteStore":
        """A Hub repository at the commit that it names now, so that a push cannot change it. Any other store stays.

        A URL without a revision names `main`, but a dataset's names the tag that LeRobot would read, if there is one.
        """
        with self._client("") as client:
            return RemoteStore(client.pinned_url(as_dataset), self.pickled_arguments)

    def list(self, folder: str = "") -> dict[str, File]:
        """The empty objects that stand for folders in a bucket are left out."""
        with contextlib.suppress(FileNotFoundError), self._client(folder) as client:
            return {file.path: file for file in client.list_files(folder) if file.path and not file.path.endswith("/")}
        return {}

    def match_folders(self, pattern: str) -> Sequence[str]:
        """The folders below this one that a glob pattern matches."""
        with contextlib.suppress(FileNotFoundError), self._client("") as client:
            return [path for path in client.match_folders(pattern) if path]
        return []

    def stat(self, path: str) -> File | None:
        """The version is the backend's own, such as an ETag."""
        with contextlib.suppress(FileNotFoundError), self._client(path) as client:
            return client.stat(path)
        return None

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """Only the bytes asked for are fetched. S3, GCS and the Hub are not asked for the file's size first."""
        if end is not None and end <= (start or 0):  # a server would ignore such a range, and send the whole file
            return b""
        with self._client(path) as client, contextlib.suppress(PastTheEndError):
            return client.read(path, start, end)
        return b""

    def read_into(self, ranges: Sequence[RangeToRead]) -> None:
        """One request for each range, several at a time."""

        def fetch(wanted: RangeToRead) -> None:
            path, start, buffer = wanted
            data = self.read(path, start, start + len(buffer))
            if len(data) != len(buffer):
                raise FileNotFoundError(errno.ENOENT, "the file is cut short", path)
            buffer[:] = data

        with self._client("") as client:
            in_threads(fetch, ranges, client.requests_at_once)

    def open(self, file: File, block_size: int) -> BinaryIO:
        """A file that fetches `block_size` bytes at a time, and keeps the last few blocks."""
        opened = _RangedFile(
            self,
            file.path,
            block_size=block_size,
            size=file.size,
            cache_type="blockcache",
            cache_options={"maxblocks": _CACHED_BLOCKS},
        )
        return cast(BinaryIO, opened)

    def create(self, path: str, fill: Callable[[Write], T], scratch: str) -> T:
        """There is no atomic rename here, but an upload stays invisible until it is committed."""
        with self._client(path) as client:
            return client.create(path, fill)

    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        """The service copies each file, and then they are all deleted."""

        def copy(move: tuple[str, str]) -> str | None:
            source, target = move
            with contextlib.suppress(FileNotFoundError), self._client(source) as client:
                client.copy(source, target)
                return source
            return None

        with self._client("") as client:
            copied = in_threads(copy, tuple(moves), client.requests_at_once)
        self.remove(source for source in copied if source)

    def remove(self, paths: Iterable[str]) -> None:
        """In as few requests as the service allows."""
        with self._client("") as client:
            client.remove(tuple(paths))

    def _contact(self) -> Contact:
        servers = _SERVER.findall(self.url) or [self.url]
        return _contact_with(RemoteStore(servers[-1], self.pickled_arguments))

    @contextlib.contextmanager
    def _client(self, path: str) -> Iterator[Client]:
        """A missing file stays the caller's to handle. Any other failure becomes a message about `path`."""
        client = _client_of(self, os.getpid())
        try:
            try:
                yield client
            except FileNotFoundError:
                if not client.contact.has_succeeded:
                    client.check_bucket()
                raise
        except StoreError as error:
            raise EnvironmentalError(f"Cannot use {self.show(path)}: {self.redact(error.explain())}") from None


class _RangedFile(AbstractBufferedFile):  # type: ignore[misc]
    """Takes a store in the place of a filesystem, so that each block is fetched with the store's retries."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        store: RemoteStore = self.fs
        return store.read(self.path, start, min(end, self.size))


@functools.cache
def _contact_with(server: RemoteStore) -> Contact:
    name = "the Hub" if server.url.startswith("hf://") else server.show("")
    return Contact(name, server.redact)


@functools.lru_cache(_CLIENTS_KEPT)
def _client_of(store: RemoteStore, process: int) -> Client:
    """A forked process makes its own, since it cannot share its parent's connections."""
    return make_client(store.url, store.arguments, store._contact())
