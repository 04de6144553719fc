"""A build as a PyTorch dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from robobake.loaders.formats import FORMATS, Sample
from robobake.loaders.order import EpochSeed, buffers, lane_sizes
from robobake.loaders.progress import Position, Progress
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError, unknown
from robobake.storage import RemoteStore, Store, is_local, open_store

_HUGGINGFACE_LANES = 64  # `datasets` shares whole lanes out among its workers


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
        self._reader = BuildReader(_open_build(location, storage_options))
        self.manifest = self._reader.manifest()
        if split not in self.manifest.splits:
            raise RobobakeError(unknown("split", split, self.manifest.splits))
        if format not in FORMATS:
            raise RobobakeError(unknown("format", format, FORMATS))
        self._split = self.manifest.splits[split]
        self._format = FORMATS[format](self.manifest, cameras)

        self.world_size = _launched_world_size() if world_size is None else world_size
        if rank is None:
            rank = _launched_rank() if self.world_size > 1 else 0
        self.rank = rank
        if not 0 <= self.rank < self.world_size <= self._split.samples or batch_size < 1:
            raise RobobakeError(
                f"Cannot share {self._split.samples} samples out to rank {self.rank} of {self.world_size}, "
                f"in batches of {batch_size}."
            )
        self.remainder = self._split.samples % self.world_size

        self._batch_size = batch_size
        self._seed = seed if shuffle else None
        self._progress = Progress()
        # What a saved state must have in common with this dataset. Checkpoints hold it as this list.
        self._identity = [self.manifest.fingerprint, split, self._seed, self.world_size, batch_size]

    def __len__(self) -> int:
        return self._split.samples // self.world_size

    @property
    def stats(self) -> dict[str, dict[str, torch.Tensor]]:
        """Normalisation statistics, as LeRobot's processors take them."""
        return {feature: _as_tensors(statistics) for feature, statistics in self.manifest.stats.items()}

    def collate(self, samples: list[Sample]) -> Any:
        """The `collate_fn` for this dataset's format."""
        return self._format.collate(samples)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Call it before each epoch, as for a `DistributedSampler`."""
        self._progress.set_epoch(epoch)

    def __iter__(self) -> Iterator[Sample]:
        # Not itself a generator: a pass must begin when the iterator is made, and not at its first sample.
        worker_info = get_worker_info()
        worker = worker_info.id if worker_info else 0
        lanes = worker_info.num_workers if worker_info else 1
        position = self._progress.begin_pass(worker, lanes)
        # A DataLoader always asks worker 0 first, so that worker takes the lane whose turn it is.
        lane = (position.next_lane + worker) % lanes
        return self._read_lane(position, worker, lane)

    def _read_lane(self, position: Position, worker: int, lane: int) -> Iterator[Sample]:
        taken = position.taken
        sizes = lane_sizes(len(self), len(taken), self._batch_size)
        start = self.rank * len(self) + sum(sizes[:lane])
        for sample in self._read(position.epoch, start, start + sizes[lane], skip=taken[lane]):
            taken[lane] += 1
            yield sample
        self._progress.end_pass(worker)

    def _read(self, epoch: int, start: int, stop: int, skip: int = 0) -> Iterator[Sample]:
        """The decoded samples from `start` to `stop` of an epoch's sequence."""
        shards = self._split.shards
        seed = None if self._seed is None else EpochSeed(self._seed, epoch)
        for buffer in buffers(shards, seed, start, stop, skip):
            samples: list[Sample] = []
            for run in buffer.runs:
                samples += self._reader.samples(shards[run.shard], run.first, run.stop)
            for number in buffer.order:
                yield self._format(samples[number])

    def state_dict(self, loader: DataLoader[Any] | None = None, batches: int = 0) -> dict[str, Any]:
        """Where this epoch has got to. Every rank has the same state.

        Workers read ahead, so with them give the `loader` and the number of `batches` taken from it since its loop
        began. torchdata's `StatefulDataLoader` needs neither.
        """
        if loader is None:
            position = self._progress.reached()
        else:
            lanes = max(loader.num_workers, 1)
            sizes = lane_sizes(len(self), lanes, self._batch_size)
            position = self._progress.start_of_loop(lanes)
            position.advance(batches, sizes, loader.batch_size or 1, loader.drop_last)
        return position.to_state() | {"identity": self._identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`. Call it before the DataLoader starts its workers."""
        if list(state["identity"]) != self._identity:
            raise RobobakeError("This state is from another build, split, seed, world size or batch size.")
        self._progress.resume_from(Position.from_state(state))

    def to_huggingface(self) -> Any:
        """The whole split as a `datasets.IterableDataset`, for TRL, which shares it out among ranks itself."""
        import datasets

        samples = self._split.samples
        sizes = lane_sizes(samples, lanes=min(_HUGGINGFACE_LANES, samples), batch_size=1)
        edges = accumulate(sizes, initial=0)
        lanes = [range(start, stop) for start, stop in pairwise(edges)]
        return datasets.IterableDataset.from_generator(self._read_huggingface_lanes, gen_kwargs={"lanes": lanes})

    def _read_huggingface_lanes(self, lanes: Iterable[range]) -> Iterator[Sample]:
        for lane in lanes:
            yield from self._read(self._progress.epoch, lane.start, lane.stop)


def _open_build(location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None) -> Store:
    """A loader takes whatever fsspec does, such as a chained URL or a credentials object, and passes it on as it is."""
    if is_local(location):
        return open_store(location)
    return RemoteStore.at(os.fspath(location), storage_options or {})


def _as_tensors(statistics: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(np.array(value, np.float32)) for name, value in statistics.items()}


def _launched_rank() -> int:
    return torch.distributed.get_rank() if _has_process_group() else int(os.environ.get("RANK", 0))


def _launched_world_size() -> int:
    return torch.distributed.get_world_size() if _has_process_group() else int(os.environ.get("WORLD_SIZE", 1))


def _has_process_group() -> bool:
    """Before a script makes its group, only the variables that `torchrun` sets tell of the other ranks."""
    return torch.distributed.is_available() and torch.distributed.is_initialized()
