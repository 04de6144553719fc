"""Where a mixture file is, and the places that it names."""

import glob
import os
import posixpath
import re

from msgspec import Struct, structs

from robobake.recipes.document import MAX_BYTES
from robobake.schemas.errors import RobobakeError
from robobake.storage import Location, RemoteStore, StorageOptions, Store, is_local, open_store

_WILDCARD = re.compile(r"[*?[]")


class Home(Struct, frozen=True):
    """The folder of a mixture file, which the paths in it start from."""

    folder: str
    storage_options: StorageOptions | None

    @classmethod
    def of(cls, file: Location, storage_options: StorageOptions | None) -> "Home":
        """That of the file at a path or a URL."""
        return cls(_split(file)[0], storage_options)

    def resolve(self, path: str) -> str:
        """A path or a URL that no longer depends on the folder."""
        if not is_local(path):
            return path
        path = _plain_path(path)
        if is_local(self.folder) or os.path.isabs(path):
            return os.path.normpath(os.path.join(self.folder, path))
        protocol, _, inside = self.folder.partition("://")
        return f"{protocol}://{posixpath.normpath(posixpath.join(inside, path))}"

    def is_pattern(self, path: str) -> bool:
        """A folder's own name may have brackets, and a URL a `?`, so there only `*` makes a pattern."""
        location = self.resolve(path)
        if is_local(location):
            return bool(_WILDCARD.search(path)) and not os.path.exists(location)
        return "*" in path

    def matches(self, pattern: str) -> dict[str, Store]:
        """The folders that match, in order, by their paths from the first wildcard on."""
        steps = pattern.rstrip("/").split("/")
        first_wild = next(position for position, step in enumerate(steps) if _WILDCARD.search(step))
        start = "".join(f"{step}/" for step in steps[:first_wild])
        rest = "/".join(steps[first_wild:])
        root = open_store(self.resolve(start), self.storage_options, as_dataset=True)
        paths = root.match_folders(rest) if isinstance(root, RemoteStore) else _local_folders(root, rest)
        return {path: structs.replace(root, url=posixpath.join(root.url, path)) for path in sorted(paths)}


def read_small_file(location: Location, storage_options: StorageOptions | None) -> tuple[bytes, str]:
    """A mixture file's or a recipe's content, up to a byte past their limit, and its name for messages."""
    folder, name = _split(location)
    store = open_store(folder, storage_options)
    shown = os.fspath(location) if is_local(location) else store.show(name)
    try:
        return store.read(name, 0, MAX_BYTES + 1), shown
    except FileNotFoundError:
        raise RobobakeError(f"There is no file {shown}. Check its name.") from None


def _plain_path(location: Location) -> str:
    return os.path.expanduser(os.fspath(location).removeprefix("file://"))


def _split(file: Location) -> tuple[str, str]:
    if is_local(file):
        return os.path.split(os.path.abspath(_plain_path(file)))
    address, mark, query = os.fspath(file).partition("?")
    folder, _, name = address.rpartition("/")
    return folder, name + mark + query


def _local_folders(root: Store, pattern: str) -> list[str]:
    folders = glob.glob(f"{pattern}/", root_dir=root.url, recursive=True)
    return [folder.rstrip("/") for folder in folders]
