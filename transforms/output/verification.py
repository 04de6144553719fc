"""Checking a build's files against its manifest."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from msgspec import Struct

from robobake.schemas.hashing import Checksum, checksum_of, hash63
from robobake.schemas.manifest import MANIFEST, ListedFile, Manifest, Shard
from robobake.schemas.packing import Array
from robobake.schemas.shard import BLOCK, END, parse_header
from robobake.schemas.table import parse_table
from robobake.storage import Store
from robobake.transforms.output.companions import broken_companions
from robobake.transforms.output.existing import read_existing_build
from robobake.transforms.output.integrity import broken_files, has_checksum, read_in_chunks
from robobake.transforms.output.state import STATE, read_state
from robobake.transforms.output.tar import member_bytes
from robobake.transforms.source.rows.columns import Integers

Key = TypeVar("Key")

_MANIFEST_DIFFERS = f"{MANIFEST} is damaged: it differs from the one that the build wrote."
_NO_KEYS = np.zeros(0, np.int64)


class Report(Struct, frozen=True):
    """What is wrong with a file, and for a shard the hashes of its keys."""

    faults: list[str]
    keys: Array


class Reading(Struct, frozen=True):
    """One task of `verify`: a shard with its index and table, or another file."""

    store: Store
    listed: Shard | ListedFile
    suffixes: list[str]  # of a sample's members

    def run(self) -> Report:
        """Read it through."""
        if isinstance(self.listed, Shard):
            return verify_shard(self.store, self.listed, self.suffixes)
        return Report(verify_file(self.store, self.listed), _NO_KEYS)


def readings_of(store: Store, manifest: Manifest) -> list[Reading]:
    """The shards, in order, and then the parts' files."""
    suffixes = [member.suffix for member in manifest.members]
    part_files = [file for part in manifest.parts if part.files for file in part.files.files]
    listed: list[Shard | ListedFile] = [*manifest.shards, *part_files]
    return [Reading(store, file, suffixes) for file in listed]


def run_keyed(keyed: tuple[Key, Reading]) -> tuple[Key, Report]:
    """Run a reading, and keep the key that says where its report belongs."""
    key, reading = keyed
    return key, reading.run()


def faults_of_build(store: Store, manifest: Manifest, reports: Sequence[Report]) -> list[str]:
    """Those in the reports of `readings_of`, and those that no one file shows."""
    return [
        *(fault for report in reports for fault in report.faults),
        *check_listing(store, manifest),
        *repeated_keys(manifest.shards, [report.keys for report in reports]),
    ]


class _TarWalk:
    """Follows a shard's headers as its bytes go by, and checks that each sample has its members."""

    def __init__(self, shard: Shard, suffixes: list[str]) -> None:
        self.fault: str | None = None
        self.sample_starts: list[int] = []
        self.keys: list[int] = []
        self.members = 0
        self.position = 0
        self._suffixes = suffixes
        self._endings = [f".{suffix}".encode() for suffix in suffixes]
        self._end = shard.size - len(END)
        self._key = b""

    def follow(self, data: bytes, offset: int) -> None:
        """Take the bytes from `offset`, which must be a multiple of the block size."""
        while not self.fault and self.position < min(offset + len(data), self._end):
            start = self.position - offset
            try:
                name, size = parse_header(data[start : start + BLOCK])
            except ValueError:
                name = b""
                size = 0
            place = self.members % len(self._endings)
            if place == 0:
                self._key = name.partition(b".")[0]
                self.sample_starts.append(self.position)
                self.keys.append(hash63(self._key))
            if name != self._key + self._endings[place]:
                self.fault = f"has no {self._suffixes[place]} member at byte {self.position:,}, where one should be."
            self.position += member_bytes(size)
            self.members += 1


def verify_shard(store: Store, shard: Shard, suffixes: list[str]) -> Report:
    """Check a tar, its index and its table."""
    tar, index_file, *table = shard.files
    faults = [fault for listed in table for fault in verify_file(store, listed)]
    size_fault = _size_fault(store, tar)
    if size_fault:
        return Report([size_fault, *verify_file(store, index_file), *faults], _NO_KEYS)

    checksum = Checksum()
    walk = _TarWalk(shard, suffixes)
    offset = 0
    for data in read_in_chunks(store, tar):
        checksum.update(data)
        walk.follow(data, offset)
        offset += len(data)

    tar_faults = []
    if checksum.hexdigest() != shard.checksum:
        tar_faults.append(f"is damaged: its checksum differs from the manifest's.{_first_damaged_sample(store, shard)}")
    if walk.fault:
        tar_faults.append(walk.fault)
    elif walk.members != shard.samples * len(suffixes):
        tar_faults.append(f"has a count of {walk.members / len(suffixes):g} samples, not {shard.samples}.")
    index = np.array([*walk.sample_starts, walk.position], "<u8").tobytes()
    if tar_faults:
        faults += verify_file(store, index_file)
    elif store.read_if_present(shard.index_path) != index:
        faults.append(f"{shard.index_path} is missing or wrong.")
    return Report([*(f"{shard.path} {fault}" for fault in tar_faults), *faults], np.array(walk.keys, np.int64))


def verify_file(store: Store, listed: ListedFile) -> list[str]:
    """What is wrong with a file that only has to match its checksum."""
    size_fault = _size_fault(store, listed)
    if size_fault:
        return [size_fault]
    if listed.checksum and not has_checksum(store, listed):
        return [f"{listed.path} is damaged: its checksum differs from the manifest's."]
    return []


def check_manifest_alone(store: Store) -> list[str]:
    """The manifest's fault, if the files match the state's copy of it. Judged by it, sound shards would be blamed."""
    existing = read_existing_build(store)
    if existing is None or existing.is_announced:
        return []
    if broken_files(store, existing.manifest.files, existing.list_files(), witness=None):
        return []
    return [_MANIFEST_DIFFERS]


def check_listing(store: Store, manifest: Manifest) -> Iterator[str]:
    """What is wrong with the manifest itself, with the small files beside it, and with the folders' listings."""
    listed = {shard.path for shard in manifest.shards}
    for name, split in manifest.splits.items():
        samples = sum(shard.samples for shard in split.shards)
        if samples != split.samples:
            yield f"{MANIFEST} lists shards of {samples:,} samples for {name}, which should have {split.samples:,}."
        for path in sorted(store.list(name)):
            if path.endswith(".tar") and path not in listed:
                yield f"{path} is not in the manifest, but readers that list the folder would take it."
    if manifest.format_version == 1:
        return
    state = read_state(store)
    if state is None:
        yield f"{STATE} is missing or damaged."
    elif state.manifest != store.read(MANIFEST):
        yield _MANIFEST_DIFFERS
        return
    for path in broken_companions(store, manifest):
        yield f"{path} is missing or damaged."


def repeated_keys(shards: Sequence[Shard], keys: Sequence[Integers]) -> Iterator[str]:
    """A line for each shard that has a key that stands more than once in the build."""
    ordered = np.sort(np.concatenate([_NO_KEYS, *keys]))
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeats):
        return
    for shard, shard_keys in zip(shards, keys):
        count = int(np.isin(shard_keys, repeats).sum())
        if count:
            yield f"{shard.path} has {count:,} repeated keys."


def _size_fault(store: Store, listed: ListedFile) -> str | None:
    file = store.stat(listed.path)
    if file is None:
        return f"{listed.path} is missing."
    if file.size != listed.size:
        state = "cut short" if file.size < listed.size else "too long"
        return f"{listed.path} is {state}: its size is {file.size:,} bytes, not {listed.size:,}."
    return None


def _first_damaged_sample(store: Store, shard: Shard) -> str:
    """A sentence that names it, if the shard has a sound table."""
    data = store.read_if_present(shard.table_path)
    if data is None or checksum_of(data) != shard.table_checksum:
        return ""
    samples = parse_table(data)[["offset", "size", "episode", "frame", "checksum"]]
    for offset, size, episode, frame, checksum in samples.tolist():
        if hash63(store.read(shard.path, offset, offset + size)) != checksum:
            return f" The first damaged sample is episode {episode}, frame {frame}."
    return ""
