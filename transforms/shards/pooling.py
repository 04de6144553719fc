"""Statistics over several datasets, weighted by their shares and over real dimensions only."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct, structs

from robobake.schemas.dataset import QUANTILES, Statistics
from robobake.schemas.manifest import Manifest
from robobake.storage import Store
from robobake.transforms.render.statistics import Distribution, RunningDistribution
from robobake.transforms.shards.columns import read_distributions

_WHOLE_WEIGHT = 1e12  # a distribution counts values, so a share becomes a count


class Pool:
    """Takes one dataset after another, in memory that does not grow with their number."""

    def __init__(self) -> None:
        self._arrays: dict[str, RunningDistribution] = {}
        self._cameras: dict[str, list[tuple[float, dict[str, Any]]]] = {}

    def add(self, weighed: "WeighedDataset") -> None:
        """A dataset with a share of 0 must not be added."""
        for feature, distribution in weighed.arrays.items():
            self._arrays.setdefault(feature, RunningDistribution()).add(distribution)
        for camera, measures in weighed.cameras.items():
            self._cameras.setdefault(camera, []).append((weighed.share, measures))

    def statistics(self) -> Statistics:
        """In LeRobot's form."""
        arrays = {feature: running.total().in_lerobots_form() for feature, running in self._arrays.items()}
        return arrays | {camera: _pool_camera(weighed) for camera, weighed in self._cameras.items()}


class WeighedDataset(Struct, frozen=True):
    """One dataset's statistics, each value counting by the dataset's share."""

    share: float
    arrays: dict[str, Distribution]
    cameras: dict[str, dict[str, Any]]  # but for its empty slots

    @classmethod
    def of(cls, store: Store, manifest: Manifest, split: str, share: float) -> "WeighedDataset":
        """Read the statistics of the split's parts."""
        reshaping = manifest.settings.reshaping
        assert reshaping is not None
        files = [part.files.statistics for part in manifest.parts if part.split == split and part.files]
        totals = _merge(read_distributions(store, file) for file in files)
        arrays = {name: _weigh(total, share, reshaping.widths.get(name)) for name, total in totals.items()}
        return cls(share, arrays, {slot: manifest.stats[slot] for slot in reshaping.cameras})


def _merge(parts: Iterable[dict[str, Distribution]]) -> dict[str, Distribution]:
    running: dict[str, RunningDistribution] = {}
    for distributions in parts:
        for feature, distribution in distributions.items():
            running.setdefault(feature, RunningDistribution()).add(distribution)
    return {feature: merged.total() for feature, merged in running.items()}


def _weigh(distribution: Distribution, share: float, width: int | None) -> Distribution:
    per_value = np.full(len(distribution.mean), share * _WHOLE_WEIGHT / distribution.count)
    if width is not None:
        per_value[width:] = 0
    return structs.replace(
        distribution, finite=distribution.finite * per_value, squares=distribution.squares * per_value
    )


def _pool_camera(weighed: Sequence[tuple[float, dict[str, Any]]]) -> dict[str, Any]:
    """A camera's statistics come from a few pictures anyway, so its quantiles are simply averaged."""
    shares = [share for share, _ in weighed]

    def stacked(measure: str) -> Any:
        return np.stack(np.broadcast_arrays(*(np.array(measures[measure], float) for _, measures in weighed)))

    mean = np.average(stacked("mean"), axis=0, weights=shares)
    variance = np.average(np.square(stacked("std")) + np.square(stacked("mean") - mean), axis=0, weights=shares)
    pooled = {
        "min": stacked("min").min(axis=0),
        "max": stacked("max").max(axis=0),
        "mean": mean,
        "std": np.sqrt(variance),
    }
    pooled |= {name: np.average(stacked(name), axis=0, weights=shares) for name in QUANTILES}
    return {name: values.tolist() for name, values in pooled.items()}
