"""Which samples each rank and worker reads in an epoch, and in what order: a pure function of the seed and epoch.

Each dataset is an endless stream of passes. For a pass, its shards are cut into runs of consecutive samples, and the
runs are shuffled. An epoch is a number of draws, which the weights deal out to the streams. A single build is one
stream, with a pass for each epoch.

Each rank takes an equal stretch of the draws and each of its workers a lane of it, so the number of shards does not
matter. Lanes are read at the same time, so each has a portion of every pass, and all finish a pass together. A worker
reads a few runs at a time and shuffles their samples together.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, islice

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.loaders.runs import Runs
from robobake.loaders.shares import apportion, halvings, portion
from robobake.schemas.manifest import Shard

_RUNS_AT_ONCE = 8
_MIXED_RUNS_AT_ONCE = 32  # the most datasets that a batch can hold; it bounds memory however many there are
_MIN_BUFFERS = 32  # in an epoch, so that a small split still mixes well
_SEEDS_PER_DATASET = 1 << 64  # so that a dataset that is listed twice has two orders

Lane = Sequence[range]  # of an epoch's draws: those that are read at the same time, narrowing to a worker's own


class Stream(Struct, frozen=True):
    """A dataset's split, and how often it is drawn."""

    shards: Sequence[Shard]
    weight: int  # positive

    @property
    def samples(self) -> int:
        """In one pass."""
        return sum(shard.samples for shard in self.shards)


class Run(Struct, frozen=True):
    """Consecutive samples of a shard, which one ranged read fetches."""

    stream: int
    shard: int  # its number in the split
    first: int
    stop: int

    @property
    def numbers(self) -> range:
        """Of its samples in the shard."""
        return range(self.first, self.stop)


class Buffer(Struct, frozen=True):
    """The runs that a worker holds in memory at once."""

    runs: list[Run]
    order: list[int]  # of the runs' samples, taken together


class _DueRun(Struct, frozen=True):
    """A run, with the span of its lane that it stands for. A lane goes from 0 to 1."""

    run: Run
    begin: float
    end: float


class Order(Struct, frozen=True):
    """All that the order depends on. Without a seed, each dataset's samples come as they are stored."""

    streams: Sequence[Stream]
    epoch_draws: int  # how far each epoch moves the streams on
    seed: int | None

    def buffers(self, epoch: int, lane: Lane, skip: int = 0) -> Iterator[Buffer]:
        """A lane's samples, less the `skip` that were already taken."""
        runs = self._merged_runs(epoch, lane)
        for first_run in count(step=self._runs_at_once):
            held = list(islice(runs, self._runs_at_once))
            if not held:
                return
            samples = sum(due.run.stop - due.run.first for due in held)
            if skip >= samples:
                skip -= samples
                continue
            if self.seed is None:
                order = np.argsort(np.concatenate([_sample_times(due) for due in held]), kind="stable")
            else:
                order = np.arange(samples)
                np.random.default_rng([self.seed, epoch, lane[-1].start, first_run]).shuffle(order)
            yield Buffer([due.run for due in held], order[skip:].tolist())
            skip = 0

    @property
    def _runs_at_once(self) -> int:
        return _RUNS_AT_ONCE if len(self.streams) == 1 else _MIXED_RUNS_AT_ONCE

    def _merged_runs(self, epoch: int, lane: Lane) -> Iterator[_DueRun]:
        """Every stream's runs, each spread evenly over the lane."""
        weights = [stream.weight for stream in self.streams]
        drawn_before = epoch * self.epoch_draws
        starts = [apportion(drawn_before + draws.start, weights) for draws in lane]
        stops = [apportion(drawn_before + draws.stop, weights) for draws in lane]
        by_stream = []
        for number in range(len(self.streams)):
            stream_lane = [range(start[number], stop[number]) for start, stop in zip(starts, stops)]
            by_stream.append(self._stream_runs(number, stream_lane))

        # With a fixed point in each span, datasets of one size would always meet the same neighbours.
        chance = None if self.seed is None else np.random.default_rng([self.seed, epoch, lane[-1].start, 1])

        def turn(due: _DueRun) -> float:
            return due.begin + (due.end - due.begin) * (chance.random() if chance else 0.5)

        return heapq.merge(*by_stream, key=turn)

    def _stream_runs(self, number: int, lane: Lane) -> Iterator[_DueRun]:
        """A lane's runs of one stream. Here `lane` counts that stream's samples."""
        wanted = len(lane[-1])
        if not wanted:
            return
        samples = self.streams[number].samples
        whole = lane[0]
        given = 0
        for pass_start in range(whole.start - whole.start % samples, whole.stop, samples):
            piece = portion(range(max(pass_start, whole.start), min(pass_start + samples, whole.stop)), lane)
            if not piece:
                continue
            runs = self._pass(number, pass_start // samples).between(piece.start - pass_start, piece.stop - pass_start)
            for shard, first, length in runs:
                yield _DueRun(Run(number, shard, first, first + length), given / wanted, (given + length) / wanted)
                given += length

    def _pass(self, number: int, passes_before: int) -> Runs:
        longest = self.epoch_draws // (_MIN_BUFFERS * self._runs_at_once)
        seed = None if self.seed is None else [self.seed + number * _SEEDS_PER_DATASET, passes_before]
        return Runs(self.streams[number].shards, longest, seed)


def lane_sizes(samples: int, lanes: int, batch_size: int) -> list[int]:
    """Deal whole batches in turn, as a DataLoader collects them, so that only the very last is short."""
    whole_batches, short_batch = divmod(samples, batch_size)
    sizes = [len(range(lane, whole_batches, lanes)) * batch_size for lane in range(lanes)]
    next_lane = whole_batches % lanes
    sizes[next_lane] += short_batch
    return sizes


def find_lane(rank: int, world_size: int, sizes: Sequence[int], number: int) -> Lane:
    """One of a rank's lanes, which have these `sizes`."""
    per_rank = sum(sizes)
    rank_edges = range(0, (world_size + 1) * per_rank, per_rank)
    lane_edges = list(accumulate(sizes, initial=rank_edges[rank]))
    return halvings(rank_edges, rank) + halvings(lane_edges, number)[1:]


def _sample_times(due: _DueRun) -> NDArray[np.float64]:
    return np.linspace(due.begin, due.end, due.run.stop - due.run.first, endpoint=False)
