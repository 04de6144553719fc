"""A store behind an fsspec URL, such as a bucket or the Hugging Face Hub. Failed requests are tried again."""

import contextlib
import errno
import pickle
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
import msgspec
from fsspec.spec import AbstractBufferedFile

from robobake.schemas.dataset import File
from robobake.schemas.errors import (
    EnvironmentalError,
    RobobakeError,
)
from robobake.storage.store import RangeToRead, Store, Write

T = TypeVar("T")
FileSystem = Any  # fsspec has no type information

_ATTEMPTS = 5
_BACKOFF_SECONDS = 0.1  # doubled at each failure, the first included
_PERMANENT_ERRORS = (PermissionError, TypeError, NotImplementedError)
_REQUESTS_AT_ONCE = 8
_CACHED_BLOCKS = 8
_UPLOAD_BLOCK_BYTES = 16 << 20

# Where the backends' listings keep a file's version, with the best evidence of its content first.
_VERSION_KEYS = ("ETag", "generation", "etag", "blob_id", "md5Hash", "mtime", "updated", "created")
_TIME_KEYS = ("LastModified", "mtime", "last_modified", "created")

# Hiding a value of under four characters would garble the words around it.
_TEXT_OPTION = re.compile(r'"([^"]*)":"([^"]{4,})"')
_SECRET_NAME = re.compile("key|secret|token|pass|credential|auth", re.IGNORECASE)
_URL_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^/\s]*@|(?<=\w)\?\w[\w-]*=\S+")
_HUB_COMMIT = re.compile(r"hf://[^@]*@([0-9a-f]{40})")


class RemoteStore(Store, frozen=True):
    """A folder that fsspec reaches. It holds no connection, so it can be sent to workers."""

    pickled_arguments: bytes  # fsspec's, as bytes so that a store can be a cache key

    @classmethod
    def at(cls, url: str, arguments: Mapping[str, Any]) -> "RemoteStore":
        """The store that `fsspec.url_to_fs(url, **arguments)` opens."""
        return cls(url.rstrip("/"), pickle.dumps(dict(arguments)))

    @property
    def arguments(self) -> dict[str, Any]:
        """What the filesystem is opened with."""
        return dict(pickle.loads(self.pickled_arguments))

    def __repr__(self) -> str:
        return self.show("")

    def redact(self, text: str) -> str:
        """Hide the values of secret options, and the login and query of any URL."""
        for name, value in _TEXT_OPTION.findall(msgspec.json.encode(self.arguments, enc_hook=repr).decode()):
            if _SECRET_NAME.search(name):
                text = text.replace(value, "***")
        return _URL_LOGIN_OR_QUERY.sub("", text)

    @property
    def revision(self) -> str | None:
        """The commit that a Hub URL names after its `@`."""
        commit = _HUB_COMMIT.match(self.url)
        return commit[1] if commit else None

    def pinned(self) -> "RemoteStore":
        """A Hub location at the commit that it names now, so that a push cannot change it during a build."""
        try:
            url = self._with_retries("", _pinned_hub_url)
        except FileNotFoundError:
            raise RobobakeError(f"{self} is not on the Hub. If it is private, log in or set HF_TOKEN.") from None
        return RemoteStore(url, self.pickled_arguments)

    def list(self, folder: str = "") -> dict[str, File]:
        """The empty objects that stand for folders in a bucket are left out."""

        def find(filesystem: FileSystem, full_path: str) -> dict[str, File]:
            self._forget_listings(filesystem)
            root = full_path[: -len(folder)] if folder else f"{full_path}/"
            files = {}
            for name, entry in filesystem.find(full_path, detail=True).items():
                path = name[len(root) :]
                if entry["type"] == "file" and path and not path.endswith("/"):
                    files[path] = _listed_file(path, entry)
            return files

        try:
            return self._with_retries(folder, find)
        except FileNotFoundError:
            return {}

    def stat(self, path: str) -> File | None:
        """The version is the backend's own, such as an ETag."""

        def describe(filesystem: FileSystem, full_path: str) -> File:
            self._forget_listings(filesystem)
            return _listed_file(path, filesystem.info(full_path))

        try:
            return self._with_retries(path, describe)
        except FileNotFoundError:
            return None

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """Only the bytes asked for are fetched."""

        def fetch(filesystem: FileSystem, full_path: str) -> bytes:
            # A blocking filesystem reads through a file object, which would read ahead.
            no_read_ahead = {} if filesystem.async_impl else {"cache_type": "none"}
            return cast(bytes, filesystem.cat_file(full_path, start=start, end=end, **no_read_ahead))

        return self._with_retries(path, fetch)

    def read_into(self, ranges: Sequence[RangeToRead]) -> None:
        """One request for each range, several at a time."""

        def fetch(wanted: RangeToRead) -> None:
            path, start, buffer = wanted
            data = self.read(path, start, start + len(buffer))
            if len(data) != len(buffer):
                raise FileNotFoundError(errno.ENOENT, "the file is cut short", path)
            buffer[:] = data

        _in_threads(fetch, ranges)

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

        def upload(filesystem: FileSystem, full_path: str) -> T:
            file = filesystem.open(full_path, "wb", autocommit=False, block_size=_UPLOAD_BLOCK_BYTES)
            try:
                result = fill(lambda data: file.write(memoryview(data)))
                file.close()
                file.commit()
            except BaseException:
                with contextlib.suppress(Exception):
                    file.discard()
                with contextlib.suppress(AttributeError):  # only a buffered file lets this be set
                    file.closed = True  # or else it would upload its buffer when it is garbage collected
                raise
            return result

        return self._with_retries(path, upload)

    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        """The service copies each file, and then it is deleted."""

        def move_file(paths: tuple[str, str]) -> None:
            source, target = paths

            def copy(filesystem: FileSystem, full_path: str) -> None:
                self._forget_listings(filesystem)
                filesystem.cp_file(full_path, full_path.removesuffix(source) + target)

            with contextlib.suppress(FileNotFoundError):
                self._with_retries(source, copy)
                self._with_retries(source, lambda filesystem, full_path: filesystem.rm_file(full_path))

        _in_threads(move_file, moves)

    def remove(self, paths: Iterable[str]) -> None:
        """One request for each file, several at a time."""

        def remove_file(path: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._with_retries(path, lambda filesystem, full_path: filesystem.rm_file(full_path))

        _in_threads(remove_file, paths)

    def _forget_listings(self, filesystem: FileSystem) -> None:
        """fsspec remembers listings, and only those of a pinned commit stay true."""
        if not self.revision:
            filesystem.invalidate_cache()

    def _with_retries(self, path: str, action: Callable[[FileSystem, str], T]) -> T:
        """Call `action` with the filesystem, and with `path` as that filesystem spells it."""
        failures = 0
        while True:
            try:
                filesystem, root = fsspec.url_to_fs(self.url, **self.arguments)
                return action(filesystem, f"{root}/{path}".rstrip("/"))
            except (FileNotFoundError, RobobakeError):
                raise
            except Exception as error:  # each backend has errors of its own
                failures += 1
                if failures == _ATTEMPTS or isinstance(error, _PERMANENT_ERRORS):
                    raise self._unusable(path, error) from None
            time.sleep(_BACKOFF_SECONDS * 2**failures)

    def _unusable(self, path: str, error: Exception) -> EnvironmentalError:
        reason = self.redact(f"{type(error).__name__}: {error}")
        way_out = "Check the address and the credentials, then run the same command again."
        return EnvironmentalError(f"Cannot use {self.show(path)} ({reason}). {way_out}")


class _RangedFile(AbstractBufferedFile):  # type: ignore[misc]
    """Takes a store in the place of a filesystem, so that each block is fetched with the store's retries."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        if start >= self.size:
            return b""
        store: RemoteStore = self.fs
        return store.read(self.path, start, min(end, self.size))


def _pinned_hub_url(filesystem: FileSystem, root: str) -> str:
    from huggingface_hub import HfApi  # an extra

    place = filesystem.resolve_path(root)
    api = HfApi(filesystem.endpoint, filesystem.token)
    commit = api.repo_info(place.repo_id, repo_type=place.repo_type, revision=place.revision).sha
    return f"hf://{place.repo_type}s/{place.repo_id}@{commit}/{place.path_in_repo}".rstrip("/")


def _listed_file(path: str, entry: Mapping[str, Any]) -> File:
    written = _time_written(entry)
    return File(path, int(entry["size"]), _version(entry), modified=written, changed=written)


def _time_written(entry: Mapping[str, Any]) -> int:
    for key in _TIME_KEYS:
        if isinstance(entry.get(key), datetime):
            return int(entry[key].timestamp() * 1e9)
    return 0


def _version(entry: Mapping[str, Any]) -> str:
    for key in _VERSION_KEYS:
        if entry.get(key):
            return str(entry[key]).strip('"')
    return ""


def _in_threads(action: Callable[[T], None], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        list(threads.map(action, items))  # taking the results raises any error
