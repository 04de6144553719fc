"""How far a rank is through an epoch, so that the epoch can be saved and resumed."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from msgspec import Struct
from torch.utils.data import get_worker_info

from robobake.schemas.errors import RobobakeError

_MAX_WORKERS = 1024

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
    """A dataset's epoch, and where each pass through it begins and has got to."""

    def __init__(self) -> None:
        # Workers hold copies of this object, so what they must agree on is in shared memory.
        # It is one tensor, since each that is shared keeps a file open.
        shared = torch.zeros(2 + _MAX_WORKERS, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        self._epoch = shared[0]
        self._read_by_workers = shared[1]
        self._passes = shared[2:]  # by worker
        self._loaded: Position | None = None
        self._reached: Position | None = None  # by this process's latest pass

    @property
    def epoch(self) -> int:
        """The one that was last set or loaded, in any process."""
        return int(self._epoch)

    def set_epoch(self, epoch: int) -> None:
        """Move to another epoch, of which nobody has read anything yet."""
        if epoch != self.epoch:
            self._epoch.fill_(epoch)
            self._read_by_workers.zero_()

    def resume_from(self, position: Position) -> None:
        """Make each worker's next pass, and only that one, begin at `position`."""
        self._loaded = position
        self._reached = None
        self._epoch.fill_(position.epoch)
        self._passes.fill_(_FIRST_PASS)

    def begin_pass(self, worker: int, lanes: int) -> Position:
        """Where `worker` begins. The caller keeps the result up to date, by counting each sample into it."""
        self._read_by_workers.fill_(get_worker_info() is not None)
        if self._passes[worker] == _FIRST_PASS_OVER:
            self._passes[worker] = _LATER_PASS
        self._reached = self._start(lanes, is_later_pass=bool(self._passes[worker] == _LATER_PASS))
        return self._reached

    def end_pass(self, worker: int) -> None:
        """Note that `worker` came to the end of its lane, so that its next pass starts afresh."""
        self._passes[worker].clamp_(min=_FIRST_PASS_OVER)

    def start_of_loop(self, lanes: int) -> Position:
        """Where the running loop over a DataLoader began, as the main process can tell."""
        return self._start(lanes, is_later_pass=bool((self._passes == _LATER_PASS).any()))

    def reached(self) -> Position:
        """Where this process has got to by itself."""
        if self._read_by_workers and get_worker_info() is None:
            raise RobobakeError("Workers read ahead, so say how far training is: state_dict(loader, batches).")
        if self._reached and self._reached.epoch == self.epoch:
            return self._reached
        lanes = len(self._loaded.taken) if self._loaded else 1
        return self._start(lanes, is_later_pass=False)

    def _start(self, lanes: int, is_later_pass: bool) -> Position:
        """Where a pass through the current epoch begins."""
        loaded = self._loaded
        epoch = self.epoch
        if loaded is None or loaded.epoch != epoch or is_later_pass or not any(loaded.taken):
            return Position(epoch, taken=[0] * lanes)
        if len(loaded.taken) != lanes:
            raise RobobakeError(
                f"This state was saved with {len(loaded.taken)} workers. Resume with as many, not {lanes}."
            )
        return Position(epoch, list(loaded.taken), loaded.next_lane)
