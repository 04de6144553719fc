"""Choosing the store for a path or a URL."""

import os
from typing import Any

from robobake.schemas.errors import RobobakeError
from robobake.storage.local import LocalStore
from robobake.storage.protocols import aliases
from robobake.storage.remote import RemoteStore
from robobake.storage.store import Location, StorageOptions, Store


def is_local(location: Location) -> bool:
    """True for a path or a `file://` URL."""
    return "://" not in os.fspath(location).removeprefix("file://")


def open_store(location: Location, options: StorageOptions | None = None, *, as_dataset: bool = False) -> Store:
    """The folder at a path or an fsspec URL. One on the Hub is pinned to a commit, as `RemoteStore.pinned` says."""
    url = os.fspath(location).removeprefix("file://")
    if is_local(url):
        return LocalStore(os.path.abspath(os.path.expanduser(url)))
    if "::" in url.rpartition("://")[2]:
        raise RobobakeError(
            "fsspec cuts a URL at `::`, where it expects another protocol://. Rename the folder, or add the protocol."
        )
    protocol = url.partition("://")[0]
    arguments: dict[str, Any] = {}
    for alias in aliases(protocol):
        arguments |= (options or {}).get(alias, {})
    return RemoteStore.at(url, arguments).pinned(as_dataset)
