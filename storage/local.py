"""A store on a local disk."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar

import xxhash

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError
from robobake.storage.store import RangeToRead, Store, Write

T = TypeVar("T")

_RANGES_AT_ONCE = 64  # each may need an open file
_HASHED_BYTES_AT_EACH_END = 1 << 16
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class LocalStore(Store, frozen=True):
    """A folder whose `url` is an absolute path."""

    is_scratch: bool = False

    def for_scratch(self) -> "LocalStore":
        """Its files stay in memory for as long as the system has room, and are never waited for."""
        return LocalStore(self.url, is_scratch=True)

    def list(self, folder: str = "") -> dict[str, File]:
        """Links are followed, because a dataset in the Hub's cache consists of them."""
        files = {}
        for parent, _, names in os.walk(os.path.join(self.url, folder), onerror=self._cannot_list, followlinks=True):
            relative_parent = os.path.relpath(parent, self.url)
            for name in names:
                path = name if relative_parent == "." else f"{relative_parent}/{name}"
                file = self.stat(path)
                if file is not None:
                    files[path] = file
        return files

    def stat(self, path: str) -> File | None:
        """The version is the time of the last change."""
        with contextlib.suppress(FileNotFoundError), self._explaining_errors(path):
            status = os.stat(self._absolute(path))
            return File(path, status.st_size, str(status.st_mtime_ns), status.st_mtime_ns, status.st_ctime_ns)
        return None

    def identify(self, file: File) -> File:
        """Add a hash of the file's first and last bytes to its version."""
        # Archives and copies can set any time, and both parquet and MP4 keep their index at one end.
        head = self.read(file.path, 0, _HASHED_BYTES_AT_EACH_END)
        tail = self.read(file.path, max(0, file.size - _HASHED_BYTES_AT_EACH_END))
        checksum = xxhash.xxh3_64_hexdigest(head + tail)
        return File(file.path, file.size, f"{file.version}-{checksum}")

    def content_hint(self, identified: File) -> File:
        """Its size, and the hash of its ends."""
        return File(identified.path, identified.size, identified.version.rpartition("-")[2])

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """The file is opened for this read alone."""
        offset = start or 0
        with self._explaining_errors(path), open(self._absolute(path), "rb") as file:
            file.seek(offset)
            if end is None:
                return file.read()
            return file.read(end - offset)

    def read_into(self, ranges: Sequence[RangeToRead]) -> None:
        """Read a batch at a time, to stay within the limit on open files."""
        for first in range(0, len(ranges), _RANGES_AT_ONCE):
            self._read_batch(ranges[first : first + _RANGES_AT_ONCE])

    def open(self, file: File, block_size: int) -> str:
        """The absolute path, which PyArrow and PyAV read without calling back into Python."""
        return self._absolute(file.path)

    def create(self, path: str, fill: Callable[[Write], T], scratch: str) -> T:
        """Write under a temporary name in `scratch`, then rename."""
        final = self._absolute(path)
        temporary = self._absolute(f"{scratch}/{uuid.uuid4().hex}.partial")
        with self._explaining_errors(path):
            os.makedirs(os.path.dirname(temporary), exist_ok=True)
            os.makedirs(os.path.dirname(final), exist_ok=True)
            try:
                result = _write_to_cache(temporary, fill) if self.is_scratch else _write_to_disk(temporary, fill)
                os.replace(temporary, final)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.remove(temporary)
                raise
        return result

    @property
    def moves_are_free(self) -> bool:
        """They are renames."""
        return True

    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        """Each is atomic."""
        for source, target in moves:
            with contextlib.suppress(FileNotFoundError), self._explaining_errors(target):
                os.makedirs(os.path.dirname(self._absolute(target)), exist_ok=True)
                os.replace(self._absolute(source), self._absolute(target))

    def remove(self, paths: Iterable[str]) -> None:
        """Folders that are left empty go too."""
        for path in paths:
            with contextlib.suppress(FileNotFoundError), self._explaining_errors(path):
                os.remove(self._absolute(path))
            self._remove_empty_parents(path)

    def remove_folder(self, folder: str) -> None:
        """Whatever cannot be deleted is left, without an error."""
        shutil.rmtree(self._absolute(folder), ignore_errors=True)
        self._remove_empty_parents(folder)

    def free_bytes(self) -> float:
        """The space left on the folder's disk."""
        return shutil.disk_usage(self.url).free

    def _absolute(self, path: str) -> str:
        return f"{self.url}/{path}"

    def _cannot_list(self, error: OSError) -> None:
        """Passing over a folder that cannot be listed would make its files seem to be missing."""
        with contextlib.suppress(FileNotFoundError), self._explaining_errors(os.path.relpath(error.filename, self.url)):
            raise error

    def _read_batch(self, ranges: Sequence[RangeToRead]) -> None:
        paths = [path for path, _, _ in ranges]
        with self._explaining_errors(paths[0]), contextlib.ExitStack() as stack:
            files = {}
            for path in set(paths):
                files[path] = stack.enter_context(open(self._absolute(path), "rb", buffering=0))
            # Told of them all, the disk works on the others while the first is copied.
            for path, start, buffer in ranges:
                _advise(files[path], "POSIX_FADV_WILLNEED", start, len(buffer))
            for path, start, buffer in ranges:
                bytes_read = os.preadv(files[path].fileno(), [buffer], start)
                if bytes_read < len(buffer):
                    raise FileNotFoundError(errno.ENOENT, "the file is cut short", path)
                if not self.is_scratch:  # this advice would send it to the disk first
                    _advise(files[path], "POSIX_FADV_DONTNEED", start, len(buffer))

    def _remove_empty_parents(self, path: str) -> None:
        parent = os.path.dirname(path)
        with contextlib.suppress(OSError):  # the first that is not empty ends the climb
            while parent:
                os.rmdir(self._absolute(parent))
                parent = os.path.dirname(parent)

    @contextlib.contextmanager
    def _explaining_errors(self, path: str) -> Iterator[None]:
        """A missing file stays the caller's to handle. Any other failure becomes a message for the user."""
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as error:
            raise FileNotFoundError(errno.ENOENT, error.strerror, error.filename) from None
        except OSError as error:
            if error.errno in _DISK_FULL:
                way_out = "Free some space, then run the same command to resume."
                message = f"The disk that holds {self.url} is full. {way_out}"
            else:
                message = f"Cannot use {self.show(path)}: {error.strerror}."
            raise EnvironmentalError(message) from None


def _write_to_cache(absolute_path: str, fill: Callable[[Write], T]) -> T:
    with open(absolute_path, "wb") as file:
        return fill(file.write)


def _write_to_disk(absolute_path: str, fill: Callable[[Write], T]) -> T:
    """When this returns, the bytes would survive a power cut."""
    with open(absolute_path, "wb") as file:

        def write(data: Any) -> None:
            # A build is far larger than memory. Sending it to disk as it comes keeps the kernel
            # reusing the same few pages, and leaves little for fsync to wait for.
            file.write(data)
            _advise(file, "POSIX_FADV_DONTNEED")

        result = fill(write)
        file.flush()
        os.fsync(file.fileno())
        _advise(file, "POSIX_FADV_DONTNEED")
    return result


def _advise(file: BinaryIO, advice: str, start: int = 0, length: int = 0) -> None:
    """Tell the kernel which bytes to cache. A length of 0 reaches to the end of the file."""
    if hasattr(os, "posix_fadvise"):  # macOS lacks it and its constants, so the advice is given by name
        os.posix_fadvise(file.fileno(), start, length, getattr(os, advice))
