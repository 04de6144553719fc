"""Opening a dataset's parquet files, with errors that say what is wrong with one."""

import contextlib
import os
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError, EpisodeError
from robobake.schemas.language import PERSISTENT
from robobake.storage import Store
from robobake.transforms.source.blame import check_unchanged, refuse_lfs_pointer, unreadable
from robobake.transforms.source.open_files import OpenFiles, Shelf

_REPEATED_TEXT = re.compile(rf"{PERSISTENT}\.list\.\w+\.(role|content|style)")
_FOOTER_END = b"PAR1"
_BUFFER_BYTES = 1 << 20

_PARQUET_FILES: Shelf[pq.ParquetFile] = Shelf(2)


def open_parquet(store: Store, file: File, block_size: int = 1 << 18) -> pq.ParquetFile:
    """Read the footer. Rows are then read a buffer at a time, however large their row group is."""
    with reading(store, file):
        source = store.open(file, block_size)
        if isinstance(source, str):
            source = pa.OSFile(os.fsencode(source))  # given text, PyArrow refuses a path that is not UTF-8
        metadata = pq.read_metadata(source)
        # The persistent list repeats on every frame; as dictionary codes, its strings are never copied out.
        repeated = [leaf.path for leaf in metadata.schema if _REPEATED_TEXT.fullmatch(leaf.path)]
        return pq.ParquetFile(
            source, metadata=metadata, read_dictionary=repeated, buffer_size=_BUFFER_BYTES, pre_buffer=False
        )


def cached_parquet(store: Store, file: File, open_files: OpenFiles) -> pq.ParquetFile:
    """The same, without reading the footer again for each task."""
    return open_files.on(_PARQUET_FILES).get((store, file), lambda: open_parquet(store, file))


@contextlib.contextmanager
def reading(store: Store, file: File) -> Iterator[None]:
    """Turn PyArrow's errors into ours."""
    try:
        yield
    except MemoryError:
        raise EnvironmentalError(f"There is not enough memory to read {file.path}. Use fewer --workers.") from None
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        # PyArrow reports bad bytes as an OSError too, but only the system's own errors have a number.
        if isinstance(error, OSError) and error.errno:
            raise unreadable(store, file.path, error.strerror) from None
        check_unchanged(store, [file])
        refuse_lfs_pointer(store, file)
        if store.read(file.path, max(0, file.size - len(_FOOTER_END))) != _FOOTER_END:
            cause = "has no parquet footer, as an interrupted recording or download leaves it"
        else:
            cause = f"is damaged ({str(error).splitlines()[0]})"
        raise EpisodeError(f"{file.path} {cause}. Fetch or restore the file.", "damaged file") from None
