"""A folder on local disk or behind an fsspec URL, with ranged reads, retries and whole-or-nothing writes."""

import contextlib
import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
import msgspec
import xxhash
from fsspec.spec import AbstractBufferedFile
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError

T = TypeVar("T")
Location = str | os.PathLike[str]
Write = Callable[[Any], object]  # takes anything with the buffer protocol
StorageOptions = Mapping[str, Mapping[str, Any]]  # fsspec's arguments, by protocol

ATTEMPTS = 5
_FILES_AT_ONCE = 64
_REQUESTS_AT_ONCE = 8
_CACHED_BLOCKS = 8
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf"}
_VERSION_KEYS = ("ETag", "generation", "etag", "blob_id", "md5Hash", "mtime", "updated", "created")


def is_local(location: Location) -> bool:
    return "://" not in os.fspath(location).removeprefix("file://")


def open_store(location: Location, options: StorageOptions | None = None) -> "Store":
    url = os.fspath(location).removeprefix("file://")
    if is_local(url):
        return LocalStore(os.path.abspath(os.path.expanduser(url)))
    protocol = url.partition("://")[0]
    try:
        aliases = fsspec.get_filesystem_class(protocol).protocol
    except ImportError as error:
        way_out = f"Install robobake's `{EXTRAS[protocol]}` extra." if protocol in EXTRAS else str(error)
        raise RobobakeError(f"{protocol}:// needs a package that is not installed. {way_out}") from None
    except ValueError:
        raise RobobakeError(f"{protocol}:// is not a protocol that fsspec knows.") from None
    # fsspec's own configuration exists only on this machine, so it travels with the store.
    merged: dict[str, Any] = {}
    for source in (fsspec.config.conf, options or {}):
        for alias in [aliases] if isinstance(aliases, str) else aliases:
            merged |= source.get(alias, {})
    store = RemoteStore(url.rstrip("/"), msgspec.json.encode(merged))
    return store.pinned() if protocol == "hf" else store


class Store(Struct, frozen=True):
    """Paths are relative to `url`. Reading one that is missing raises `FileNotFoundError`."""

    url: str

    def __repr__(self) -> str:
        return self.show("")

    def show(self, path: str) -> str:
        """A path as it can stand in a message."""
        return self.redact(f"{self.url}/{path}".rstrip("/"))

    def redact(self, text: str) -> str:
        return text

    @property
    def revision(self) -> str | None:
        return None

    def list(self, folder: str = "") -> dict[str, File]:
        """Every file below `folder`, by path."""
        raise NotImplementedError

    def identify(self, file: File) -> File:
        """A listed file with the best evidence of its content that is cheap to get."""
        return file

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        raise NotImplementedError

    def read_into(self, ranges: Sequence[tuple[str, int, memoryview]]) -> None:
        """Fill each buffer from its path and offset. These bytes are not expected to be wanted again."""
        raise NotImplementedError

    def open(self, file: File, block_size: int) -> str | BinaryIO:
        """What PyArrow and PyAV read fastest: a local path, or else a file with a bounded cache."""
        raise NotImplementedError

    def create(self, path: str, fill: Callable[[Write], T], scratch: str) -> T:
        """Call `fill`, perhaps more than once. `path` appears when it is whole; `scratch` may hold it until then."""
        raise NotImplementedError

    def stat(self, path: str) -> File | None:
        raise NotImplementedError

    def remove(self, paths: Iterable[str]) -> None:
        raise NotImplementedError

    def remove_folder(self, folder: str) -> None:
        self.remove(self.list(folder))

    def free_bytes(self) -> float:
        return float("inf")

    def read_if_present(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except FileNotFoundError:
            return None


class LocalStore(Store, frozen=True):
    def list(self, folder: str = "") -> dict[str, File]:
        # Links are followed, because a dataset in the Hub's cache consists of them.
        found = []
        for parent, _, names in os.walk(os.path.join(self.url, folder), followlinks=True):
            below = os.path.relpath(parent, self.url)
            found += [self.stat(name if below == "." else f"{below}/{name}") for name in names]
        return {file.path: file for file in found if file}

    def stat(self, path: str) -> File | None:
        with contextlib.suppress(FileNotFoundError), self._explained(path):
            status = os.stat(f"{self.url}/{path}")
            return File(path, status.st_size, str(status.st_mtime_ns))
        return None

    def identify(self, file: File) -> File:
        # Archives and copies can set any time, and both parquet and MP4 keep their index at one end.
        ends = self.read(file.path, 0, 1 << 16) + self.read(file.path, max(0, file.size - (1 << 16)))
        return File(file.path, file.size, f"{file.version}-{xxhash.xxh3_64_hexdigest(ends)}")

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        with self._explained(path), open(f"{self.url}/{path}", "rb") as file:
            file.seek(start or 0)
            return file.read(-1 if end is None else end - (start or 0))

    def read_into(self, ranges: Sequence[tuple[str, int, memoryview]]) -> None:
        for first in range(0, len(ranges), _FILES_AT_ONCE):
            some = ranges[first : first + _FILES_AT_ONCE]
            with self._explained(some[0][0]), contextlib.ExitStack() as stack:
                paths = {path for path, _, _ in some}
                files = {path: stack.enter_context(open(f"{self.url}/{path}", "rb", 0)) for path in paths}
                for path, start, buffer in some:  # the disk works on all of them while the first is copied
                    _advise(files[path], "POSIX_FADV_WILLNEED", start, len(buffer))
                for path, start, buffer in some:
                    if os.preadv(files[path].fileno(), [buffer], start) < len(buffer):
                        raise FileNotFoundError(errno.ENOENT, "the file is cut short", path)
                    _advise(files[path], "POSIX_FADV_DONTNEED", start, len(buffer))

    def open(self, file: File, block_size: int) -> str:
        return f"{self.url}/{file.path}"

    def create(self, path: str, fill: Callable[[Write], T], scratch: str) -> T:
        final, partial = f"{self.url}/{path}", f"{self.url}/{scratch}/{uuid.uuid4().hex}.partial"
        with self._explained(path):
            for name in (partial, final):
                os.makedirs(os.path.dirname(name), exist_ok=True)
            try:
                with open(partial, "wb") as file:

                    def write(data: Any) -> None:
                        # A build is far larger than memory. Sending it to disk as it comes keeps the kernel
                        # reusing the same few pages, and leaves little for fsync to wait for.
                        file.write(data)
                        _advise(file, "POSIX_FADV_DONTNEED")

                    result = fill(write)
                    file.flush()
                    os.fsync(file.fileno())
                    _advise(file, "POSIX_FADV_DONTNEED")
                os.replace(partial, final)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.remove(partial)
                raise
        return result

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError), self._explained(path):
                os.remove(f"{self.url}/{path}")
            with contextlib.suppress(OSError):
                while path := os.path.dirname(path):
                    os.rmdir(f"{self.url}/{path}")

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(f"{self.url}/{folder}", ignore_errors=True)

    def free_bytes(self) -> float:
        return shutil.disk_usage(self.url).free

    @contextlib.contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as error:
            raise FileNotFoundError(errno.ENOENT, error.strerror, error.filename) from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message = (
                    f"The disk that holds {self.url} is full. Free some space, then run the same command to resume."
                )
            else:
                message = f"Cannot use {self.show(path)}: {error.strerror}."
            raise RobobakeError(message, "storage") from None


def _advise(file: BinaryIO, advice: str, start: int = 0, length: int = 0) -> None:
    if hasattr(os, "posix_fadvise"):  # macOS lacks it
        os.posix_fadvise(file.fileno(), start, length, getattr(os, advice))


class RemoteStore(Store, frozen=True):
    options: bytes = b"{}"  # as JSON, so that a store can be a cache key

    def __repr__(self) -> str:
        return self.show("")

    def redact(self, text: str) -> str:
        for key, value in re.findall(r'"([^"]*)":"([^"]{4,})"', self.options.decode()):
            if re.search("key|secret|token|pass|credential|auth", key, re.IGNORECASE):
                text = text.replace(value, "***")
        return re.sub(r"(?<=://)[^/\s]*@|(?<=\w)\?\w[\w-]*=\S+", "", text)

    @property
    def revision(self) -> str | None:
        pin = re.match(r"hf://[^@]*@([0-9a-f]{40})", self.url)
        return pin[1] if pin else None

    def pinned(self) -> "RemoteStore":
        """A Hub location at the commit that it names now, so that a push cannot change it during a build."""

        def pin(fs: Any, root: str) -> str:
            from huggingface_hub import HfApi  # an extra

            place, api = fs.resolve_path(root), HfApi(fs.endpoint, fs.token)
            sha = api.repo_info(place.repo_id, repo_type=place.repo_type, revision=place.revision).sha
            return f"hf://{place.repo_type}s/{place.repo_id}@{sha}/{place.path_in_repo}".rstrip("/")

        try:
            return RemoteStore(self._attempt("", pin), self.options)
        except FileNotFoundError:
            raise RobobakeError(f"{self} is not on the Hub. If it is private, log in or set HF_TOKEN.") from None

    def list(self, folder: str = "") -> dict[str, File]:
        def find(fs: Any, path: str) -> dict[str, File]:
            if not self.revision:
                fs.invalidate_cache()
            root = len(path) - len(folder) if folder else len(path) + 1
            entries = fs.find(path, detail=True).items()
            files = [_file(name[root:], entry) for name, entry in entries if entry["type"] == "file"]
            return {file.path: file for file in files if file.path and not file.path.endswith("/")}

        try:
            return self._attempt(folder, find)
        except FileNotFoundError:
            return {}

    def stat(self, path: str) -> File | None:
        def info(fs: Any, full: str) -> File:
            if not self.revision:
                fs.invalidate_cache()
            return _file(path, fs.info(full))

        try:
            return self._attempt(path, info)
        except FileNotFoundError:
            return None

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        def fetch(fs: Any, full: str) -> bytes:
            # A blocking filesystem reads through a file object, which would read ahead.
            exact = {} if fs.async_impl else {"cache_type": "none"}
            return cast(bytes, fs.cat_file(full, start=start, end=end, **exact))

        return self._attempt(path, fetch)

    def read_into(self, ranges: Sequence[tuple[str, int, memoryview]]) -> None:
        def fetch(path: str, start: int, buffer: memoryview) -> None:
            data = self.read(path, start, start + len(buffer))
            if len(data) != len(buffer):
                raise FileNotFoundError(errno.ENOENT, "the file is cut short", path)
            buffer[:] = data

        _each(lambda wanted: fetch(*wanted), ranges)

    def open(self, file: File, block_size: int) -> BinaryIO:
        cache = {"cache_type": "blockcache", "cache_options": {"maxblocks": _CACHED_BLOCKS}}
        return cast(BinaryIO, _RangedFile(self, file.path, block_size=block_size, size=file.size, **cache))

    def create(self, path: str, fill: Callable[[Write], T], scratch: str) -> T:
        # There is no atomic rename here, but an upload stays invisible until it is committed.
        def upload(fs: Any, full: str) -> T:
            file = fs.open(full, "wb", autocommit=False, block_size=16 << 20)
            try:
                result = fill(lambda data: file.write(memoryview(data)))
                file.close()
                file.commit()
            except BaseException:
                with contextlib.suppress(Exception):
                    file.discard()
                file.closed = True
                raise
            return result

        return self._attempt(path, upload)

    def remove(self, paths: Iterable[str]) -> None:
        def remove(path: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._attempt(path, lambda fs, full: fs.rm_file(full))

        _each(remove, paths)

    def _attempt(self, path: str, action: Callable[[Any, str], T], attempt: int = 1) -> T:
        try:
            fs, root = fsspec.url_to_fs(self.url, **msgspec.json.decode(self.options))
            return action(fs, f"{root}/{path}".rstrip("/"))
        except (FileNotFoundError, RobobakeError):
            raise
        except Exception as error:  # each backend has errors of its own
            if attempt == ATTEMPTS or isinstance(error, PermissionError | TypeError | NotImplementedError):
                reason = self.redact(f"{type(error).__name__}: {error}")
                way_out = "Check the address and the credentials, then run the same command again."
                raise RobobakeError(f"Cannot use {self.show(path)} ({reason}). {way_out}", "storage") from None
        time.sleep(0.1 * 2**attempt)
        return self._attempt(path, action, attempt + 1)


class _RangedFile(AbstractBufferedFile):  # type: ignore[misc]
    def _fetch_range(self, start: int, end: int) -> bytes:
        return cast(bytes, self.fs.read(self.path, start, min(end, self.size))) if start < self.size else b""


def _file(path: str, entry: Mapping[str, Any]) -> File:
    version = next((str(entry[key]) for key in _VERSION_KEYS if entry.get(key)), "")
    return File(path, int(entry["size"]), version.strip('"'))


def _each(action: Callable[[T], None], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        list(threads.map(action, items))
