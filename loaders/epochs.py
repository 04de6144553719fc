"""Counting the loops over a dataset, in workers that share memory but cannot wait for each other. Needs no torch."""

import numpy as np
from numpy.typing import NDArray

COUNTER_ROWS = 4

# The rows, which have an entry for each worker. Without workers, the process itself is worker 0.
_CREW = 0  # which set of workers wrote the entry
_FIRST = 1  # the epoch of that crew's first loop
_NEXT = 2  # the epoch after the last that this worker began
_AFTER_FINISHED = 3  # the epoch after the last that it finished


class EpochCounter:
    """Gives all workers of a loop the same epoch, and the next loop the next, however late any of them starts.

    A crew is the workers that a DataLoader starts together. It runs one loop or, if it is persistent, many. Each
    worker writes only its own entries, so no lock is needed.
    """

    def __init__(self, shared: NDArray[np.int64]) -> None:
        self._shared = shared

    def upcoming(self, worker: int, crew: int) -> int:
        """The epoch of the loop that this worker is about to begin, which others of its crew may have begun."""
        # The rows are read in the reverse of the order in which `begin` writes them, so none is newer than it seems.
        next_epochs = self._shared[_NEXT].copy()
        is_of_crew = self._shared[_CREW] == crew
        known_to_others = np.where(is_of_crew, self._shared[_FIRST], next_epochs)
        return int(max(next_epochs[worker], known_to_others.max()))

    def begin(self, worker: int, crew: int, epoch: int, is_first_loop: bool) -> None:
        """Use up an epoch."""
        if is_first_loop:
            self._shared[_FIRST, worker] = epoch
        self._shared[_CREW, worker] = crew
        self._shared[_NEXT, worker] = epoch + 1

    def finish(self, worker: int, epoch: int) -> None:
        """Note that a worker has read all its samples of an epoch."""
        self._shared[_AFTER_FINISHED, worker] = epoch + 1

    def is_finished(self, epoch: int, workers: int) -> bool:
        """Whether each of these workers has."""
        return bool((self._shared[_AFTER_FINISHED, :workers] == epoch + 1).all())

    def forget(self, worker: int, workers: int) -> None:
        """Go back to the start. When each of the `workers` has done so, nothing is left of any earlier loop."""
        self._shared[:, worker::workers] = 0
