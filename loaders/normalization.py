"""Normalising a sample's numbers by its embodiment's statistics, and undoing that."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest
from robobake.schemas.mixture import MixtureManifest

_MEASURES_BY_MODE = {"mean_std": ("mean", "std"), "quantiles": ("q01", "q99")}


class Scaling(Struct, frozen=True):
    """For each dimension of a feature: raw = normalised * spread + centre."""

    centre: NDArray[np.float64]
    spread: NDArray[np.float64]  # 0 for padding, and for a dimension that is constant

    def normalize(self, values: NDArray[Any]) -> NDArray[Any]:
        """A frame's values or a window of them, in the same dtype."""
        normalized = np.zeros(values.shape, values.dtype)
        np.divide(values - self.centre, self.spread, out=normalized, where=self.spread > 0)
        return normalized

    def padded_from(self, width: int | None) -> "Scaling":
        """Another dataset of the same embodiment may have real values where this one has padding."""
        if width is None or self.centre.ndim == 0:
            return self
        is_real = np.arange(self.centre.shape[-1]) < width
        return Scaling(np.where(is_real, self.centre, 0), np.where(is_real, self.spread, 0))


class Normalizer:
    """Scales every feature of floating-point numbers. Pictures, integers and booleans stay as they are."""

    def __init__(self, manifest: Manifest | MixtureManifest, mode: str) -> None:
        if mode not in _MEASURES_BY_MODE:
            raise RobobakeError(unknown("way to normalize", str(mode), _MEASURES_BY_MODE))
        self._mode = mode
        self._manifest = manifest
        self._datasets = {} if isinstance(manifest, Manifest) else {mixed.name: mixed for mixed in manifest.datasets}
        self._suffixes = {  # by feature
            member.feature: member.suffix
            for member in manifest.members
            if member.kind == "array" and manifest.features[member.feature].dtype.startswith("float")
        }

    def scalings(self, dataset: str | None) -> dict[str, Scaling]:
        """By feature, for one of a mixture's datasets. A single build has the same for any name."""
        return {feature: self._scaling_of_dataset(feature, dataset) for feature in self._suffixes}

    def unnormalize_samples(self, samples: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of a sample or a batch, in the raw or the lerobot format."""
        names = _dataset_names(samples)
        restored = dict(samples)
        for feature, suffix in self._suffixes.items():
            for key in samples.keys() & {feature, suffix}:
                by_name = {name: self._scaling_of_dataset(feature, name) for name in set(names)}
                restored[key] = _restored(samples[key], [by_name[name] for name in names], key)
        return restored

    def unnormalize_values(self, values: Any, feature: str, embodiment: str | Sequence[str] | None) -> Any:
        """One feature's tensor or array. Several embodiments go along its first axis."""
        if feature not in self._suffixes:
            raise RobobakeError(unknown("normalised feature", feature, self._suffixes))
        embodiments = [embodiment] if embodiment is None or isinstance(embodiment, str) else embodiment
        by_embodiment = {name: self._scaling(feature, name) for name in set(embodiments)}
        return _restored(values, [by_embodiment[name] for name in embodiments], feature)

    def _scaling_of_dataset(self, feature: str, name: str | None) -> Scaling:
        if not self._datasets:
            return self._scaling(feature, None)
        if name is None:
            raise RobobakeError("These samples do not say which dataset they are from. Keep `dataset` or `json`.")
        if name not in self._datasets:
            raise RobobakeError(unknown("dataset", name, self._datasets))
        dataset = self._datasets[name]
        return self._scaling(feature, dataset.embodiment).padded_from(dataset.widths.get(feature))

    def _scaling(self, feature: str, embodiment: str | None) -> Scaling:
        measures = self._statistics(embodiment).get(feature, {})
        lacking = [name for name in ("min", "max", *_MEASURES_BY_MODE[self._mode]) if name not in measures]
        if lacking:
            whose = f" of {embodiment}" if embodiment else ""
            raise RobobakeError(
                f"The statistics{whose} have no {', '.join(lacking)} for {feature}. Build again to compute them."
            )
        return _scaling_from(measures, self._mode, self._manifest.features[feature])

    def _statistics(self, embodiment: str | None) -> Statistics:
        if isinstance(self._manifest, Manifest):
            return self._manifest.stats
        by_embodiment = self._manifest.embodiment_stats
        if embodiment is None:
            raise RobobakeError(f"Say whose values these are, with `embodiment`: one of {', '.join(by_embodiment)}.")
        if embodiment not in by_embodiment:
            raise RobobakeError(unknown("embodiment", embodiment, by_embodiment))
        return by_embodiment[embodiment]


def _scaling_from(measures: Mapping[str, Any], mode: str, feature: Feature) -> Scaling:
    def measure(name: str) -> NDArray[np.float64]:
        values = np.array(measures[name], np.float64)
        # The lerobot format gives a single number no axis of its own.
        return values.reshape(()) if feature.shape in ((), (1,)) else np.broadcast_to(values, feature.shape)

    if mode == "mean_std":
        centre = measure("mean")
        spread = measure("std")
    else:
        centre = (measure("q99") + measure("q01")) / 2
        spread = (measure("q99") - measure("q01")) / 2
    low = measure("min")
    high = measure("max")
    # A gripper that seldom closes has equal quantiles, and its range stands in. Rounding can give a constant a spread.
    has_spread = (spread > 0) & (high > low)
    return Scaling(np.where(has_spread, centre, (high + low) / 2), np.where(has_spread, spread, (high - low) / 2))


def _dataset_names(samples: Mapping[str, Any]) -> list[str | None]:
    """One for a sample, and one for each sample of a batch."""
    fields = samples.get("json", samples)
    names = [entry.get("dataset") for entry in fields] if isinstance(fields, list) else fields.get("dataset")
    return names if isinstance(names, list) else [names]


def _restored(values: Any, scalings: Sequence[Scaling], name: str) -> Any:
    """With one scaling for all the values, or one for each entry of their first axis."""
    tensor = torch.as_tensor(values)
    shape = scalings[0].centre.shape
    leading_axes = tensor.ndim - len(shape)
    if leading_axes < 0 or tuple(tensor.shape[leading_axes:]) != shape:
        raise RobobakeError(f"The values of {name} must end in the shape {shape}, and have {tuple(tensor.shape)}.")
    if len(scalings) > 1:
        if not leading_axes or len(tensor) != len(scalings):
            raise RobobakeError(f"{name} has the shape {tuple(tensor.shape)}, which is no batch of {len(scalings)}.")
        shape = (len(scalings), *[1] * (leading_axes - 1), *shape)

    dtype = torch.promote_types(tensor.dtype, torch.float32)  # a joint angle needs more digits than bfloat16 has
    spread = torch.tensor(np.stack([scaling.spread for scaling in scalings]), dtype=dtype, device=tensor.device)
    centre = torch.tensor(np.stack([scaling.centre for scaling in scalings]), dtype=dtype, device=tensor.device)
    restored = tensor * spread.view(shape) + centre.view(shape)
    return restored if isinstance(values, torch.Tensor) else restored.numpy()
