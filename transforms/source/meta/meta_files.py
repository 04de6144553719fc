"""Reading the JSON, JSON Lines and parquet files under a dataset's `meta/`, as untyped values."""

import codecs
import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.storage import Store
from robobake.transforms.source.blame import check_unchanged, refuse_lfs_pointer
from robobake.transforms.source.rows.parquet import open_parquet, reading

T = TypeVar("T")
Record = dict[str, Any]  # a JSON object or a table's row, not yet checked
ColumnFilter = Callable[[str], object]  # true for the name of a column to read

META_FOLDER = "meta"
MAX_METADATA_BYTES = 1 << 30


def typed(value: object, shape: type[T], place: str) -> T:
    """Check untyped metadata. Whole numbers may be stored as floats."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise RobobakeError(f"{place}: {error}. Correct that entry.", "metadata") from None


def read_again(store: Store, file: File) -> bytes:
    """On a worker, a whole text file that `MetaFiles.use` noted when the dataset was opened."""
    content = store.read_if_present(file.path)
    check_unchanged(store, [file])
    return (content or b"").removeprefix(codecs.BOM_UTF8)


class MetaFiles:
    """The files under `meta/`, or another folder. `used` notes those that are read: a build depends on no other."""

    def __init__(self, store: Store, folder: str = META_FOLDER, listing: dict[str, File] | None = None) -> None:
        self.store = store
        self.listing = store.list(folder) if listing is None else listing
        self.used: list[File] = []

    def read_json(self, path: str) -> Any:
        """A whole JSON document."""
        return _parse_json(self.read_bytes(path), path)

    def read_table(self, path: str, is_wanted: ColumnFilter = bool) -> list[Record]:
        """The rows of a parquet or JSON Lines file. By default they hold every column that has a name."""
        if path.endswith(".parquet"):
            return self._read_parquet(path, is_wanted)
        return self._read_json_lines(path, is_wanted)

    def _read_parquet(self, path: str, is_wanted: ColumnFilter) -> list[Record]:
        file = self.use(path)
        parquet = open_parquet(self.store, file)
        with reading(self.store, file):
            columns = [name for name in parquet.schema_arrow.names if is_wanted(name)]
            return list(parquet.read(columns, use_threads=False).to_pylist())

    def _read_json_lines(self, path: str, is_wanted: ColumnFilter) -> list[Record]:
        records = []
        for number, line in enumerate(self.read_bytes(path).splitlines(), start=1):
            if not line.strip():
                continue
            place = f"{path}, line {number}"
            record = typed(_parse_json(line, place), Record, place)
            records.append({name: value for name, value in record.items() if is_wanted(name)})
        return records

    def read_bytes(self, path: str) -> bytes:
        """A whole text file, without its byte-order mark."""
        file = self.use(path)
        refuse_lfs_pointer(self.store, file)
        return self.store.read(path).removeprefix(codecs.BOM_UTF8)

    def use(self, path: str) -> File:
        """Note that the build depends on a listed file, which may be read later."""
        listed = self.listing[path]
        if listed.size > MAX_METADATA_BYTES:
            raise RobobakeError(f"{path} is larger than the limit for a metadata file, 1 GiB.", "metadata")
        file = self.store.identify(listed)
        self.used.append(file)
        return file


def _parse_json(data: bytes, place: str) -> Any:
    try:
        value = json.loads(data)  # unlike stricter parsers, it takes the NaN that Python writes into statistics
        msgspec.json.encode(value)  # refuses half a surrogate pair, which no shard could hold
    except (ValueError, RecursionError) as error:
        message = f"{place} is not valid JSON in UTF-8 ({error}). Correct or restore it."
        raise RobobakeError(message, "metadata") from None
    return value
