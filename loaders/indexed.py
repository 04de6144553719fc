"""A build or a mixture as a map-style PyTorch dataset."""

import operator
from collections.abc import Sequence
from functools import cached_property

from torch.utils.data import Dataset

from robobake.loaders.contents import Contents
from robobake.loaders.decoders import Decoders
from robobake.loaders.formats import Sample
from robobake.loaders.numbering import Numbering
from robobake.loaders.reader import BuildReader
from robobake.loaders.split import OpenedSplit


class NumberedSamples:
    """Decoded samples by index. No trainer reliably says its epoch, so the numbering leaves no sample out."""

    def __init__(self, reader: BuildReader, contents: Contents, decoders: Decoders) -> None:
        self._reader = reader
        self._datasets = contents.datasets
        self._decoders = decoders
        self._numbering = Numbering.covering(contents)

    def __len__(self) -> int:
        return len(self._numbering)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        """In the order given."""
        places = [self._numbering[operator.index(index)] for index in indices]
        decoders = self._decoders.for_each([self._datasets[place.dataset] for place in places])
        stored = self._reader.pick([(place.shard, place.number) for place in places])
        return [decode(sample) for decode, sample in zip(decoders, stored)]


class IndexedDataset(OpenedSplit, Dataset[Sample]):
    """One split of a build or a mixture, by index. Shuffling, ranks and resuming are left to the sampler.

    A mixture's weights become repeats: every sample of a drawn dataset has at least one index, and each dataset has
    its share of them all.
    """

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Sample:
        return self._samples.read([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """A DataLoader asks for a whole batch, which a remote store then serves all at once."""
        return self._samples.read(indices)

    @cached_property
    def _samples(self) -> NumberedSamples:
        return NumberedSamples(self._reader, self._contents, self._decoders)
