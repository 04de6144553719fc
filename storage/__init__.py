"""Folders on a local disk or behind an fsspec URL. Builds and loaders share them."""

from robobake.storage.store import LocalStore, Location, StorageOptions, Store, is_local, open_store

__all__ = ["LocalStore", "Location", "StorageOptions", "Store", "is_local", "open_store"]
