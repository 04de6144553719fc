"""Reading runs of samples from a build's shards."""

import os
from collections.abc import Mapping
from typing import Any

import fsspec
import numpy as np
from webdataset.tariterators import group_by_keys

from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST, Manifest, Shard, parse_manifest
from robobake.schemas.shard import members_in

_CACHED_INDICES = 1024


class BuildReader:
    """Holds no connection, so that it can be forked or pickled into a DataLoader's workers."""

    def __init__(self, location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None) -> None:
        url = os.fspath(location)
        self._url = url if "://" in url else os.path.abspath(os.path.expanduser(url))
        self._options = dict(storage_options or {})
        self._indices: dict[str, bytes] = {}

    def manifest(self) -> Manifest:
        return parse_manifest(self._read(MANIFEST), MANIFEST)

    def samples(self, shard: Shard, first: int, stop: int) -> list[dict[str, Any]]:
        """Undecoded samples, as `webdataset` gives them: `__key__`, `__url__` and each member by its suffix."""
        if shard.path not in self._indices:
            if len(self._indices) == _CACHED_INDICES:
                self._indices.popitem()
            self._indices[shard.path] = self._read(shard.index_path)
        try:
            start, end = np.frombuffer(self._indices[shard.path], "<u8")[[first, stop]].tolist()
            data = self._read(shard.path, start, end)
            files = ({"fname": name, "data": body, "__url__": shard.path} for name, body in members_in(data))
            samples = list(group_by_keys(files))
            if len(data) == end - start and len(samples) == stop - first:
                return samples
        except (ValueError, IndexError):
            pass
        raise RobobakeError(f"{shard.path} is damaged. `robobake verify` says how.")

    def _read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        filesystem, root = fsspec.url_to_fs(self._url, **self._options)
        try:
            data: bytes = filesystem.cat_file(f"{root.rstrip('/')}/{path}", start=start, end=end)
        except FileNotFoundError:
            raise RobobakeError(f"{root} is not a finished build: it has no {path}.") from None
        return data
