"""A build or a mixture as an iterable PyTorch dataset."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from robobake.loaders.ahead import read_ahead
from robobake.loaders.formats import Sample
from robobake.loaders.indexed import NumberedSamples
from robobake.loaders.order import Order, find_lane, lane_sizes
from robobake.loaders.progress import Position, Progress, worker_and_lanes
from robobake.loaders.ranks import Ranks
from robobake.loaders.split import OpenedSplit
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import digest
from robobake.storage import Location


class ShardDataset(OpenedSplit, IterableDataset[Sample]):
    """One split of a build or a mixture, shared out among ranks and DataLoader workers.

    Every rank gets `len(dataset)` samples in an epoch, and so the same number of batches. The `remainder`, fewer
    samples than there are ranks, is dropped; a different few in each epoch. Give the DataLoader's `batch_size`, and
    only an epoch's last batch is short; without it, each worker's last may be.

    Each pass is a new epoch, unless `set_epoch` chooses them.

    A mixture's main split is drawn by its shares, or by `weights`. Each dataset goes on from one epoch to the next.
    """

    def __init__(
        self,
        location: Location,
        split: str = "train",
        format: str = "raw",
        *,
        cameras: Sequence[str] | None = None,
        weights: Mapping[str, float] | None = None,
        normalize: str | None = None,
        decode: bool = True,
        batch_size: int = 1,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            location,
            split,
            format,
            cameras=cameras,
            weights=weights,
            normalize=normalize,
            decode=decode,
            storage_options=storage_options,
        )
        self._split = split
        self._batch_size = batch_size
        self._seed = seed if shuffle else None
        self._ranks = Ranks(rank, world_size)
        self._progress = Progress(self._ranks)
        if batch_size < 1:
            raise RobobakeError(f"`batch_size` must be at least 1, and is {batch_size}.")
        if world_size is not None:
            self._check_rank(rank or 0)

    def __len__(self) -> int:
        return self._contents.samples // self.world_size

    @property
    def rank(self) -> int:
        """As given, or else that of the process group or of `torchrun`."""
        return self._ranks.rank

    @property
    def world_size(self) -> int:
        """The number of ranks, found as `rank` is."""
        return self._ranks.world_size

    @property
    def remainder(self) -> int:
        """How many samples each epoch drops, so that all ranks have as many."""
        return self._contents.samples % self.world_size

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, as for a `DistributedSampler`. From now on, a pass no longer moves to the next epoch."""
        self._progress.set_epoch(epoch)

    def __iter__(self) -> Iterator[Sample]:
        # Not itself a generator: a pass must begin when the iterator is made, and not at its first sample.
        self._check_rank(self.rank)
        position = self._progress.begin_pass()
        worker, lanes = worker_and_lanes()
        # A DataLoader always asks worker 0 first, so that worker takes the lane whose turn it is.
        lane = (position.next_lane + worker) % lanes
        if get_worker_info() or position.taken[lane] == len(self):
            self._progress.count_pass(position)
        return self._read_lane(position, lane)

    def state_dict(self, loader: DataLoader[Any] | None = None, batches: int = 0) -> dict[str, Any]:
        """Where this epoch has got to. Every rank has the same state.

        Workers read ahead, so with them give the `loader` and the number of `batches` taken from it since its loop
        began. torchdata's `StatefulDataLoader` needs neither.
        """
        position = self._progress.reached() if loader is None else self._position_after(loader, batches)
        return position.to_state() | {"identity": self._identity(), "is_epoch_set": self._progress.is_epoch_set}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`. Call it before the DataLoader starts its workers."""
        if list(state["identity"]) != self._identity():
            raise RobobakeError("This state is from another build, split, seed, world size, batch size or weights.")
        # In the first release's states, only `set_epoch` can have led to a later epoch.
        is_epoch_set = state.get("is_epoch_set", state["epoch"] > 0)
        self._progress.resume_from(Position.from_state(state), is_epoch_set)

    def to_huggingface(self) -> Any:
        """The whole split as a sized `datasets.Dataset`, for TRL, which shuffles it and shares it out itself.

        It has the samples of an `IndexedDataset`, and reads them when they are asked for.
        """
        from robobake.loaders.huggingface import as_huggingface  # only those who call this need `datasets`

        return as_huggingface(NumberedSamples(self._reader, self._contents, self._decoders), self._seed)

    def _check_rank(self, rank: int) -> None:
        samples = self._contents.samples
        if not 0 <= rank < self.world_size <= samples:
            raise RobobakeError(f"Cannot share {samples} samples out to rank {rank} of {self.world_size}.")

    def _identity(self) -> list[Any]:
        """What a saved state must have in common with this dataset. Checkpoints hold it as this list."""
        identity: list[Any] = [self.manifest.fingerprint, self._split, self._seed, self.world_size, self._batch_size]
        if self._contents.is_weighted:
            identity.append(digest([(dataset.folder, dataset.stream.weight) for dataset in self._contents.datasets]))
        return identity

    def _position_after(self, loader: DataLoader[Any], batches: int) -> Position:
        is_in_order = getattr(loader, "in_order", True)  # older versions of torch have no other way
        if loader.num_workers > 1 and not is_in_order:
            raise RobobakeError(
                "With `in_order=False`, nobody knows which workers the batches came from, so a resumed epoch would "
                "repeat and lose samples. Leave it out of the DataLoader."
            )
        position = self._progress.start_of_loop(loader.num_workers, has_given_batches=batches > 0)
        sizes = lane_sizes(len(self), len(position.taken), self._batch_size)
        position.advance(batches, sizes, loader.batch_size or 1, loader.drop_last)
        return position

    def _read_lane(self, position: Position, number: int) -> Iterator[Sample]:
        taken = position.taken
        sizes = lane_sizes(len(self), len(taken), self._batch_size)
        lane = find_lane(self.rank, self.world_size, sizes, number)
        datasets = self._contents.datasets
        # Weighted streams go on where the last epoch stopped, so they lose no remainder.
        draws = self._contents.samples - (self.remainder if self._contents.is_weighted else 0)
        order = Order([dataset.stream for dataset in datasets], draws, self._seed)
        buffers = order.buffers(position.epoch, lane, skip=taken[number])

        # A look at the first batch is no epoch, or else a rank that took one would leave the others behind.
        first_after_a_look = taken[number] + self._batch_size
        with closing(read_ahead(self._reader, datasets, buffers)) as fetched:
            for buffer, samples in fetched:
                decoders = self._decoders.for_each([datasets[run.stream] for run in buffer.runs])
                decoder_by_sample = [decode for decode, run in zip(decoders, buffer.runs) for _ in run.numbers]
                for place in buffer.order:
                    if taken[number] == first_after_a_look:
                        self._progress.count_pass(position)
                    sample = decoder_by_sample[place](samples[place])
                    taken[number] += 1
                    yield sample
                samples.clear()  # before another buffer is fetched
        self._progress.end_pass(position)
