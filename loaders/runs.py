"""One pass through a dataset's split, as runs of consecutive samples."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from robobake.schemas.manifest import Shard

_RUN_BYTES = 4 << 20  # enough to be worth a request
_MAX_RUN_SAMPLES = 256
_RUNS_AT_A_TIME = 4096  # a pass can have millions, so only these few are ever spelt out


class Runs:
    """Runs of one length, but for the last of each shard, which may be shorter. Without a seed, in stored order."""

    def __init__(self, shards: Sequence[Shard], longest: int, seed: Sequence[int] | None) -> None:
        self._length = _run_length(shards, longest)
        self._shard_samples = np.array([shard.samples for shard in shards])
        runs_per_shard = -(-self._shard_samples // self._length)
        self._first_runs = np.cumsum(runs_per_shard) - runs_per_shard
        runs = int(runs_per_shard.sum())
        # Saved states rely on this very shuffle, which needs a number for each run: a millionth of its bytes.
        self._order = np.arange(runs, dtype=np.min_scalar_type(runs))
        if seed is not None:
            np.random.default_rng(seed).shuffle(self._order)

    def between(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Lay the runs end to end, and keep the samples from `start` to `stop`. The two outer runs may be trimmed.

        Gives each run's shard, first sample and number of samples.
        """
        passed = 0
        for position in range(0, len(self._order), _RUNS_AT_A_TIME):
            shards, firsts, counts = self._spelt_out(self._order[position : position + _RUNS_AT_A_TIME])
            ends = passed + np.cumsum(counts)
            begins = ends - counts
            firsts += np.maximum(start - begins, 0)
            counts = np.minimum(ends, stop) - np.maximum(begins, start)
            for run in np.flatnonzero(counts > 0):
                yield int(shards[run]), int(firsts[run]), int(counts[run])
            passed = int(ends[-1])
            if passed >= stop:
                return

    def _spelt_out(self, runs: NDArray[np.integer]) -> tuple[NDArray[np.int64], ...]:
        shards = np.searchsorted(self._first_runs, runs, side="right") - 1
        firsts = (runs - self._first_runs[shards]) * self._length
        counts = np.minimum(self._length, self._shard_samples[shards] - firsts)
        return shards, firsts, counts


def _run_length(shards: Sequence[Shard], longest: int) -> int:
    total_samples = sum(shard.samples for shard in shards)
    total_bytes = sum(shard.size for shard in shards)
    samples_that_fit = _RUN_BYTES * total_samples // total_bytes
    return max(1, min(samples_that_fit, longest, _MAX_RUN_SAMPLES))
