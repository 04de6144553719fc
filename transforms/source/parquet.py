"""Opening a dataset's parquet files, with errors that say what is wrong with one."""

import contextlib
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from robobake.schemas.dataset import File
from robobake.schemas.errors import (
    EpisodeError,
)
from robobake.schemas.language import PERSISTENT
from robobake.storage import Store
from robobake.transforms.source.open_files import RecentlyUsed

_REPEATED_TEXT = re.compile(rf"{PERSISTENT}\.list\.\w+\.(role|content|style)")

_files: RecentlyUsed[pq.ParquetFile] = RecentlyUsed(2)


def open_parquet(store: Store, file: File, block_size: int = 1 << 18) -> pq.ParquetFile:
    with reading(store, file):
        metadata = pq.read_metadata(source := store.open(file, block_size))
        # The persistent list repeats on every frame; as dictionary codes, its strings are never copied out.
        repeated = [leaf.path for leaf in metadata.schema if _REPEATED_TEXT.fullmatch(leaf.path)]
        return pq.ParquetFile(
            source, metadata=metadata, read_dictionary=repeated, buffer_size=1 << 20, pre_buffer=False
        )


def cached_parquet(store: Store, file: File) -> pq.ParquetFile:
    return _files.get((store, file), lambda: open_parquet(store, file))


@contextlib.contextmanager
def reading(store: Store, file: File) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        refuse_lfs_pointer(store, file)
        if store.read(file.path, max(0, file.size - 4)) != b"PAR1":
            cause = "has no parquet footer, as an interrupted recording or download leaves it"
        else:
            cause = f"is damaged ({str(error).splitlines()[0]})"
        raise EpisodeError(f"{file.path} {cause}. Fetch or restore the file.", "damaged file") from None


def refuse_lfs_pointer(store: Store, file: File) -> None:
    if file.size < 1024 and store.read(file.path).startswith(b"version https://git-lfs"):
        message = f"{file.path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in the dataset."
        raise EpisodeError(message, "damaged file")
