"""Checking shards against their manifest."""

from collections.abc import Iterator, Sequence

import numpy as np

from robobake.schemas.manifest import Checksum, Manifest, Shard
from robobake.schemas.shard import BLOCK, END, parse_header
from robobake.storage import Store
from robobake.transforms.output.catalogue import hash63
from robobake.transforms.output.tar import member_bytes
from robobake.transforms.source.columns import Integers

_BYTES_AT_ONCE = 16 << 20


def verify_shard(store: Store, shard: Shard, suffixes: list[str]) -> tuple[list[str], Integers]:
    """What is wrong with a shard, and the hashes of its keys."""
    nothing = np.zeros(0, np.int64)
    if (file := store.stat(shard.path)) is None:
        return [f"{shard.path} is missing."], nothing
    if file.size != shard.size:
        state = "cut short" if file.size < shard.size else "too long"
        return [f"{shard.path} is {state}: its size is {file.size:,} bytes, not {shard.size:,}."], nothing
    checksum, starts, keys, fault = Checksum(), [], [], None
    endings = [f".{suffix}".encode() for suffix in suffixes]
    position, members, key = 0, 0, b""
    for first in range(0, shard.size, _BYTES_AT_ONCE):
        checksum.update(data := store.read(shard.path, first, min(first + _BYTES_AT_ONCE, shard.size)))
        while not fault and position < min(first + len(data), shard.size - len(END)):
            try:
                name, size = parse_header(data[position - first : position - first + BLOCK])
            except ValueError:
                name, size = b"", 0
            if not (place := members % len(endings)):
                key = name.partition(b".")[0]
                starts.append(position)
                keys.append(hash63(key))
            if name != key + endings[place]:
                fault = f"has no {suffixes[place]} member at byte {position:,}, where one should be."
            position, members = position + member_bytes(size), members + 1
    faults = [fault] if fault else []
    if checksum.hexdigest() != shard.checksum:
        faults.insert(0, "is damaged: its checksum differs from the manifest's.")
    if not fault and members != shard.samples * len(endings):
        faults.append(f"has a count of {members / len(endings):g} samples, not {shard.samples}.")
    lines = [f"{shard.path} {text}" for text in faults]
    if not faults and store.read_if_present(shard.index_path) != np.array([*starts, position], "<u8").tobytes():
        lines.append(f"{shard.index_path} is missing or wrong.")
    return lines, np.array(keys, np.int64)


def check_listing(store: Store, manifest: Manifest) -> Iterator[str]:
    listed = {shard.path for shard in manifest.shards}
    for name, split in manifest.splits.items():
        if (samples := sum(shard.samples for shard in split.shards)) != split.samples:
            yield f"manifest.json lists shards of {samples:,} samples for {name}, which should have {split.samples:,}."
        strays = sorted(path for path in store.list(name) if path.endswith(".tar") and path not in listed)
        yield from (
            f"{path} is not in the manifest, but readers that list the folder would take it." for path in strays
        )


def repeated_keys(shards: Sequence[Shard], keys: Sequence[Integers]) -> Iterator[str]:
    ordered = np.sort(np.concatenate([np.zeros(0, np.int64), *keys]))
    if len(repeats := ordered[1:][ordered[1:] == ordered[:-1]]):
        for shard, own in zip(shards, keys):
            if count := int(np.isin(own, repeats).sum()):
                yield f"{shard.path} has {count:,} repeated keys."
