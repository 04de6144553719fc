"""Choosing the store for a path or a URL."""

import os
from collections.abc import Sequence
from typing import Any

import fsspec

from robobake.schemas.errors import RobobakeError
from robobake.storage.local import LocalStore
from robobake.storage.remote import RemoteStore
from robobake.storage.store import Location, StorageOptions, Store

# The extra of robobake's that installs each protocol's package.
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf"}


def is_local(location: Location) -> bool:
    """True for a path or a `file://` URL."""
    return "://" not in os.fspath(location).removeprefix("file://")


def open_store(location: Location, options: StorageOptions | None = None) -> Store:
    """The folder at a path or an fsspec URL. One on the Hub is pinned to its current commit."""
    url = os.fspath(location).removeprefix("file://")
    if is_local(url):
        return LocalStore(os.path.abspath(os.path.expanduser(url)))
    if "::" in url.rpartition("://")[2]:
        raise RobobakeError(
            "fsspec cuts a URL at `::`, where it expects another protocol://. Rename the folder, or add the protocol."
        )
    protocol = url.partition("://")[0]
    arguments = _filesystem_arguments(protocol, options or {})
    store = RemoteStore.at(url, arguments)
    if protocol == "hf":
        return store.pinned()
    return store


def _filesystem_arguments(protocol: str, options: StorageOptions) -> dict[str, Any]:
    """fsspec's own configuration exists only on this machine, so it travels with the store. `options` override it."""
    aliases = _aliases(protocol)
    arguments: dict[str, Any] = {}
    for by_protocol in (fsspec.config.conf, options):
        for alias in aliases:
            arguments |= by_protocol.get(alias, {})
    return arguments


def _aliases(protocol: str) -> Sequence[str]:
    """Every name of a protocol, such as `gs` and `gcs`."""
    try:
        aliases: str | Sequence[str] = fsspec.get_filesystem_class(protocol).protocol
    except ImportError as error:
        way_out = f"Install robobake's `{EXTRAS[protocol]}` extra." if protocol in EXTRAS else str(error)
        raise RobobakeError(f"{protocol}:// needs a package that is not installed. {way_out}") from None
    except ValueError:
        raise RobobakeError(f"{protocol}:// is not a protocol that fsspec knows.") from None
    return [aliases, protocol] if isinstance(aliases, str) else [*aliases, protocol]
