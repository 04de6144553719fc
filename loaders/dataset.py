"""A build as a PyTorch dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from robobake.loaders.formats import FORMATS, Sample
from robobake.loaders.order import buffers, lane_sizes
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError, unknown

_MAX_WORKERS = 1024
_HUGGINGFACE_LANES = 64
# How far each worker is since a state was loaded. The state applies to its first pass only.
_FIRST_PASS, _FIRST_PASS_OVER, _LATER_PASS = range(3)


class ShardDataset(IterableDataset[Sample]):
    """One split of a build, shared out among ranks and DataLoader workers.

    Every rank gets `len(dataset)` samples in an epoch, and so the same number of batches. The `remainder`, fewer
    samples than there are ranks, is dropped; a different few in each epoch. Give the DataLoader's `batch_size`, and
    only an epoch's last batch is short; without it, each worker's last may be.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        split: str = "train",
        format: str = "raw",
        *,
        cameras: Sequence[str] | None = None,
        batch_size: int = 1,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._reader = BuildReader(location, storage_options)
        self.manifest = self._reader.manifest()
        for what, name, choices in (("split", split, self.manifest.splits), ("format", format, FORMATS)):
            if name not in choices:
                raise RobobakeError(unknown(what, name, choices))
        self._split, self._format = self.manifest.splits[split], FORMATS[format](self.manifest, cameras)
        found_rank, found_size = _rank_and_world_size()
        self.world_size = found_size if world_size is None else world_size
        self.rank = rank if rank is not None else found_rank if self.world_size > 1 else 0
        if not 0 <= self.rank < self.world_size <= self._split.samples or batch_size < 1:
            raise RobobakeError(
                f"Cannot share {self._split.samples} samples out to rank {self.rank} of {self.world_size}, "
                f"in batches of {batch_size}."
            )
        self.remainder = self._split.samples % self.world_size
        self._batch_size, self._seed = batch_size, seed if shuffle else None
        self._identity = [self.manifest.fingerprint, split, self._seed, self.world_size, batch_size]
        # Workers hold copies of this object, so what they must agree on is in shared memory.
        shared = torch.zeros(2 + _MAX_WORKERS, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        self._epoch, self._in_workers, self._passes = shared[0], shared[1], shared[2:]
        self._resume: dict[str, Any] | None = None
        self._reached: dict[str, Any] | None = None

    def __len__(self) -> int:
        return self._split.samples // self.world_size

    @property
    def stats(self) -> dict[str, dict[str, torch.Tensor]]:
        """Normalisation statistics, as LeRobot's processors take them."""
        return {
            feature: {name: torch.from_numpy(np.array(value, np.float32)) for name, value in own.items()}
            for feature, own in self.manifest.stats.items()
        }

    def collate(self, samples: list[Sample]) -> Any:
        """The `collate_fn` for this dataset's format."""
        return self._format.collate(samples)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Call it before each epoch, as for a `DistributedSampler`."""
        if epoch != int(self._epoch):
            self._epoch.fill_(epoch)
            self._in_workers.zero_()

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        number, lanes = (worker.id, worker.num_workers) if worker else (0, 1)
        self._in_workers.fill_(worker is not None)
        if self._passes[number] == _FIRST_PASS_OVER:
            self._passes[number] = _LATER_PASS
        position = self._reached = self._start(lanes, restarted=bool(self._passes[number] == _LATER_PASS))
        return self._iterate(position, number, (position["next"] + number) % lanes)

    def _iterate(self, position: dict[str, Any], worker: int, lane: int) -> Iterator[Sample]:
        taken = position["taken"]
        sizes = lane_sizes(len(self), len(taken), self._batch_size)
        start = self.rank * len(self) + sum(sizes[:lane])
        for sample in self._read(position["epoch"], start, start + sizes[lane], taken[lane]):
            taken[lane] += 1
            yield sample
        self._passes[worker].clamp_(min=_FIRST_PASS_OVER)

    def _read(self, epoch: int, start: int, stop: int, skip: int = 0) -> Iterator[Sample]:
        shards = self._split.shards
        for buffer in buffers(shards, None if self._seed is None else (self._seed, epoch), start, stop, skip):
            samples = [
                it for shard, first, end in buffer.runs for it in self._reader.samples(shards[shard], first, end)
            ]
            yield from (self._format(samples[number]) for number in buffer.order)

    def _start(self, lanes: int, restarted: bool) -> dict[str, Any]:
        """Where a pass through the current epoch begins."""
        resume, epoch = self._resume, int(self._epoch)
        if resume is None or resume["epoch"] != epoch or restarted or not any(resume["taken"]):
            return {"epoch": epoch, "taken": [0] * lanes, "next": 0}
        if len(resume["taken"]) != lanes:
            raise RobobakeError(
                f"This state was saved with {len(resume['taken'])} workers. Resume with as many, not {lanes}."
            )
        return {"epoch": epoch, "taken": list(resume["taken"]), "next": resume["next"]}

    def state_dict(self, loader: DataLoader[Any] | None = None, batches: int = 0) -> dict[str, Any]:
        """Where this epoch has got to. Every rank has the same state.

        Workers read ahead, so with them give the `loader` and the number of `batches` taken from it since its loop
        began. torchdata's `StatefulDataLoader` needs neither.
        """
        if loader is not None:
            position = self._start(max(loader.num_workers, 1), restarted=bool((self._passes == _LATER_PASS).any()))
            self._advance(position, loader, batches)
        elif self._in_workers and get_worker_info() is None:
            raise RobobakeError("Workers read ahead, so say how far training is: state_dict(loader, batches).")
        elif self._reached and self._reached["epoch"] == int(self._epoch):
            position = self._reached
        else:
            position = self._start(len(self._resume["taken"]) if self._resume else 1, restarted=False)
        return {**position, "taken": list(position["taken"]), "identity": self._identity}

    def _advance(self, position: dict[str, Any], loader: DataLoader[Any], batches: int) -> None:
        """Follow a DataLoader, which takes a batch from each worker in turn and passes over those that are done."""
        taken, batch_size = position["taken"], loader.batch_size or 1
        sizes, passed = lane_sizes(len(self), len(taken), self._batch_size), 0
        while batches and passed < len(taken):
            lane, position["next"] = position["next"], (position["next"] + 1) % len(taken)
            left = sizes[lane] - taken[lane]
            if left >= (batch_size if loader.drop_last else 1):
                taken[lane], batches, passed = taken[lane] + min(left, batch_size), batches - 1, 0
            else:
                passed += 1
        if batches:
            raise RobobakeError("That is more batches than this epoch has. Count them from the start of the loop.")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`. Call it before the DataLoader starts its workers."""
        if list(state["identity"]) != self._identity:
            raise RobobakeError("This state is from another build, split, seed, world size or batch size.")
        self._resume, self._reached = dict(state), None
        self._epoch.fill_(state["epoch"])
        self._passes.fill_(_FIRST_PASS)

    def to_huggingface(self) -> Any:
        """The whole split as a `datasets.IterableDataset`, for TRL, which shares it out among ranks itself."""
        import datasets

        edges = np.cumsum(
            [0, *lane_sizes(self._split.samples, min(_HUGGINGFACE_LANES, self._split.samples), 1)]
        ).tolist()
        return datasets.IterableDataset.from_generator(self._read_lanes, gen_kwargs={"lanes": list(pairwise(edges))})

    def _read_lanes(self, lanes: Iterable[tuple[int, int]]) -> Iterator[Sample]:
        for start, stop in lanes:
            yield from self._read(int(self._epoch), start, stop)


def _rank_and_world_size() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
