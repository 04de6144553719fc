"""The staged file of one encoding task: its samples, already in the order of the output.

It is a file of `blocks`. The first lists the pictures that it holds, so that they can be reused if the part is laid out
again. The second lists those that it has only *borrowed*: their bytes stay in the earlier file that has them, until
the shard is assembled. Each of the others holds the task's samples for one stretch of a shard:

    the number of samples, as a little-endian int64;  a record for each;  then for each the bytes of its members

The last block is the checksum of all that is before it.
Tar headers are left for later, since they would triple a text sample.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from robobake.schemas.hashing import Checksum
from robobake.schemas.manifest import ListedFile
from robobake.schemas.sample import Member
from robobake.schemas.table import Records
from robobake.storage import LocalStore, Store, Write
from robobake.transforms.output.blocks import Block, dump_directory, place_blocks, read_directory
from robobake.transforms.output.folder import Folder
from robobake.transforms.output.integrity import has_checksum
from robobake.transforms.source.rows.columns import Integers

Bodies = tuple[Any, ...]  # the bytes of each of a sample's members

# A picture in some file, as `held_pictures` looks it up.
HELD_PICTURE = np.dtype(
    [(name, "<i8") for name in ("episode", "camera", "row", "key", "checksum", "file", "offset", "size")]
)

# A picture that a block of samples has borrowed. `file` is the lender's number; see `PictureHolder.lenders`.
BORROWED_PICTURE = np.dtype([(name, "<i8") for name in ("block", "file", "offset", "size")])
NOT_BORROWED = 0  # in the place of a lender's number

_PICTURES_BLOCK = -1
_BORROWED_BLOCK = -2
_CHECKSUM_BLOCK = -3
_CHECKSUM_BYTES = 16
_COUNT_BYTES = 8
_WRITE_BYTES = 2 << 20


class EncodedFile(Struct, frozen=True):
    """What assembling needs to know of a staged file."""

    path: str
    blocks: list[Block]  # of samples
    borrowed: Records  # in the order of the blocks


class LoadedSamples(Struct, frozen=True):
    """Samples from some blocks, in no order."""

    records: Records
    buffer: memoryview
    edges: Integers  # they cut the buffer into pieces
    pieces: Integers  # for each sample and member, the piece that holds its bytes


def sample_dtype(members: Sequence[Member]) -> np.dtype[np.void]:
    """A staged sample's record. A picture's `file` and `offset` are set only if it is borrowed."""
    pictures = sum(member.is_picture for member in members)
    return np.dtype(
        [
            ("position", "<i8"),  # in its part
            ("episode", "<i8"),
            ("frame", "<i8"),
            ("sizes", "<i8", (len(members),)),
            ("pictures", [(name, "<i8") for name in ("row", "key", "checksum", "file", "offset")], (pictures,)),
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
) -> EncodedFile:
    """Stage samples that are in the order of their positions. A borrowed picture's body is empty."""
    numbers, firsts, counts = np.unique(block_of, return_index=True, return_counts=True)
    staged_sizes = _staged_sizes(members, records)
    head_sizes = _COUNT_BYTES + counts * records.itemsize
    block_sizes = head_sizes + np.add.reduceat(staged_sizes.sum(axis=1), firsts)

    pictures = list_pictures(members, records["episode"], records["pictures"])
    pictures["size"] = records["sizes"][:, picture_columns(members)]
    is_held = pictures["file"] == NOT_BORROWED
    held = pictures[is_held]
    borrowed = _list_borrowed(pictures, block_of)[~is_held]
    directory = place_blocks(
        [_PICTURES_BLOCK, _BORROWED_BLOCK, *numbers.tolist(), _CHECKSUM_BLOCK],
        [held.nbytes, borrowed.nbytes, *block_sizes.tolist(), _CHECKSUM_BYTES],
    )
    _, borrowed_block, *blocks, _ = directory
    if held.size:
        ends = borrowed_block.end + np.cumsum(staged_sizes).reshape(staged_sizes.shape)
        ends += np.repeat(np.cumsum(head_sizes), counts)[:, None]
        held["offset"] = ends[:, picture_columns(members)][is_held] - held["size"]

    def fill(write: Write) -> None:
        checksum = Checksum()
        pending = [dump_directory(directory), held.tobytes(), borrowed.tobytes()]
        written = 0
        for block, (first, stop) in zip(blocks, pairwise([*firsts.tolist(), len(records)])):
            pending += [(stop - first).to_bytes(_COUNT_BYTES, "little"), records[first:stop].tobytes()]
            pending += chain.from_iterable(bodies[first:stop])
            if block.end - written >= _WRITE_BYTES or stop == len(records):
                data = b"".join(pending)
                checksum.update(data)
                write(data)
                pending = []
                written = block.end
        write(checksum.digest())

    folder.create_scratch(path, fill)
    return EncodedFile(path, blocks, borrowed)


def read_encoded_file(store: Store, path: str) -> EncodedFile | None:
    """None if there is no such file, or if it is damaged, as a power cut may leave it."""
    directory = read_directory(store, path)
    if not directory:
        return None
    _, borrowed_block, *blocks, last = directory
    try:
        if isinstance(store, LocalStore) and not _has_its_checksum(store, path, last):  # an upload is always whole
            return None
        return EncodedFile(path, blocks, _read_list(store, path, borrowed_block, BORROWED_PICTURE))
    except FileNotFoundError:  # a twin has finished the part meanwhile
        return None


def read_held_pictures(store: Store, path: str) -> Records:
    """The pictures in a staged file, or none if there is no such whole file."""
    directory = read_directory(store, path)
    return _read_list(store, path, directory[0], HELD_PICTURE) if directory else np.zeros(0, HELD_PICTURE)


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
    records = np.frombuffer(bytearray().join(heads), dtype)

    # The buffer's pieces are each block's head, and then its samples' members.
    head_sizes = np.array([len(head) for head in heads])
    counts = head_sizes // dtype.itemsize
    samples_before = np.cumsum(counts) - counts
    staged_sizes = _staged_sizes(members, records)
    sizes = np.insert(staged_sizes.ravel(), samples_before * len(members), _COUNT_BYTES + head_sizes)
    heads_before = np.repeat(np.arange(1, len(heads) + 1), counts)
    pieces = np.arange(staged_sizes.size).reshape(staged_sizes.shape) + heads_before[:, None]
    return LoadedSamples(records, buffer, np.append(0, np.cumsum(sizes)), pieces)


def _has_its_checksum(store: Store, path: str, last: Block) -> bool:
    return has_checksum(store, ListedFile(path, last.start, store.read(path, last.start, last.end).hex()))


def _staged_sizes(members: Sequence[Member], records: Records) -> Integers:
    """What each member takes in the staged file."""
    sizes: Integers = records["sizes"].copy()
    sizes[:, picture_columns(members)] *= records["pictures"]["file"] == NOT_BORROWED
    return sizes


def _list_borrowed(pictures: Records, block_of: Integers) -> Records:
    listed = np.zeros(pictures.shape, BORROWED_PICTURE)
    listed["block"] = block_of[:, None]
    for name in ("file", "offset", "size"):
        listed[name] = pictures[name]
    return listed


def _read_list(store: Store, path: str, block: Block, dtype: np.dtype[np.void]) -> Records:
    data = store.read(path, block.start, block.end) if block.end > block.start else b""
    return np.frombuffer(data, dtype).copy()
