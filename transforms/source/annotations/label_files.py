"""Fetching the files given to `--annotations`."""

import os
import zlib

from msgspec import structs

from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import checksum_of
from robobake.schemas.settings import LabelFile, Settings
from robobake.storage import Location, StorageOptions, open_store

MAX_LABEL_BYTES = 64 << 20


def with_label_files_read(settings: Settings, storage_options: StorageOptions | None) -> Settings:
    """The settings with each label file's content in the place of its location. One given twice counts once."""
    files = [file if isinstance(file, LabelFile) else _fetch(file, storage_options) for file in settings.annotations]
    only_named = [file.name for file in files if not file.compressed]
    if only_named:
        raise RobobakeError(
            f"The build was made with the labels in {', '.join(only_named)}, and keeps no copy of them. "
            "Give each file again with --annotations. To drop the labels, use `robobake build --overwrite`."
        )
    return structs.replace(settings, annotations=tuple(dict.fromkeys(files)))


def content_of(file: LabelFile) -> bytes:
    """The bytes that were fetched."""
    return zlib.decompress(file.compressed)


def _fetch(location: Location, storage_options: StorageOptions | None) -> LabelFile:
    folder, name = os.path.split(os.fspath(location))
    store = open_store(folder or ".", storage_options)
    file = store.stat(name) if name else None
    if file is None:
        raise RobobakeError(f"--annotations: there is no file {store.show(name)}.")
    if file.size > MAX_LABEL_BYTES:
        raise RobobakeError(f"{name} is larger than the limit for a label file, {MAX_LABEL_BYTES >> 20} MiB. Split it.")
    content = store.read(name)
    return LabelFile(name, checksum_of(content), zlib.compress(content))
