"""One pass through a dataset's split, as runs of consecutive samples."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.manifest import Shard

_RUN_BYTES = 4 << 20  # enough to be worth a request
_MAX_RUN_SAMPLES = 256


class Runs(Struct, frozen=True):
    """Many runs as columns, since a pass can have millions."""

    shard: NDArray[np.int64]  # its number in the split
    first: NDArray[np.int64]
    count: NDArray[np.int64]

    @classmethod
    def cut(cls, shards: Sequence[Shard], longest: int) -> "Runs":
        """Runs of one length in stored order, but for the last of each shard, which may be shorter."""
        length = _run_length(shards, longest)
        firsts_by_shard = [np.arange(0, shard.samples, length) for shard in shards]
        runs_per_shard = [len(firsts) for firsts in firsts_by_shard]
        shard_numbers = np.repeat(np.arange(len(shards)), runs_per_shard)
        firsts = np.concatenate(firsts_by_shard)
        shard_samples = np.array([shard.samples for shard in shards])
        counts = np.minimum(length, shard_samples[shard_numbers] - firsts)
        return cls(shard_numbers, firsts, counts)

    def rows(self) -> Iterator[tuple[int, int, int]]:
        """Each run's shard, first sample and number of samples."""
        return zip(map(int, self.shard), map(int, self.first), map(int, self.count))

    def shuffled(self, seed: Sequence[int]) -> "Runs":
        """The same runs in another order."""
        return self._take(np.random.default_rng(seed).permutation(len(self.first)))

    def between(self, start: int, stop: int) -> "Runs":
        """Lay the runs end to end, and keep the samples from `start` to `stop`. The two outer runs may be trimmed."""
        ends = np.cumsum(self.count)
        begins = ends - self.count
        overlapping = np.flatnonzero((ends > start) & (begins < stop))
        kept = self._take(overlapping)
        cut_from_front = np.maximum(start - begins[overlapping], 0)
        cut_from_back = np.maximum(ends[overlapping] - stop, 0)
        return Runs(kept.shard, kept.first + cut_from_front, kept.count - cut_from_front - cut_from_back)

    def _take(self, numbers: NDArray[np.int64]) -> "Runs":
        return Runs(self.shard[numbers], self.first[numbers], self.count[numbers])


def _run_length(shards: Sequence[Shard], longest: int) -> int:
    total_samples = sum(shard.samples for shard in shards)
    total_bytes = sum(shard.size for shard in shards)
    samples_that_fit = _RUN_BYTES * total_samples // total_bytes
    return max(1, min(samples_that_fit, longest, _MAX_RUN_SAMPLES))
