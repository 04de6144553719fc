"""Where each sample of a part goes. It follows from the seed and the counts alone."""

import functools

import numpy as np
from msgspec import Struct

from robobake.transforms.output.staged_parts import StagedPart
from robobake.transforms.source.rows.columns import Integers


class PartLayout(Struct, frozen=True):
    """Positions 0 to `samples`, cut evenly into shards, and each shard into blocks that surely fit in memory.

    Before the shuffle, a part's samples are in the order of their episodes and frames.
    """

    staged: StagedPart
    split: str
    number: int
    samples: int
    shards: int
    blocks_per_shard: int
    seed: int | None  # None keeps the recorded order

    def positions(self, first: int, stop: int) -> Integers:
        """Where the shuffle puts these samples."""
        if self.seed is None:
            return np.arange(first, stop)
        return permutation(self.seed, self.number, self.samples)[first:stop]

    def first_position(self, shard: int) -> int:
        """Of a shard, counted within the part."""
        return shard * self.samples // self.shards

    def blocks_of(self, positions: Integers) -> Integers:
        """The block that each position is in, counted through all the shards."""
        return ((positions + 1) * (self.shards * self.blocks_per_shard) - 1) // self.samples

    def shards_of(self, positions: Integers) -> Integers:
        """The shard that each position is in."""
        return self.blocks_of(positions) // self.blocks_per_shard


@functools.lru_cache(maxsize=2)
def permutation(seed: int, salt: int, size: int) -> Integers:
    """The same on every worker."""
    return np.random.default_rng([seed, salt, size]).permutation(size)
