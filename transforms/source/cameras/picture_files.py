"""Finding the files of pictures that the rows only name, so that a build knows when one has changed."""

import contextlib
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import EpisodeError
from robobake.storage import Store
from robobake.transforms.source.cameras.embedded import USUAL_FOLDER, picture_path
from robobake.transforms.source.dataset import list_folders
from robobake.transforms.source.rows.parquet import open_parquet, reading


class PictureFiles(Struct, frozen=True):
    """Those that are named and exist."""

    files: list[File] = []
    folders: list[str] = []  # where they are


def find_picture_files(store: Store, data_files: Sequence[File], cameras: Sequence[str]) -> PictureFiles:
    """Most datasets have none, so the rows are read only if the first data file or an `images` folder suggests any."""
    if not cameras or not (_named_paths(store, data_files[:1], cameras) or store.list(USUAL_FOLDER)):
        return PictureFiles()
    paths = _named_paths(store, data_files, cameras)
    folders = sorted({path.partition("/")[0] if "/" in path else "" for path in paths})
    listing = list_folders(store, folders)
    return PictureFiles([store.identify(listing[path]) for path in sorted(paths) if path in listing], folders)


def _named_paths(store: Store, data_files: Iterable[File], cameras: Sequence[str]) -> set[str]:
    """A damaged data file, or a path that leads outside, is reported later with its episodes."""
    texts: set[str | None] = set()
    for file in data_files:
        with contextlib.suppress(EpisodeError), reading(store, file):
            parquet = open_parquet(store, file)
            for column in filter(None, (_column_of_paths(parquet, camera) for camera in cameras)):
                texts.update(parquet.read([column], use_threads=False).flatten().column(0).to_pylist())
    paths = (picture_path(store, text) for text in texts if isinstance(text, str))
    return set(filter(None, paths))


def _column_of_paths(parquet: pq.ParquetFile, camera: str) -> str | None:
    """None if the footer shows that every row has its picture's bytes, or that none has a path."""
    leaves = [leaf.path for leaf in parquet.schema]
    if camera in leaves:
        return camera if _is_text(parquet.schema_arrow.field(camera).type) else None
    if f"{camera}.path" not in leaves:
        return None
    if f"{camera}.bytes" in leaves and _has_no_nulls(parquet, leaves.index(f"{camera}.bytes")):
        return None
    return f"{camera}.path"


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _has_no_nulls(parquet: pq.ParquetFile, leaf: int) -> bool:
    for number in range(parquet.num_row_groups):
        statistics = parquet.metadata.row_group(number).column(leaf).statistics
        if not statistics or not statistics.has_null_count or statistics.null_count:
            return False
    return True
