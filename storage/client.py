"""The requests behind a remote store, as any fsspec filesystem can make them.

S3, GCS and the Hub have subclasses that send each request themselves. fsspec's methods would add requests, to find
out whether a path is a folder or how large a file is, and the libraries below it would add retries.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar, cast

import fsspec

from robobake.schemas.dataset import File
from robobake.storage import failures
from robobake.storage.patience import Contact
from robobake.storage.store import Write
from robobake.storage.threads import in_threads

T = TypeVar("T")
FileSystem = Any  # fsspec has no type information

CONNECT_SECONDS = 5
SILENCE_SECONDS = 60  # a service may be silent while it copies or commits a large file

_UPLOAD_BLOCK_BYTES = 16 << 20

# Where the backends' listings keep a file's version, with the best evidence of its content first.
_VERSION_KEYS = ("ETag", "generation", "etag", "blob_id", "md5Hash", "mtime", "updated", "created")
_TIME_KEYS = ("LastModified", "mtime", "last_modified", "created")


class Client:
    """Paths are relative to `url`. A request that fails for good raises `StoreError` or `FileNotFoundError`."""

    requests_at_once = 8

    def __init__(self, url: str, arguments: Mapping[str, Any], contact: Contact) -> None:
        self.url = url
        self.arguments = arguments
        self.contact = contact

    def open_filesystem(self) -> tuple[FileSystem, str]:
        """The filesystem, and `url` as it spells it. fsspec keeps it for the next call."""
        return cast(tuple[FileSystem, str], fsspec.url_to_fs(self.url, **self.arguments))

    def diagnose(self, error: Exception) -> failures.StoreError | FileNotFoundError:
        """What an error of this client's library means."""
        return failures.diagnose(error)

    @contextlib.contextmanager
    def diagnosing(self) -> Iterator[None]:
        """Raise what `diagnose` says in the place of a library's error."""
        try:
            yield
        except failures.StoreError:
            raise
        except Exception as error:  # each backend has errors of its own
            raise self.diagnose(error) from None

    def send(self, request: Callable[[], T]) -> T:
        """Make a request, and make it again while it fails for a passing reason."""
        return self.contact.patiently(self.diagnosing()(request))

    def list_files(self, folder: str) -> list[File]:
        """Every file below `folder`, and perhaps the empty objects that stand for folders."""

        def find() -> list[File]:
            filesystem, root = self._fresh_filesystem()
            entries = filesystem.find(_below(root, folder), detail=True)
            files = {name: entry for name, entry in entries.items() if entry["type"] == "file"}
            return [listed_file(name[len(root) + 1 :], entry) for name, entry in files.items()]

        return self.send(find)

    def match_folders(self, pattern: str) -> list[str]:
        """The folders that a glob pattern matches."""

        def match() -> list[str]:
            filesystem, root = self._fresh_filesystem()
            entries = filesystem.glob(f"{root}/{pattern}", detail=True)
            return [name[len(root) :].strip("/") for name, entry in entries.items() if entry["type"] == "directory"]

        return self.send(match)

    def stat(self, path: str) -> File:
        """One file's size and version."""

        def describe() -> File:
            filesystem, root = self._fresh_filesystem()
            return listed_file(path, filesystem.info(_below(root, path)))

        return self.send(describe)

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        """The bytes from `start` up to `end`, or up to the file's end if that comes first."""

        def fetch() -> bytes:
            filesystem, root = self.open_filesystem()
            # A blocking filesystem reads through a file object, which would read ahead.
            no_read_ahead = {} if filesystem.async_impl else {"cache_type": "none"}
            return cast(bytes, filesystem.cat_file(_below(root, path), start=start, end=end, **no_read_ahead))

        return self.send(fetch)

    def create(self, path: str, fill: Callable[[Write], T]) -> T:
        """An upload stays invisible until it is committed. After a passing error it begins again."""

        def upload() -> T:
            with self.diagnosing():
                filesystem, root = self.open_filesystem()
                file = filesystem.open(_below(root, path), "wb", autocommit=False, block_size=_UPLOAD_BLOCK_BYTES)
            try:
                result = fill(self.diagnosing()(lambda data: file.write(memoryview(data))))
                with self.diagnosing():
                    file.close()
                    file.commit()
            except BaseException:
                with contextlib.suppress(Exception):
                    file.discard()
                with contextlib.suppress(AttributeError):  # only a buffered file lets this be set
                    file.closed = True  # or else it would upload its buffer when it is garbage collected
                raise
            return result

        return self.contact.patiently(upload)

    def copy(self, source: str, target: str) -> None:
        """Let the service copy a file."""

        def copy_file() -> None:
            filesystem, root = self._fresh_filesystem()
            filesystem.cp_file(_below(root, source), _below(root, target))

        self.send(copy_file)

    def remove(self, paths: Sequence[str]) -> None:
        """Delete files, with a request for each. One that is already missing is no error."""

        def remove_file(path: str) -> None:
            filesystem, root = self.open_filesystem()
            with contextlib.suppress(FileNotFoundError):
                filesystem.rm_file(_below(root, path))

        in_threads(lambda path: self.send(lambda: remove_file(path)), paths, self.requests_at_once)

    def check_bucket(self) -> None:
        """Raise `NoBucketError` if a file was missing because its whole bucket is."""

    def pinned_url(self, as_dataset: bool) -> str:
        """A URL whose files will not change, if the service has such a thing."""
        return self.url

    def _fresh_filesystem(self) -> tuple[FileSystem, str]:
        filesystem, root = self.open_filesystem()
        filesystem.invalidate_cache()
        return filesystem, root


def join(folder: str, path: str) -> str:
    """Either may be empty."""
    return f"{folder}/{path}".rstrip("/") if folder else path


def _below(root: str, path: str) -> str:
    """A filesystem's top folder is spelt as nothing, and paths in it still begin with a slash."""
    return f"{root}/{path}".rstrip("/")


def listed_file(path: str, entry: Mapping[str, Any]) -> File:
    """A file, from what a listing says of it."""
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
