"""Pictures that were encoded before, in a build or in staged work, and that can be copied instead of decoded."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from robobake.schemas.hashing import checksum_of, digest, hash63
from robobake.schemas.manifest import Shard
from robobake.schemas.sample import Member
from robobake.schemas.table import Records, parse_table
from robobake.storage import Store, Write
from robobake.transforms.output.blocks import Block, dump_directory, place_blocks, read_directory
from robobake.transforms.output.encoded import HELD_PICTURE, list_pictures, read_held_pictures
from robobake.transforms.output.folder import Folder
from robobake.transforms.output.version1 import Version1Keys, read_catalogue

Place = Literal["out", "old"]  # the output folder, or the build given to --reuse-images


class PictureHolder(Struct, frozen=True):
    """The files of one part, published or staged."""

    place: Place
    members: tuple[Member, ...]
    shards: list[Shard]
    encoded_files: list[str] = []
    version1: Version1Keys | None = None

    @property
    def paths(self) -> list[str]:
        """Of all the files that hold its pictures."""
        return [*(shard.path for shard in self.shards), *self.encoded_files]

    @property
    def lenders(self) -> dict[int, str]:
        """Those paths, each by a number that is the same in every run."""
        return {hash63(f"{self.place}/{path}".encode()) | 1: path for path in self.paths}  # never NOT_BORROWED


class PictureLocation(Struct, frozen=True, gc=False):
    """Where a picture's bytes should be. They are believed only if they have this checksum."""

    file: int  # its lender's number
    offset: int
    size: int
    checksum: int


class ReusablePictures(Struct):
    """What is held of one episode."""

    by_key: dict[int, PictureLocation] = {}
    known_keys: dict[tuple[int, int], int] = {}  # by camera and row, where the source files need not be read
    version1: list[Version1Keys] = []

    def add(self, holder: PictureHolder, pictures: Records, is_same_source: bool) -> None:
        """Take in one holder's pictures of the episode. Those that were added first are preferred."""
        for _, camera, row, key, checksum, file, offset, size in pictures.tolist():
            if key not in self.by_key:
                self.by_key[key] = PictureLocation(file, offset, size, checksum)
            if is_same_source:
                self.known_keys[camera, row] = key
        if holder.version1:
            self.version1.append(holder.version1)


class PictureList:
    """A holder's pictures by episode. Its shards mix the episodes, so the first task that needs it stages it."""

    def __init__(self, folder: Folder, store: Store, holder: PictureHolder) -> None:
        self._store = folder.store
        self._path = folder.in_run(f"pictures-{digest(holder)}")
        blocks = read_directory(folder.store, self._path)
        if blocks is None:
            blocks = _stage_list(folder, self._path, np.concatenate(list(_pictures_by_file(store, holder))))
        self._blocks = {block.number: block for block in blocks}

    def of_episode(self, episode: int) -> Records:
        """Empty if the holder has none."""
        block = self._blocks.get(episode)
        data = self._store.read(self._path, block.start, block.end) if block else b""
        return np.frombuffer(data, HELD_PICTURE)


def _pictures_by_file(store: Store, holder: PictureHolder) -> Iterator[Records]:
    yield np.zeros(0, HELD_PICTURE)
    for number, (lender, path) in enumerate(holder.lenders.items()):
        if number >= len(holder.shards):
            pictures = read_held_pictures(store, path)
        elif holder.version1:
            pictures = _from_catalogue(read_catalogue(store, path))
        else:
            pictures = _from_table(store, holder.shards[number], holder.members)
        pictures["file"] = lender
        # Known now, a lost file's pictures are decoded in order, and not one by one while their shards are assembled.
        file = store.stat(path)
        yield pictures[pictures["offset"] + pictures["size"] <= (file.size if file else 0)]


def _from_table(store: Store, shard: Shard, members: Sequence[Member]) -> Records:
    data = store.read_if_present(shard.table_path)
    if data is None or checksum_of(data) != shard.table_checksum:
        return np.zeros(0, HELD_PICTURE)
    table = parse_table(data)
    return list_pictures(members, table["episode"], table["pictures"]).ravel()


def _from_catalogue(entries: Records) -> Records:
    pictures = np.zeros(len(entries), HELD_PICTURE)
    for name in entries.dtype.names or ():
        pictures[name] = entries[name]
    return pictures


def _stage_list(folder: Folder, path: str, pictures: Records) -> list[Block]:
    pictures = pictures[np.argsort(pictures["episode"], kind="stable")]
    episodes, counts = np.unique(pictures["episode"], return_counts=True)
    blocks = place_blocks(episodes.tolist(), (counts * HELD_PICTURE.itemsize).tolist())

    def fill(write: Write) -> None:
        write(dump_directory(blocks))
        write(pictures.view(np.uint8))

    folder.create(path, fill)
    return blocks
