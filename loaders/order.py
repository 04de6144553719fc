"""Which samples each rank and worker reads in an epoch, and in what order: a pure function of the seed and epoch.

The shards are cut into runs of consecutive samples, and the runs are shuffled. Each rank takes an equal stretch of
that sequence and each of its workers a lane of it, so the number of shards does not matter. A worker reads a few runs
at a time and shuffles their samples together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.manifest import Shard

# A run is long enough to be worth a request, and short enough that a small split still mixes well.
_RUN_BYTES = 4 << 20
_MAX_RUN_SAMPLES = 256
_MIN_RUNS = 256
_RUNS_AT_ONCE = 8


class EpochSeed(NamedTuple):
    """All that an epoch's order depends on, besides the shards."""

    seed: int
    epoch: int


class Run(Struct, frozen=True):
    """Consecutive samples of a shard, which one ranged read fetches."""

    shard: int  # its number in the split
    first: int
    stop: int


class Buffer(Struct, frozen=True):
    """The runs that a worker holds in memory at once."""

    runs: list[Run]
    order: list[int]  # of the runs' samples, taken together


class _Runs(Struct, frozen=True):
    """Many runs as columns, since an epoch can have millions."""

    shard: NDArray[np.int64]
    first: NDArray[np.int64]
    count: NDArray[np.int64]

    def take(self, numbers: NDArray[np.int64]) -> "_Runs":
        return _Runs(self.shard[numbers], self.first[numbers], self.count[numbers])


def lane_sizes(samples: int, lanes: int, batch_size: int) -> list[int]:
    """Deal whole batches in turn, as a DataLoader collects them, so that only the very last is short."""
    whole_batches, short_batch = divmod(samples, batch_size)
    sizes = [len(range(lane, whole_batches, lanes)) * batch_size for lane in range(lanes)]
    next_lane = whole_batches % lanes
    sizes[next_lane] += short_batch
    return sizes


def buffers(shards: Sequence[Shard], seed: EpochSeed | None, start: int, stop: int, skip: int) -> Iterator[Buffer]:
    """The lane from `start` to `stop` of an epoch's sequence, less the `skip` samples that were already taken.

    Without a seed, the samples come in the order in which they are stored.
    """
    if start >= stop:
        return
    runs = _cut_into_runs(shards)
    if seed:
        runs = runs.take(np.random.default_rng(seed).permutation(len(runs.first)))
    lane = _between(runs, start, stop)

    for first_run in range(0, len(lane.first), _RUNS_AT_ONCE):
        held = slice(first_run, first_run + _RUNS_AT_ONCE)
        samples = int(lane.count[held].sum())
        if skip >= samples:
            skip -= samples
            continue
        order = np.arange(samples)
        if seed:
            np.random.default_rng([*seed, start, first_run]).shuffle(order)
        columns = zip(lane.shard[held].tolist(), lane.first[held].tolist(), lane.count[held].tolist())
        yield Buffer([Run(shard, first, first + count) for shard, first, count in columns], order[skip:].tolist())
        skip = 0


def _cut_into_runs(shards: Sequence[Shard]) -> _Runs:
    """Runs of one length in stored order, but for the last of each shard, which may be shorter."""
    length = _run_length(shards)
    firsts_by_shard = [np.arange(0, shard.samples, length) for shard in shards]
    runs_per_shard = [len(firsts) for firsts in firsts_by_shard]
    shard_numbers = np.repeat(np.arange(len(shards)), runs_per_shard)
    firsts = np.concatenate(firsts_by_shard)
    shard_samples = np.array([shard.samples for shard in shards])
    counts = np.minimum(length, shard_samples[shard_numbers] - firsts)
    return _Runs(shard_numbers, firsts, counts)


def _run_length(shards: Sequence[Shard]) -> int:
    total_samples = sum(shard.samples for shard in shards)
    total_bytes = sum(shard.size for shard in shards)
    samples_that_fit = _RUN_BYTES * total_samples // total_bytes
    return max(1, min(samples_that_fit, total_samples // _MIN_RUNS, _MAX_RUN_SAMPLES))


def _between(runs: _Runs, start: int, stop: int) -> _Runs:
    """Lay the runs end to end, and keep the samples from `start` to `stop`. The two outer runs may be trimmed."""
    ends = np.cumsum(runs.count)
    begins = ends - runs.count
    overlapping = np.flatnonzero((ends > start) & (begins < stop))
    kept = runs.take(overlapping)
    cut_from_front = np.maximum(start - begins[overlapping], 0)
    cut_from_back = np.maximum(ends[overlapping] - stop, 0)
    return _Runs(kept.shard, kept.first + cut_from_front, kept.count - cut_from_front - cut_from_back)
