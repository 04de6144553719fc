"""Which samples each rank and worker reads in an epoch, and in what order: a pure function of the seed and epoch.

The shards are cut into runs of consecutive samples, and the runs are shuffled. Each rank takes an equal stretch of
that sequence and each of its workers a lane of it, so the number of shards does not matter. A worker reads a few runs
at a time and shuffles their samples together.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from robobake.schemas.manifest import Shard

_RUN_BYTES = 4 << 20
_RUNS_AT_ONCE = 8


class Buffer(Struct, frozen=True):
    runs: list[tuple[int, int, int]]  # shard, first sample, stop
    order: list[int]  # of the runs' samples, taken together


def lane_sizes(samples: int, lanes: int, batch_size: int) -> list[int]:
    """Deal whole batches in turn, as a DataLoader collects them, so that only the very last is short."""
    batches, rest = divmod(samples, batch_size)
    return [len(range(lane, batches, lanes)) * batch_size + rest * (lane == batches % lanes) for lane in range(lanes)]


def buffers(
    shards: Sequence[Shard], seed: tuple[int, int] | None, start: int, stop: int, skip: int
) -> Iterator[Buffer]:
    """The lane from `start` to `stop` of an epoch's sequence, less the `skip` samples that were already taken."""
    total, size = sum(shard.samples for shard in shards), sum(shard.size for shard in shards)
    length = max(1, min(_RUN_BYTES * total // size, total // 256, 256))
    firsts = [np.arange(0, shard.samples, length) for shard in shards]
    numbers = np.repeat(np.arange(len(shards)), [len(own) for own in firsts])
    first = np.concatenate(firsts)
    counts = np.minimum(length, np.array([shard.samples for shard in shards])[numbers] - first)
    if seed:
        order = np.random.default_rng(seed).permutation(len(first))
        numbers, first, counts = numbers[order], first[order], counts[order]
    ends = np.cumsum(counts)
    begins = ends - counts
    inside = np.flatnonzero((ends > start) & (begins < stop) & (start < stop))
    for at in range(0, len(inside), _RUNS_AT_ONCE):
        own = inside[at : at + _RUNS_AT_ONCE]
        low, high = (first[own] + np.clip(edge - begins[own], 0, counts[own]) for edge in (start, stop))
        if skip < (samples := int((high - low).sum())):
            mixed = np.random.default_rng([*seed, start, at]).permutation(samples) if seed else np.arange(samples)
            yield Buffer(list(zip(numbers[own].tolist(), low.tolist(), high.tolist())), mixed[skip:].tolist())
        skip = max(0, skip - samples)
