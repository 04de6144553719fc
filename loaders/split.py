"""What the datasets of every style have in common: one split, opened, and what is done with its samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from robobake.loaders.contents import contents_of
from robobake.loaders.decoders import Decoders
from robobake.loaders.formats import Sample
from robobake.loaders.normalization import Normalizer
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Manifest
from robobake.storage import Location


class OpenedSplit:
    """One split of a build or a mixture, in one format."""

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
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._reader = BuildReader.at(location, storage_options)
        self.manifest = self._reader.any_manifest()
        self._contents = contents_of(self.manifest, split, weights)
        self._normalizer = None if normalize is None else Normalizer(self.manifest, normalize)
        self._decoders = Decoders(self._reader, format, cameras, self._normalizer, decode)
        build = self.manifest if isinstance(self.manifest, Manifest) else None
        self._collate = self._decoders.get(self._contents.datasets[0], build).collate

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


def _as_tensors(statistics: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(np.array(value, np.float32)) for name, value in statistics.items()}
