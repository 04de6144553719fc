"""The record of a build's pictures, through which a later build can copy them instead of decoding again."""

import contextlib
import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xxhash
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.errors import RobobakeError
from robobake.storage import Store
from robobake.transforms.output.folder import CATALOGUE

# `source` is a hash of all that decides a picture's bytes: the file, the frame, the settings and the libraries.
ENTRY = np.dtype([(name, "<i8") for name in ("episode", "source", "checksum", "offset", "size")])

PictureLocation = tuple[str, int, int, int]  # shard, checksum, offset, size


class ReusablePictures(Struct, frozen=True):
    """The entries for one episode in one shard of the earlier build."""

    shard: str
    entries: bytes


def hash63(data: bytes | memoryview, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(data, seed) >> 1


def catalogue_path(shard: str) -> str:
    return f"{CATALOGUE}/{shard}.npy"


def dump_entries(entries: NDArray[np.void]) -> bytes:
    np.save(buffer := io.BytesIO(), entries)
    return buffer.getvalue()


def read_entries(store: Store, shard: str) -> NDArray[np.void]:
    try:
        entries: NDArray[np.void] = np.load(io.BytesIO(store.read(catalogue_path(shard)))).astype(ENTRY)
    except (FileNotFoundError, ValueError, TypeError, EOFError):
        way_out = "Copy that hidden folder too, or build without --reuse-images."
        message = f"{store.show(catalogue_path(shard))} is missing or damaged. {way_out}"
        raise RobobakeError(message) from None
    return entries


def known_by_episode(old: Store, shard: str) -> list[tuple[int, ReusablePictures]]:
    entries = read_entries(old, shard)
    entries = entries[np.argsort(entries["episode"], kind="stable")]
    episodes, starts = np.unique(entries["episode"], return_index=True)
    return [
        (episode, ReusablePictures(shard, own.tobytes()))
        for episode, own in zip(episodes.tolist(), np.split(entries, starts[1:]))
    ]


def places(known: Iterable[ReusablePictures]) -> dict[int, PictureLocation]:
    return {
        source: (each.shard, checksum, offset, size)
        for each in known
        for _, source, checksum, offset, size in np.frombuffer(each.entries, ENTRY).tolist()
    }


def fetch(old: Store, known: Mapping[int, PictureLocation], sources: Sequence[int]) -> dict[int, memoryview]:
    """The pictures that the earlier build holds intact. A damaged one is simply not among them."""
    wanted = {source: known[source] for source in sources if source in known}
    found = {source: memoryview(bytearray(size)) for source, (_, _, _, size) in wanted.items()}
    with contextlib.suppress(FileNotFoundError):
        old.read_into([(shard, offset, found[source]) for source, (shard, _, offset, _) in wanted.items()])
    return {source: data for source, data in found.items() if hash63(data) == wanted[source][1]}
