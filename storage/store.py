"""What every store offers: listings, ranged reads and whole-or-nothing writes."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, BinaryIO, TypeVar

from msgspec import Struct, structs

from robobake.schemas.dataset import File

T = TypeVar("T")

Location = str | os.PathLike[str]
Write = Callable[[Any], object]  # takes anything with the buffer protocol
StorageOptions = Mapping[str, Mapping[str, Any]]  # fsspec's arguments, by protocol
RangeToRead = tuple[str, int, memoryview]  # a path, an offset in that file, and the buffer to fill from there


class Store(Struct, frozen=True):
    """A folder. Paths are relative to `url`, and reading one that is missing raises `FileNotFoundError`."""

    url: str

    def __repr__(self) -> str:
        return self.show("")

    def show(self, path: str) -> str:
        """A path as it can stand in a message."""
        shown = self.redact(f"{self.url}/{path}".rstrip("/"))
        return os.fsencode(shown).decode(errors="backslashreplace")

    def below(self, folder: str) -> "Store":
        """A folder inside this one, as a store of its own."""
        return structs.replace(self, url=f"{self.url}/{folder}")

    def for_scratch(self) -> "Store":
        """The same folder, for files that are soon read and deleted. A power cut may damage what is written there."""
        return self

    def redact(self, text: str) -> str:
        """The text without this store's credentials."""
        return text

    @property
    def revision(self) -> str | None:
        """The commit on the Hub that this store is pinned to, if it is."""
        return None

    def list(self, folder: str = "") -> dict[str, File]:
        """Every file below `folder`, by path."""
        raise NotImplementedError

    def stat(self, path: str) -> File | None:
        """One file's size and version, or None if it is missing."""
        raise NotImplementedError

    def identify(self, file: File) -> File:
        """A listed file with the best evidence of its content that is cheap to get."""
        return File(file.path, file.size, file.version)

    def content_hint(self, identified: File) -> File:
        """What `identify` gave, without whatever changes when the file is only touched."""
        return identified

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """The bytes from `start` up to `end`; by default, all of them."""
        raise NotImplementedError

    def read_if_present(self, path: str) -> bytes | None:
        """A whole file, or None if it is missing."""
        try:
            return self.read(path)
        except FileNotFoundError:
            return None

    def read_into(self, ranges: Sequence[RangeToRead]) -> None:
        """Fill each buffer from its path and offset. These bytes are not expected to be wanted again."""
        raise NotImplementedError

    def open(self, file: File, block_size: int) -> str | BinaryIO:
        """What PyArrow and PyAV read fastest: a local path, or else a file with a bounded cache."""
        raise NotImplementedError

    def create(self, path: str, fill: Callable[[Write], T], scratch: str) -> T:
        """Call `fill`, perhaps more than once. `path` appears when it is whole; `scratch` may hold it until then."""
        raise NotImplementedError

    @property
    def moves_are_free(self) -> bool:
        """Whether moving a file takes no time. In a bucket it is a copy."""
        return False

    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        """Give each file its second path, in place of any that has it. One that is missing is no error."""
        raise NotImplementedError

    def remove(self, paths: Iterable[str]) -> None:
        """Delete files. One that is already missing is no error."""
        raise NotImplementedError

    def remove_folder(self, folder: str) -> None:
        """Delete everything below `folder`."""
        self.remove(self.list(folder))

    def free_bytes(self) -> float:
        """How much more can be written. It is infinite where no limit is known."""
        return float("inf")
