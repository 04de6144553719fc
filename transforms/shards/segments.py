"""What travels through Beam from encoding to assembling: where in the staged files each shard's content is."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from msgspec import Struct

from robobake.transforms.output.blocks import Block
from robobake.transforms.output.encoded import EncodedFile
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.work import EncodeTask
from robobake.transforms.source.rows.columns import Integers


class GatheredPictures(Struct, frozen=True):
    """Borrowed pictures of one lender that have been copied to a staged file."""

    file: int  # the lender's number
    offsets: Integers  # in the lender, ascending
    staged_offsets: Integers


class ShardSegment(Struct, frozen=True):
    """What one staged file holds for one shard: blocks of samples, or else pictures that those have borrowed."""

    part: PartLayout
    shard: int  # in the part
    path: str
    holders: str | None  # as in `PartWork`
    blocks: list[Block] = []
    loaded_sizes: list[int] = []  # of each block, with its borrowed pictures
    gathered: GatheredPictures | None = None


def segments_of(task: EncodeTask, file: EncodedFile) -> Iterator[ShardSegment]:
    """One for each shard that is still to be written."""
    borrowed_bytes = np.bincount(file.borrowed["block"], file.borrowed["size"], file.blocks[-1].number + 1).tolist()
    for shard, of_shard in groupby(file.blocks, key=lambda block: block.number // task.part.blocks_per_shard):
        if shard not in task.written_shards:
            blocks = list(of_shard)
            sizes = [block.end - block.start + int(borrowed_bytes[block.number]) for block in blocks]
            yield ShardSegment(task.part, shard, file.path, task.holders, blocks, sizes)
