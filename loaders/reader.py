"""Reading samples from a finished build by byte range. Needs no torch."""

from typing import Any

import numpy as np

from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST, Manifest, Shard, parse_manifest
from robobake.schemas.mixture import MixtureManifest, parse_any_manifest
from robobake.schemas.shard import members_in
from robobake.storage import Store

_CACHED_INDICES = 1024
_OFFSET = np.dtype("<u8")  # an entry of a shard's index: where a sample starts, or where the last one ends


class BuildReader:
    """The samples of the build in a store, or of a mixture's builds.

    It holds no connection, so that it can be forked or pickled into a DataLoader's workers.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._indices: dict[str, bytes] = {}  # by the shard's path

    def manifest(self, folder: str = "") -> Manifest:
        """Read and check `manifest.json`, which only a finished build has. A `folder` ends with a slash."""
        return parse_manifest(self._read(folder + MANIFEST), folder + MANIFEST)

    def any_manifest(self) -> Manifest | MixtureManifest:
        """That of a build or of a mixture, whichever the store holds."""
        return parse_any_manifest(self._read(MANIFEST), MANIFEST)

    def sample(self, shard_path: str, number: int) -> dict[str, bytes]:
        """One sample's members by suffix, in the shard's order. Reads only its two entries of the index."""
        entries = self._read(f"{shard_path}.idx", number * _OFFSET.itemsize, (number + 2) * _OFFSET.itemsize)
        try:
            start, end = np.frombuffer(entries, _OFFSET).tolist()
            members = list(members_in(self._read_exactly(shard_path, start, end)))
        except ValueError:
            raise _damaged(shard_path) from None
        return {_suffix(name): bytes(body) for name, body in members}

    def samples(self, shard: Shard, first: int, stop: int) -> list[dict[str, Any]]:
        """Undecoded samples, as `webdataset` gives them: `__key__`, `__url__` and each member by its suffix."""
        # webdataset imports torch wherever that is installed, which takes seconds that `sample` need not spend.
        from webdataset.tariterators import group_by_keys

        index = self._index(shard)
        try:
            start, end = np.frombuffer(index, _OFFSET)[[first, stop]].tolist()
            data = self._read_exactly(shard.path, start, end)
            files = ({"fname": name, "data": body, "__url__": shard.path} for name, body in members_in(data))
            samples = list(group_by_keys(files))
        except (ValueError, IndexError):
            raise _damaged(shard.path) from None
        if len(samples) != stop - first:
            raise _damaged(shard.path)
        return samples

    def _index(self, shard: Shard) -> bytes:
        if shard.path not in self._indices:
            if len(self._indices) == _CACHED_INDICES:
                self._indices.popitem()
            self._indices[shard.path] = self._read(shard.index_path)
        return self._indices[shard.path]

    def _read_exactly(self, shard_path: str, start: int, end: int) -> bytes:
        data = self._read(shard_path, start, end)
        if len(data) != end - start:
            raise _damaged(shard_path)
        return data

    def _read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        try:
            return self._store.read(path, start, end)
        except FileNotFoundError:
            raise RobobakeError(f"{self._store.show('')} is not a finished build: it has no {path}.") from None


def _suffix(member_name: str) -> str:
    """A key has no dot, and a suffix may have several."""
    return member_name.partition(".")[2]


def _damaged(shard_path: str) -> RobobakeError:
    return RobobakeError(f"{shard_path} is damaged. `robobake verify` says how.")
