"""Reading samples from a finished build by byte range, each checked against its shard's table. Needs no torch."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from robobake.loaders.extents import INDEX_ENTRY, Extents, MismatchError, read_table
from robobake.loaders.members import StoredSample, is_whole_sample, split_members
from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import hash63
from robobake.schemas.manifest import MANIFEST, Manifest, Shard, parse_manifest
from robobake.schemas.mixture import MixtureManifest, parse_any_manifest
from robobake.schemas.shard import BLOCK
from robobake.schemas.table import Records
from robobake.storage import Location, RemoteStore, Store, is_local, open_store
from robobake.storage.threads import in_threads

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 64


class BuildReader:
    """The samples of the build in a store, or of a mixture's builds.

    It holds no connection, so that it can be forked or pickled into a DataLoader's workers. Threads may share it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._extents = Extents(store)
        self._listings: dict[str, tuple[File, set[str]]] = {}  # by folder: its manifest, and its shards' checksums

    @classmethod
    def at(cls, location: Location, storage_options: Mapping[str, Any] | None = None) -> "BuildReader":
        """Takes whatever fsspec does, such as a chained URL or a credentials object. The Hub is read at one commit."""
        if is_local(location):
            return cls(open_store(location))
        return cls(RemoteStore.at(str(location), storage_options or {}).pinned())

    @property
    def store(self) -> Store:
        """The folder of the build or the mixture."""
        return self._store

    @property
    def is_remote(self) -> bool:
        """Whether every read is a request, which is worth making at the same time as others."""
        return isinstance(self._store, RemoteStore)

    def manifest(self, folder: str = "") -> Manifest:
        """Read and check `manifest.json`, which only a finished build has. A `folder` ends with a slash."""
        return parse_manifest(self._read(folder + MANIFEST), folder + MANIFEST)

    def listed_manifest(self, folder: str, fingerprint: str) -> Manifest:
        """That of one of a mixture's builds, which must be the one that the mixture lists."""
        manifest = self.manifest(folder)
        if manifest.fingerprint != fingerprint:
            raise RobobakeError(
                f"{self._store.show(folder)} is not the build that the mixture's manifest lists. "
                "Run `robobake update` with the mixture file, and open the mixture again."
            )
        return manifest

    def any_manifest(self) -> Manifest | MixtureManifest:
        """That of a build or of a mixture, whichever the store holds."""
        return parse_any_manifest(self._read(MANIFEST), MANIFEST)

    def sample(self, shard_path: str, number: int) -> dict[str, bytes]:
        """One sample's members by suffix, unchecked. Reads only its two entries of the index."""
        entry_bytes = INDEX_ENTRY.itemsize
        entries = self._read(f"{shard_path}.idx", number * entry_bytes, (number + 2) * entry_bytes)
        try:
            start, end = np.frombuffer(entries, INDEX_ENTRY).tolist()
            data = self._read(shard_path, start, end)
            if len(data) != end - start:
                raise ValueError("cut short")
            members = split_members(memoryview(data), shard_path)
        except ValueError:
            raise RobobakeError(f"{shard_path} is damaged. `robobake verify` says how.") from None
        return {suffix: bytes(body) for suffix, body in members.items() if isinstance(body, memoryview)}

    def samples(self, shard: Shard, first: int, stop: int) -> list[StoredSample]:
        """Consecutive samples, undecoded: `__key__`, `__url__` and each member's bytes by its suffix."""
        samples = self._checked_samples(shard, first, stop)
        self._check_not_replaced([shard])
        return samples

    def pick(self, places: Sequence[tuple[Shard, int]]) -> list[StoredSample]:
        """The samples with these numbers in these shards, in this order. A remote store is asked for all at once."""
        runs = _runs_of(places)
        if self.is_remote:  # or else all the runs of a shard would fetch its table
            unknown_shards = {shard for shard, _ in runs if not self._extents.knows(shard)}
            self.each(self._fetch_table, list(unknown_shards))
        fetched = self.each(lambda run: self._checked_samples(run[0], run[1].start, run[1].stop), runs)
        self._check_not_replaced(shard for shard, _ in runs)
        by_place = {}
        for (shard, numbers), samples in zip(runs, fetched):
            for number, sample in zip(numbers, samples):
                by_place[shard, number] = sample
        return [dict(by_place[shard, number]) for shard, number in places]

    def table(self, shard: Shard) -> Records:
        """The shard's whole table, checked against the manifest. It is not kept."""
        if not shard.table_checksum:
            raise RobobakeError(f"{self._store} is of format version 1, which has no tables. Run `robobake update`.")
        with self._explaining_mismatches(shard):
            return read_table(self._store, shard)

    def each(self, read: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """The result for each item. Reads of a remote store are made at the same time."""
        if self.is_remote:
            return in_threads(read, items, _REQUESTS_AT_ONCE)
        return [read(item) for item in items]

    def _fetch_table(self, shard: Shard) -> None:
        with self._explaining_mismatches(shard):
            self._extents.of(shard, 0, 1)

    def _checked_samples(self, shard: Shard, first: int, stop: int) -> list[StoredSample]:
        if not 0 <= first <= stop <= shard.samples:
            raise IndexError(f"{shard.path} has {shard.samples} samples, and not those from {first} to {stop}.")
        with self._explaining_mismatches(shard):
            return self._read_run(shard, first, stop) if first < stop else []

    def _read_run(self, shard: Shard, first: int, stop: int) -> list[StoredSample]:
        extents = self._extents.of(shard, first, stop).tolist()
        start = extents[0][0]
        end = extents[-1][0] + extents[-1][1]
        has_checksums = shard.table_checksum is not None
        data = memoryview(self._store.read(shard.path, start, end if has_checksums else end + BLOCK))
        samples = []
        for number, (offset, size, checksum) in enumerate(extents, first):
            onwards = data[offset - start :]
            is_sound = hash63(onwards[:size]) == checksum if has_checksums else is_whole_sample(onwards, size)
            if not is_sound:
                raise MismatchError(shard.path, number)
            samples.append(split_members(onwards[:size], shard.path))
        return samples

    def _check_not_replaced(self, shards: Iterable[Shard]) -> None:
        """Only the manifest can show that a shard without a table is still the same. A Hub commit cannot change."""
        without_table = [shard for shard in shards if not shard.table_checksum]
        if without_table and not self._store.revision:
            listed = {folder: self._listed_checksums(folder) for folder in set(map(_folder_of, without_table))}
            for shard in without_table:
                if shard.checksum not in listed[_folder_of(shard)]:
                    raise self._replaced(shard)

    @contextlib.contextmanager
    def _explaining_mismatches(self, shard: Shard) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._error(shard, f"{self._store.show(shard.path)} is missing, or a file beside it is") from None
        except MismatchError as mismatch:
            problem = f"{self._store.show(mismatch.path)} is damaged"
            if mismatch.number is not None:
                problem += f" in sample {self._name_of(shard, mismatch.number)}"
            raise self._error(shard, problem) from None

    def _error(self, shard: Shard, problem: str) -> RobobakeError:
        if shard.checksum not in self._listed_checksums(_folder_of(shard)):
            return self._replaced(shard)
        return RobobakeError(f"{problem}. `robobake verify` lists all damage, and `robobake update` mends it.")

    def _replaced(self, shard: Shard) -> RobobakeError:
        return RobobakeError(
            f"{self._store.show(_folder_of(shard))} has been replaced or removed since it was opened, and "
            f"{shard.path} is no longer the same. Open it again, and start a new epoch."
        )

    def _listed_checksums(self, folder: str) -> set[str]:
        """Those of the shards that the manifest lists now."""
        manifest_file = self._store.stat(folder + MANIFEST)
        if manifest_file is None:
            return set()
        known_file, checksums = self._listings.get(folder, (None, set()))
        if manifest_file != known_file:
            checksums = {shard.checksum for shard in self.manifest(folder).shards}
            self._listings[folder] = (manifest_file, checksums)
        return checksums

    def _name_of(self, shard: Shard, number: int) -> str:
        """A sample's key, or else its number. Its own headers may be what is damaged, so they are not asked."""
        if shard.table_checksum:
            with contextlib.suppress(MismatchError, FileNotFoundError, RobobakeError):
                record = read_table(self._store, shard)[number]
                name = self.manifest(_folder_of(shard)).settings.name
                return f"{name}_{record['episode']}_{record['frame']}"
        return f"number {number}"

    def _read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        try:
            return self._store.read(path, start, end)
        except FileNotFoundError:
            raise RobobakeError(f"{self._store.show('')} is not a finished build: it has no {path}.") from None


def _folder_of(shard: Shard) -> str:
    """That of its build, which holds that of its split. It is empty, or ends with a slash."""
    return "".join(f"{name}/" for name in shard.path.split("/")[:-2])


def _runs_of(places: Sequence[tuple[Shard, int]]) -> list[tuple[Shard, range]]:
    """Each place once, with neighbours joined so that one read fetches them."""
    runs: list[tuple[Shard, range]] = []
    for shard, number in sorted(set(places), key=lambda place: (place[0].path, place[1])):
        if runs and runs[-1][0] == shard and runs[-1][1].stop == number:
            runs[-1] = (shard, range(runs[-1][1].start, number + 1))
        else:
            runs.append((shard, range(number, number + 1)))
    return runs
