"""Reading pictures that are stored inside the parquet."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from PIL import Image, UnidentifiedImageError

from robobake.schemas.dataset import File
from robobake.schemas.errors import (
    EpisodeError,
    RobobakeError,
)
from robobake.storage import Store
from robobake.transforms.source.columns import column
from robobake.transforms.source.open_files import RecentlyUsed
from robobake.transforms.source.parquet import open_parquet, reading

DEPTH_MODES = ("I;16", "I;16B", "I;16L", "I", "F")
_ROWS_AT_ONCE = 16

_files: RecentlyUsed[Any] = RecentlyUsed(2)
_cursors: RecentlyUsed["_Cursor"] = RecentlyUsed(16)


def stored_picture(store: Store, file: File, row_group: int, row: int, camera: str) -> bytes:
    """Fastest when rows are asked for in order, since parquet is read from the start of a row group."""
    key = (store, file, camera)

    def start() -> _Cursor:
        parquet = _files.get((store, file), lambda: open_parquet(store, file, 1 << 21))
        return _Cursor(row_group, parquet.iter_batches(_ROWS_AT_ONCE, [row_group], [camera], False))

    try:
        with reading(store, file):
            cursor = _cursors.get(key, start)
            if cursor.row_group != row_group or row < cursor.first:
                _cursors.forget(key)
                cursor = _cursors.get(key, start)
            data = cursor.value(row, camera)
    except RobobakeError:
        _cursors.forget(key)
        raise
    if not isinstance(data, bytes):
        raise EpisodeError(
            f"{file.path} holds no picture for it. Embed the pictures in the parquet.", "damaged picture"
        )
    return data


class _Cursor:
    def __init__(self, row_group: int, batches: Iterator[Any]) -> None:
        self.row_group, self.first = row_group, 0
        self._batches, self._values = batches, pa.nulls(0)

    def value(self, row: int, camera: str) -> Any:
        while row >= self.first + len(self._values):
            self.first += len(self._values)
            self._values = column(next(self._batches), camera)
        value = self._values[row - self.first].as_py()
        return value.get("bytes") if isinstance(value, dict) else value


@contextlib.contextmanager
def open_picture(data: bytes) -> Iterator[Image.Image]:
    try:
        yield Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "not a picture" if isinstance(error, UnidentifiedImageError) else error
        raise EpisodeError(f"its picture is damaged ({reason}). Restore the data file.", "damaged picture") from None


def holds_depth(store: Store, files: Iterable[File], camera: str) -> bool:
    """Judge by the first picture that can be read. The others are reported with their episodes."""
    for file in files:
        with (
            contextlib.suppress(RobobakeError, StopIteration),
            open_picture(stored_picture(store, file, 0, 0, camera)) as it,
        ):
            return it.mode in DEPTH_MODES
    return False
