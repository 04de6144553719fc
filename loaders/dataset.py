"""A build or a mixture as a PyTorch dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from robobake.loaders.contents import contents_of
from robobake.loaders.decoders import Decoders
from robobake.loaders.formats import Format, Sample
from robobake.loaders.normalization import Normalizer
from robobake.loaders.order import Lane, Order, find_lane, lane_sizes
from robobake.loaders.progress import Position, Progress
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import Manifest

_HUGGINGFACE_LANES = 64  # `datasets` shares whole lanes out among its workers


class ShardDataset(IterableDataset[Sample]):
    """One split of a build or a mixture, shared out among ranks and DataLoader workers.

    Every rank gets `len(dataset)` samples in an epoch, and so the same number of batches. The `remainder`, fewer
    samples than there are ranks, is dropped; a different few in each epoch. Give the DataLoader's `batch_size`, and
    only an epoch's last batch is short; without it, each worker's last may be.

    A mixture's main split is drawn by its shares, or by `weights`. Each dataset goes on from one epoch to the next.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        split: str = "train",
        format: str = "raw",
        *,
        cameras: Sequence[str] | None = None,
        weights: Mapping[str, float] | None = None,
        normalize: str | None = None,
        batch_size: int = 1,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._reader = BuildReader.at(location, storage_options)
        self.manifest = self._reader.any_manifest()
        self._contents = contents_of(self.manifest, split, weights)
        self._normalizer = None if normalize is None else Normalizer(self.manifest, normalize)
        self._decoders = Decoders(self._reader, format, cameras, self._normalizer)
        build = self.manifest if isinstance(self.manifest, Manifest) else None
        self._collate = self._decoders.get(self._contents.datasets[0], build).collate

        self.world_size = _launched_world_size() if world_size is None else world_size
        if rank is None:
            rank = _launched_rank() if self.world_size > 1 else 0
        self.rank = rank
        if not 0 <= self.rank < self.world_size <= self._contents.samples or batch_size < 1:
            raise RobobakeError(
                f"Cannot share {self._contents.samples} samples out to rank {self.rank} of {self.world_size}, "
                f"in batches of {batch_size}."
            )
        self.remainder = self._contents.samples % self.world_size

        self._batch_size = batch_size
        self._seed = seed if shuffle else None
        self._progress = Progress()
        # What a saved state must have in common with this dataset. Checkpoints hold it as this list.
        self._identity = [self.manifest.fingerprint, split, self._seed, self.world_size, batch_size]
        if self._contents.is_weighted:
            drawn = [(dataset.folder, dataset.stream.weight) for dataset in self._contents.datasets]
            self._identity.append(digest(drawn))

    def __len__(self) -> int:
        return self._contents.samples // self.world_size

    @property
    def stats(self) -> dict[str, dict[str, torch.Tensor]]:
        """Normalisation statistics, as LeRobot's processors take them. A mixture's are pooled by its shares."""
        return {feature: _as_tensors(statistics) for feature, statistics in self.manifest.stats.items()}

    def collate(self, samples: list[Sample]) -> Any:
        """The `collate_fn` for this dataset's format."""
        return self._collate(samples)

    def unnormalize(self, values: Any, embodiment: str | Sequence[str] | None = None, feature: str = "action") -> Any:
        """Undo `normalize` for a sample, a batch, or one `feature`'s values, such as a policy's predicted actions.

        Bare values of a mixture need their `embodiment`: one for all, or one for each entry of a batch.
        """
        if self._normalizer is None:
            raise RobobakeError("This dataset gives raw values. Open it with the `normalize` that training used.")
        if not isinstance(values, Mapping):
            return self._normalizer.unnormalize_values(values, feature, embodiment)
        if embodiment is not None:
            raise RobobakeError("A sample or a batch names its own embodiment. Leave it out, or give one feature.")
        return self._normalizer.unnormalize_samples(values)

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

    def _read_lane(self, position: Position, worker: int, number: int) -> Iterator[Sample]:
        taken = position.taken
        sizes = lane_sizes(len(self), len(taken), self._batch_size)
        lane = find_lane(self.rank, self.world_size, sizes, number)
        # Weighted streams go on where the last epoch stopped, so they lose no remainder.
        draws = self._contents.samples - (self.remainder if self._contents.is_weighted else 0)
        for sample in self._read(draws, position.epoch, lane, skip=taken[number]):
            taken[number] += 1
            yield sample
        self._progress.end_pass(worker)

    def _read(self, epoch_draws: int, epoch: int, lane: Lane, skip: int = 0) -> Iterator[Sample]:
        """The decoded samples of one lane of an epoch."""
        datasets = self._contents.datasets
        order = Order([dataset.stream for dataset in datasets], epoch_draws, self._seed)
        for buffer in order.buffers(epoch, lane, skip):
            samples: list[Sample] = []
            decoders: list[Format] = []  # one for each sample
            for run in buffer.runs:
                dataset = datasets[run.stream]
                decoders += [self._decoders.get(dataset)] * (run.stop - run.first)
                samples += self._reader.samples(dataset.shard(run.shard), run.first, run.stop)
            for number in buffer.order:
                yield decoders[number](samples[number])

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
            raise RobobakeError("This state is from another build, split, seed, world size, batch size or weights.")
        self._progress.resume_from(Position.from_state(state))

    def to_huggingface(self) -> Any:
        """The whole split as a `datasets.IterableDataset`, for TRL, which shares it out among ranks itself."""
        import datasets

        samples = self._contents.samples
        sizes = lane_sizes(samples, lanes=min(_HUGGINGFACE_LANES, samples), batch_size=1)
        edges = accumulate(sizes, initial=0)
        lanes = [range(start, stop) for start, stop in pairwise(edges)]
        return datasets.IterableDataset.from_generator(self._read_huggingface_lanes, gen_kwargs={"lanes": lanes})

    def _read_huggingface_lanes(self, lanes: Iterable[range]) -> Iterator[Sample]:
        for lane in lanes:  # a worker reads them one after another, so each takes up the streams where the last ended
            yield from self._read(self._contents.samples, self._progress.epoch, [lane])


def _as_tensors(statistics: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(np.array(value, np.float32)) for name, value in statistics.items()}


def _launched_rank() -> int:
    return torch.distributed.get_rank() if _has_process_group() else int(os.environ.get("RANK", 0))


def _launched_world_size() -> int:
    return torch.distributed.get_world_size() if _has_process_group() else int(os.environ.get("WORLD_SIZE", 1))


def _has_process_group() -> bool:
    """Before a script makes its group, only the variables that `torchrun` sets tell of the other ranks."""
    return torch.distributed.is_available() and torch.distributed.is_initialized()
