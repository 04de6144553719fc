"""Reading pictures that are stored inside the parquet, or in files that its rows name."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import ExifTags, Image, UnidentifiedImageError

from robobake.schemas.dataset import File
from robobake.schemas.errors import EpisodeError, MissingDataError, RobobakeError
from robobake.storage import Store
from robobake.transforms.source.meta.path_templates import path_inside
from robobake.transforms.source.open_files import OpenFiles, Shelf
from robobake.transforms.source.rows.columns import column
from robobake.transforms.source.rows.parquet import open_parquet, reading

DEPTH_MODES = ("I;16", "I;16B", "I;16L", "I", "F")
USUAL_FOLDER = "images"  # of pictures that are files

_SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations that swap width and height
_ROWS_AT_ONCE = 16
_REQUEST_BYTES = 1 << 21

_PARQUET_FILES: Shelf[pq.ParquetFile] = Shelf(2)
_CURSORS: Shelf["_Cursor"] = Shelf(16)


def stored_value(store: Store, file: File, row_group: int, row: int, camera: str, open_files: OpenFiles) -> bytes | str:
    """A picture, or its path. Fastest when rows ascend, since parquet is read from the start of a row group."""
    cursors = open_files.on(_CURSORS)
    key = (store, file, camera)

    def start() -> _Cursor:
        parquet = open_files.on(_PARQUET_FILES).get((store, file), lambda: open_parquet(store, file, _REQUEST_BYTES))
        return _Cursor(parquet, row_group, camera)

    try:
        with reading(store, file):
            cursor = cursors.get(key, start)
            if cursor.row_group != row_group or row < cursor.first_row:
                cursors.forget(key)
                cursor = cursors.get(key, start)
            data = cursor.value(row)
    except RobobakeError:
        cursors.forget(key)
        raise
    if not isinstance(data, bytes | str) or not data:
        message = f"{file.path} holds no picture for it. Embed the pictures in the parquet."
        raise EpisodeError(message, "damaged picture")
    return data


def picture_path(store: Store, text: str) -> str | None:
    """The path in the dataset that a row's text stands for, or None if it leads outside."""
    return path_inside(text.removeprefix(f"{store.url}/"))


def read_picture_file(store: Store, text: str) -> bytes:
    """The picture that a row names."""
    path = picture_path(store, text)
    if path is None:
        message = f"its path {text!r:.200} leads outside the dataset. Make it relative to the dataset's folder."
        raise EpisodeError(message, "picture path")
    data = store.read_if_present(path)
    if data is None:
        message = f"{path} is missing. Finish the download, or choose other episodes with --episodes."
        raise MissingDataError(message, "missing picture")
    return data


class _Cursor:
    """Moves forward through one camera's column in one row group."""

    def __init__(self, parquet: pq.ParquetFile, row_group: int, camera: str) -> None:
        self.row_group = row_group
        self.first_row = 0
        self._camera = camera
        self._batches = parquet.iter_batches(_ROWS_AT_ONCE, [row_group], [camera], use_threads=False)
        self._values = pa.nulls(0)

    def value(self, row: int) -> Any:
        while row >= self.first_row + len(self._values):
            self.first_row += len(self._values)
            self._values = column(next(self._batches), self._camera)
        value = self._values[row - self.first_row].as_py()
        return value.get("bytes") or value.get("path") if isinstance(value, dict) else value


@contextlib.contextmanager
def open_picture(data: bytes) -> Iterator[Image.Image]:
    """A stored picture, with Pillow's errors turned into ours for as long as it is in use."""
    try:
        yield Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "not a picture" if isinstance(error, UnidentifiedImageError) else error
        raise EpisodeError(f"its picture is damaged ({reason}). Restore the data file.", "damaged picture") from None


def upright_size(picture: Image.Image) -> tuple[int, int]:
    """Its width and height, from its header."""
    # Pillow gives a TIFF's size as it is shown.
    is_sideways = "exif" in picture.info and picture.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
    return (picture.height, picture.width) if is_sideways else picture.size


def first_picture(store: Store, files: Iterable[File], camera: str) -> Image.Image | None:
    """The first that opens a file and can be decoded. The others are reported with their episodes."""
    for file in files:
        with contextlib.suppress(EpisodeError, StopIteration):
            value = stored_value(store, file, row_group=0, row=0, camera=camera, open_files=OpenFiles())
            with open_picture(read_picture_file(store, value) if isinstance(value, str) else value) as picture:
                return picture.copy()
    return None
