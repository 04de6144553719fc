"""A split's samples by index. A mixture's weights become repeats, or thinning, in the numbering.

Indices go dataset by dataset and shard by shard, so whoever wants the datasets mixed must shuffle them.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate

from msgspec import Struct

from robobake.loaders.contents import Contents
from robobake.loaders.shares import apportion
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Shard

_MAX_COVERING_EPOCHS = 1000  # a sampler holds every index in memory


class Place(Struct, frozen=True):
    """Where a sample is."""

    dataset: int  # its position in `Contents.datasets`
    shard: Shard  # with its path from the location, as `BuildReader` takes it
    number: int  # in the shard


class ShardRuns(Struct, frozen=True):
    """What a numbering takes of one shard. A sample that is repeated is in several runs."""

    dataset: int
    shard: Shard
    runs: list[range]


class _Turns(Struct, frozen=True):
    """The indices of one shard, which go round it as often as it takes."""

    dataset: int
    shard: int  # its number in the split
    count: int


class Numbering:
    """A pure function from an index to a `Place`. Like the manifest, it holds a few numbers for each shard.

    A dataset that is thinned or repeated is so in all its shards alike, and each shard is already shuffled.
    """

    def __init__(self, contents: Contents, draws: Sequence[int]) -> None:
        """`draws` says how many indices each dataset gets."""
        self._datasets = contents.datasets
        self._turns: list[_Turns] = []
        for number, (dataset, drawn) in enumerate(zip(contents.datasets, draws, strict=True)):
            self._turns += _turns_of_shards(number, dataset.stream.shards, drawn)
        self._first_indices = list(accumulate((turns.count for turns in self._turns), initial=0))

    @classmethod
    def of_epoch(cls, contents: Contents) -> "Numbering":
        """As many samples as the split has, dealt out by the weights."""
        weights = [dataset.stream.weight for dataset in contents.datasets]
        return cls(contents, apportion(contents.samples, weights))

    @classmethod
    def covering(cls, contents: Contents) -> "Numbering":
        """The shortest that keeps to the weights and leaves no sample out, for a trainer that never says its epoch."""
        streams = [dataset.stream for dataset in contents.datasets]
        samples_per_weight = [Fraction(stream.samples, stream.weight) for stream in streams]
        most = max(samples_per_weight)
        counts = [round(most * stream.weight) for stream in streams]
        if sum(counts) > _MAX_COVERING_EPOCHS * contents.samples:
            name = contents.datasets[samples_per_weight.index(most)].name
            raise RobobakeError(
                f"{name!r} has so small a weight that reading all of it takes over {_MAX_COVERING_EPOCHS} times the "
                "mixture's samples. Give it more weight, or none."
            )
        return cls(contents, counts)

    def __len__(self) -> int:
        return self._first_indices[-1]

    def __getitem__(self, index: int) -> Place:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no sample {index} among {len(self)}.")
        index %= len(self)
        position = bisect_right(self._first_indices, index) - 1
        turns = self._turns[position]
        shard = self._datasets[turns.dataset].shard(turns.shard)
        turn = index - self._first_indices[position]
        return Place(turns.dataset, shard, turn % shard.samples)

    def shard_runs(self) -> Iterator[ShardRuns]:
        """The same samples in the same order, as runs of consecutive ones for `BuildReader.samples`."""
        for turns in self._turns:
            shard = self._datasets[turns.dataset].shard(turns.shard)
            runs = [range(min(left, shard.samples)) for left in range(turns.count, 0, -shard.samples)]
            yield ShardRuns(turns.dataset, shard, runs)


def _turns_of_shards(dataset: int, shards: Sequence[Shard], drawn: int) -> Iterator[_Turns]:
    counts = apportion(drawn, [shard.samples for shard in shards])
    for number, count in enumerate(counts):
        if count:
            yield _Turns(dataset, number, count)
