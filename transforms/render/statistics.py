"""Normalisation statistics in a form that merges, and in LeRobot's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.packing import Array

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}

_STEPS = 1000  # a distribution keeps its quantiles at every thousandth
_LEVELS = np.linspace(0, 1, _STEPS + 1)
_MERGED_AT_ONCE = 32
_PIXEL_VALUES_PER_PICTURE = 20_000


class Distribution(Struct, frozen=True):
    """The values of one feature, for each of its dimensions. As in LeRobot, all axes but the last count as samples."""

    count: int
    mean: Array
    squares: Array  # the sum of squared differences from the mean
    # Of shape (dimensions, points): all the values in order, if they are few, or else the quantiles at `_LEVELS`.
    points: Array
    is_merged: bool = False  # then its quantiles are approximate

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Distribution":
        """Measure an array with one entry for each frame."""
        dimensions = values.shape[-1] if values.ndim > 1 else 1
        ordered = values.reshape(-1, dimensions).T.copy()
        ordered.sort(axis=1)
        count = ordered.shape[1]
        with np.errstate(all="ignore"):
            mean = ordered.mean(axis=1, dtype=np.float64)
            squares = np.array([np.square(row - centre, dtype=np.float64).sum() for row, centre in zip(ordered, mean)])
            points = _quantiles(ordered, _LEVELS) if count > len(_LEVELS) else ordered.astype(np.float64)
        return cls(count, mean, squares, points)

    def in_lerobots_form(self) -> dict[str, Any]:
        """An entry of `meta/stats.json`."""
        with np.errstate(all="ignore"):
            values = {
                "min": self.points.min(axis=1),
                "max": self.points.max(axis=1),
                "mean": self.mean,
                "std": np.sqrt(self.squares / self.count),
            }
            values |= zip(QUANTILES, _quantiles(self.points, np.array(list(QUANTILES.values()))).T)
        return {name: value.tolist() for name, value in values.items()} | {"count": [self.count]}


class RunningDistribution:
    """Merges any number of distributions, in memory that does not grow with their number."""

    def __init__(self) -> None:
        self._waiting: list[Distribution] = []

    def add(self, distribution: Distribution) -> None:
        """The order matters only to rounding."""
        if len(self._waiting) == _MERGED_AT_ONCE:
            self._waiting = [self.total()]
        self._waiting.append(distribution)

    def total(self) -> Distribution:
        """Of all that were added, which must be at least one."""
        if len(self._waiting) == 1:
            return self._waiting[0]
        counts = np.array([distribution.count for distribution in self._waiting])
        means = np.stack([distribution.mean for distribution in self._waiting])
        with np.errstate(all="ignore"):
            mean = np.average(means, axis=0, weights=counts)
            within = sum(distribution.squares for distribution in self._waiting)
            between = (counts[:, None] * np.square(means - mean)).sum(axis=0)
            points = _merge_points(self._waiting)
        return Distribution(int(counts.sum()), mean, within + between, points, is_merged=True)


def of_pictures(pictures: Sequence[NDArray[Any]]) -> dict[str, Any]:
    """For each channel, in the shape (channels, 1, 1): colour from 0 to 1, and depth in millimetres."""
    thinned = []
    for picture in pictures:
        channels = picture.shape[2] if picture.ndim == 3 else 1
        thinned.append(picture.reshape(-1, channels)[:: 1 + picture.size // _PIXEL_VALUES_PER_PICTURE])
    pixels = np.concatenate(thinned)
    scaled = pixels / 255 if pixels.dtype == np.uint8 else pixels
    statistics = Distribution.of(scaled).in_lerobots_form()
    by_channel = {name: [[[value]] for value in values] for name, values in statistics.items()}
    return by_channel | {"count": [len(pictures)]}


def _quantiles(ordered: Array, levels: Array) -> Array:
    """As `np.quantile` gives them, from rows that are already in order."""
    ranks = np.round(levels * (ordered.shape[1] - 1), 6)
    below = ordered[:, np.floor(ranks).astype(int)].astype(np.float64)
    above = ordered[:, np.ceil(ranks).astype(int)].astype(np.float64)
    quantiles: Array = np.where(above == below, below, below + (above - below) * (ranks % 1))
    return quantiles


def _merge_points(distributions: Sequence[Distribution]) -> Array:
    """Each point stands for an equal share of its distribution's values."""
    points = np.concatenate([distribution.points for distribution in distributions], axis=1)
    sizes = [distribution.points.shape[1] for distribution in distributions]
    weights = np.repeat([distribution.count / size for distribution, size in zip(distributions, sizes)], sizes)
    merged = np.empty((len(points), len(_LEVELS)))
    for dimension, values in enumerate(points):
        order = np.argsort(values, kind="stable")
        middles = np.cumsum(weights[order]) - weights[order] / 2
        levels = (middles - middles[0]) / (middles[-1] - middles[0])
        merged[dimension] = np.interp(_LEVELS, levels, values[order])
    return merged
