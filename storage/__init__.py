"""Folders on a local disk or behind an fsspec URL. Builds and loaders share them."""

from robobake.storage.local import LocalStore
from robobake.storage.opening import is_local, open_store
from robobake.storage.protocols import EXTRAS
from robobake.storage.remote import RemoteStore
from robobake.storage.store import Location, StorageOptions, Store, Write
from robobake.storage.threads import RequestThreads

__all__ = [
    "EXTRAS",
    "LocalStore",
    "Location",
    "RemoteStore",
    "RequestThreads",
    "StorageOptions",
    "Store",
    "Write",
    "is_local",
    "open_store",
]
