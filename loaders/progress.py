"""Which epoch a rank is in and how far through it, so that it can be saved and resumed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from msgspec import Struct
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from robobake.loaders.epochs import COUNTER_ROWS, EpochCounter
from robobake.loaders.ranks import Ranks
from robobake.schemas.errors import RobobakeError

_MAX_WORKERS = 256
_MAX_RANKS_ON_A_MACHINE = 64  # ranks that are forked from one parent share its memory, so each has entries of its own

# What a rank shares with its workers: a row of facts, a row of passes, and the rows of an `EpochCounter`.
_FACTS = 0
_PASSES = 1
_COUNTER = slice(2, 2 + COUNTER_ROWS)

# The facts.
_EPOCH = 0  # the one that was last set, loaded, or begun by workers
_IS_SET = 1  # whether the user chooses the epochs
_READ_BY_WORKERS = 2

# How far each worker is since a state was loaded. The state applies to its first pass only.
_FIRST_PASS = 0
_FIRST_PASS_OVER = 1
_LATER_PASS = 2


class Position(Struct):
    """A point in an epoch. There is a lane for each worker, or a single one without workers."""

    epoch: int
    taken: list[int]  # samples, by lane
    next_lane: int = 0  # the one whose batch the DataLoader takes next

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Position":
        """The reverse of `to_state`."""
        return cls(state["epoch"], list(state["taken"]), state["next"])

    def to_state(self) -> dict[str, Any]:
        """A copy as plain data. Checkpoints hold these keys, so they cannot change."""
        return {"epoch": self.epoch, "taken": list(self.taken), "next": self.next_lane}

    def advance(self, batches: int, lane_sizes: Sequence[int], batch_size: int, drop_last: bool) -> None:
        """Follow a DataLoader, which takes a batch from each worker in turn and passes over those that are done."""
        lanes = len(self.taken)
        smallest_batch = batch_size if drop_last else 1
        lanes_passed_over = 0
        while batches and lanes_passed_over < lanes:
            lane = self.next_lane
            self.next_lane = (lane + 1) % lanes
            samples_left = lane_sizes[lane] - self.taken[lane]
            if samples_left >= smallest_batch:
                self.taken[lane] += min(samples_left, batch_size)
                batches -= 1
                lanes_passed_over = 0
            else:
                lanes_passed_over += 1
        if batches:
            raise RobobakeError("That is more batches than this epoch has. Count them from the start of the loop.")


class Progress:
    """A dataset's epoch, and where each pass through it begins and has got to.

    Each pass is a new epoch, until `set_epoch` is first called.
    """

    def __init__(self, ranks: Ranks) -> None:
        # Workers hold copies of this object, so what they must agree on is in shared memory.
        # It is one tensor, since each that is shared keeps a file open.
        self._tensor = torch.zeros(_MAX_RANKS_ON_A_MACHINE, _COUNTER.stop, _MAX_WORKERS, dtype=torch.int64)
        self._tensor.share_memory_()  # type: ignore[no-untyped-call]
        self._ranks = ranks
        self._loaded: Position | None = None
        self._loaded_in_worker = False  # as torchdata does it
        self._reached: Position | None = None  # by this process's latest pass
        self._counted_crew: int | None = None  # that of the latest pass that this process counted since any load

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tensor.share_memory_()  # type: ignore[no-untyped-call]  # a plain copy is not shared

    @property
    def epoch(self) -> int:
        """The one that was last set, loaded, or begun by workers."""
        return int(self._shared[_FACTS, _EPOCH])

    @property
    def is_epoch_set(self) -> bool:
        """Whether it stays until `set_epoch` changes it."""
        return bool(self._shared[_FACTS, _IS_SET])

    def set_epoch(self, epoch: int) -> None:
        """Move to an epoch, and stay there."""
        if epoch != self.epoch:
            self._shared[_FACTS, _READ_BY_WORKERS] = False
        self._announce(epoch, is_set=True)

    def resume_from(self, position: Position, is_epoch_set: bool) -> None:
        """Make each worker's next pass, and only that one, begin at `position`."""
        self._loaded = position
        self._loaded_in_worker = get_worker_info() is not None
        self._reached = None
        self._counted_crew = None
        self._announce(position.epoch, is_epoch_set or self.is_epoch_set)
        self._shared[_PASSES] = _FIRST_PASS
        self._counter.forget(*worker_and_lanes())

    def begin_pass(self) -> Position:
        """Where this worker begins. The caller keeps the result up to date, by counting each sample into it."""
        worker, lanes = worker_and_lanes()
        if lanes > _MAX_WORKERS:
            raise RobobakeError(f"A DataLoader may have up to {_MAX_WORKERS} workers, and this has {lanes}.")
        shared = self._shared
        shared[_FACTS, _READ_BY_WORKERS] = get_worker_info() is not None
        if shared[_PASSES, worker] == _FIRST_PASS_OVER:
            shared[_PASSES, worker] = _LATER_PASS
        epoch = self.epoch if self.is_epoch_set else self._upcoming_epoch(worker)
        if worker == 0 and get_worker_info() and not self.is_epoch_set:
            shared[_FACTS, _EPOCH] = epoch
        self._reached = self._start(epoch, lanes, is_later_pass=shared[_PASSES, worker] == _LATER_PASS)
        return self._reached

    def count_pass(self, position: Position) -> None:
        """Use up the epoch of a pass that has begun, so that the next pass gets another."""
        worker, _ = worker_and_lanes()
        crew = _crew()
        self._counter.begin(worker, crew, position.epoch, is_first_loop=crew != self._counted_crew)
        self._counted_crew = crew

    def end_pass(self, position: Position) -> None:
        """Note that this worker came to the end of its lane, so that its next pass starts afresh."""
        worker, _ = worker_and_lanes()
        self.count_pass(position)
        self._counter.finish(worker, position.epoch)
        passes = self._shared[_PASSES]
        passes[worker] = max(passes[worker], _FIRST_PASS_OVER)

    def start_of_loop(self, workers: int, has_given_batches: bool) -> Position:
        """Where the running loop over a DataLoader began, as the main process can tell, or else the next one will."""
        lanes = max(workers, 1)
        epoch = self.epoch
        if not self.is_epoch_set:
            if not workers and self._reached:
                epoch = self._reached.epoch
            if not has_given_batches and self._counter.is_finished(epoch, lanes):
                epoch += 1
        return self._start(epoch, lanes, is_later_pass=bool((self._shared[_PASSES] == _LATER_PASS).any()))

    def reached(self) -> Position:
        """Where this process has got to by itself."""
        if self._shared[_FACTS, _READ_BY_WORKERS] and get_worker_info() is None:
            raise RobobakeError("Workers read ahead, so say how far training is: state_dict(loader, batches).")
        if self._reached and (self._reached.epoch == self.epoch or not self.is_epoch_set):
            return self._reached
        lanes = len(self._loaded.taken) if self._loaded else 1
        return self._start(self.epoch, lanes, is_later_pass=False)

    @property
    def _shared(self) -> NDArray[np.int64]:
        shared: NDArray[np.int64] = self._tensor.numpy()[self._ranks.process % _MAX_RANKS_ON_A_MACHINE]
        return shared

    @property
    def _counter(self) -> EpochCounter:
        return EpochCounter(self._shared[_COUNTER])

    def _announce(self, epoch: int, is_set: bool) -> None:
        """A process that does not yet know its rank speaks for all that it may become."""
        facts = self._shared[_FACTS] if self._ranks.is_launched else self._tensor.numpy()[:, _FACTS]
        facts[..., _EPOCH] = epoch
        facts[..., _IS_SET] = is_set

    def _upcoming_epoch(self, worker: int) -> int:
        if self._loaded and self._loaded_in_worker and self._counted_crew is None:
            # The other workers may not yet have loaded their states, and forgotten their earlier loops.
            return self._loaded.epoch
        upcoming = self._counter.upcoming(worker, _crew())
        return max(upcoming, self._loaded.epoch) if self._loaded else upcoming

    def _start(self, epoch: int, lanes: int, is_later_pass: bool) -> Position:
        """Where a pass through an epoch begins."""
        loaded = self._loaded
        if loaded is None or loaded.epoch != epoch or is_later_pass or not any(loaded.taken):
            return Position(epoch, taken=[0] * lanes)
        if len(loaded.taken) != lanes:
            raise RobobakeError(
                f"This state was saved with {len(loaded.taken)} workers. Resume with as many, not {lanes}."
            )
        return Position(epoch, list(loaded.taken), loaded.next_lane)


def worker_and_lanes() -> tuple[int, int]:
    """This DataLoader worker's number, and how many there are. Without workers, the process is the only one."""
    worker_info = get_worker_info()
    return (worker_info.id, worker_info.num_workers) if worker_info else (0, 1)


def _crew() -> int:
    """A number that the workers which were started together have in common."""
    worker_info = get_worker_info()
    return hash((worker_info.seed - worker_info.id, worker_info.num_workers)) if worker_info else 0
