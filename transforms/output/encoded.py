"""The staged file of one encoding task: its samples, already in the order of the output.

It is a file of `blocks`. The first lists its pictures, so that they can be reused if the part is laid out again.
Each of the others holds the task's samples for one stretch of a shard:

    the number of samples, as a little-endian int64;  a record for each;  then for each the bytes of its members

Tar headers are left for later, since they would triple a text sample.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from robobake.schemas.sample import Member
from robobake.schemas.table import Records
from robobake.storage import Store, Write
from robobake.transforms.output import tar
from robobake.transforms.output.blocks import Block, dump_directory, place_blocks, read_directory
from robobake.transforms.output.folder import Folder
from robobake.transforms.source.rows.columns import Integers

Bodies = tuple[Any, ...]  # the bytes of each of a sample's members

# A picture in some file, as `held_pictures` looks it up.
HELD_PICTURE = np.dtype(
    [(name, "<i8") for name in ("episode", "camera", "row", "key", "checksum", "file", "offset", "size")]
)

_PICTURES_BLOCK = -1
_COUNT_BYTES = 8
_WRITE_BYTES = 2 << 20


class LoadedSamples(Struct, frozen=True):
    """Samples from some blocks, in no order."""

    records: Records
    bodies: pa.Array  # byte strings, among which each sample's members are adjacent
    first_body: Integers  # of each sample


def sample_dtype(members: Sequence[Member]) -> np.dtype[np.void]:
    """A staged sample's record."""
    pictures = sum(member.is_picture for member in members)
    return np.dtype(
        [
            ("position", "<i8"),  # in its part
            ("episode", "<i8"),
            ("frame", "<i8"),
            ("sizes", "<i8", (len(members),)),
            ("pictures", [("row", "<i8"), ("key", "<i8"), ("checksum", "<i8")], (pictures,)),
        ]
    )


def picture_columns(members: Sequence[Member]) -> list[int]:
    """Which of the members are pictures."""
    return [number for number, member in enumerate(members) if member.is_picture]


def list_pictures(members: Sequence[Member], episodes: Integers, pictures: Records) -> Records:
    """Samples' pictures as `HELD_PICTURE`s, one row for each sample, with every field that `pictures` has."""
    features = [member.feature for member in members if member.is_picture]
    cameras = list(dict.fromkeys(features))
    held = np.zeros(pictures.shape, HELD_PICTURE)
    held["episode"] = episodes[:, None]
    held["camera"] = [cameras.index(feature) for feature in features]
    for name in pictures.dtype.names or ():
        held[name] = pictures[name]
    return held


def write_encoded(
    folder: Folder, path: str, members: Sequence[Member], records: Records, bodies: list[Bodies], block_of: Integers
) -> list[Block]:
    """Stage samples that are in the order of their positions. Returns the blocks of samples."""
    numbers, firsts, counts = np.unique(block_of, return_index=True, return_counts=True)
    sample_sizes = records["sizes"].sum(axis=1)
    head_sizes = _COUNT_BYTES + counts * records.itemsize
    block_sizes = head_sizes + np.add.reduceat(sample_sizes, firsts)
    pictures = list_pictures(members, records["episode"], records["pictures"])
    pictures_block, *blocks = place_blocks(
        [_PICTURES_BLOCK, *numbers.tolist()], [pictures.nbytes, *block_sizes.tolist()]
    )
    if pictures.size:
        ends = pictures_block.end + np.cumsum(records["sizes"]).reshape(len(records), -1)
        ends += np.repeat(np.cumsum(head_sizes), counts)[:, None]
        pictures["size"] = records["sizes"][:, picture_columns(members)]
        pictures["offset"] = ends[:, picture_columns(members)] - pictures["size"]

    def fill(write: Write) -> None:
        pending = [dump_directory([pictures_block, *blocks]), pictures.tobytes()]
        written = 0
        for block, (first, stop) in zip(blocks, pairwise([*firsts.tolist(), len(records)])):
            pending += [(stop - first).to_bytes(_COUNT_BYTES, "little"), records[first:stop].tobytes()]
            pending += chain.from_iterable(bodies[first:stop])
            if block.end - written >= _WRITE_BYTES or stop == len(records):
                write(b"".join(pending))
                pending = []
                written = block.end

    folder.create(path, fill)
    return blocks


def read_sample_blocks(store: Store, path: str) -> list[Block] | None:
    """The blocks of samples in a staged file, or None if there is no such whole file."""
    blocks = read_directory(store, path)
    return blocks and blocks[1:]


def read_held_pictures(store: Store, path: str) -> Records:
    """The pictures in a staged file, or none if there is no such whole file."""
    blocks = read_directory(store, path)
    if not blocks or blocks[0].start == blocks[0].end:
        return np.zeros(0, HELD_PICTURE)
    return np.frombuffer(store.read(path, blocks[0].start, blocks[0].end), HELD_PICTURE).copy()


def load_samples(store: Store, members: Sequence[Member], wanted: dict[str, list[Block]]) -> LoadedSamples:
    """Read the blocks, which in each file must be adjacent, with one request for each file."""
    lengths = [blocks[-1].end - blocks[0].start for blocks in wanted.values()]
    buffer = np.empty(sum(lengths), np.uint8).data
    spans = pairwise(np.cumsum([0, *lengths]).tolist())
    store.read_into(
        [(path, blocks[0].start, buffer[start:end]) for (path, blocks), (start, end) in zip(wanted.items(), spans)]
    )

    dtype = sample_dtype(members)
    heads = []
    offset = 0
    for block in chain.from_iterable(wanted.values()):
        count = int.from_bytes(buffer[offset : offset + _COUNT_BYTES], "little")
        heads.append(buffer[offset + _COUNT_BYTES : offset + _COUNT_BYTES + count * dtype.itemsize])
        offset += block.end - block.start
    records = np.frombuffer(b"".join(heads), dtype)

    # Seen as byte strings, the buffer is each block's head and then its samples' members.
    head_sizes = np.array([len(head) for head in heads])
    counts = head_sizes // dtype.itemsize
    samples_before = np.cumsum(counts) - counts
    sizes = np.insert(records["sizes"].ravel(), samples_before * len(members), _COUNT_BYTES + head_sizes)
    heads_before = np.repeat(np.arange(1, len(heads) + 1), counts)
    return LoadedSamples(records, tar.binaries(buffer, sizes), np.arange(len(records)) * len(members) + heads_before)
