"""Normalisation statistics in a form that merges, and in LeRobot's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.dataset import QUANTILES
from robobake.schemas.packing import Array

_STEPS = 1000  # a distribution keeps its quantiles at every thousandth
_LEVELS = np.linspace(0, 1, _STEPS + 1)
_MERGED_AT_ONCE = 32
_PIXEL_VALUES_PER_PICTURE = 20_000


class Distribution(Struct, frozen=True):
    """The values of one feature, for each of its dimensions. As in LeRobot, all axes but the last count as samples."""

    count: int  # of rows
    finite: Array  # how many of each dimension's values count; NaN and infinity do not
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
        is_all_finite = bool(np.isfinite(ordered[:, [0, -1]]).all())
        finite = np.zeros(dimensions, np.int64)
        mean = np.zeros(dimensions)
        squares = np.zeros(dimensions)
        keeps_all = is_all_finite and count <= len(_LEVELS)
        points = np.zeros((dimensions, count if keeps_all else len(_LEVELS)))
        for dimension, all_values in enumerate(ordered):
            counted = all_values if is_all_finite else all_values[np.isfinite(all_values)]
            if len(counted):
                finite[dimension] = len(counted)
                mean[dimension] = counted.mean(dtype=np.float64)
                squares[dimension] = np.square(np.subtract(counted, mean[dimension], dtype=np.float64)).sum()
                points[dimension] = counted if keeps_all else _quantiles(counted[None], _LEVELS)[0]
        return cls(count, finite, mean, squares, points)

    def in_lerobots_form(self) -> dict[str, Any]:
        """An entry of `meta/stats.json`."""
        values = {
            "min": self.points[:, 0],
            "max": self.points[:, -1],
            "mean": self.mean,
            "std": np.sqrt(self.squares / self.finite.clip(1)),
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
        count = sum(distribution.count for distribution in self._waiting)
        finite = np.stack([distribution.finite for distribution in self._waiting])
        means = np.stack([distribution.mean for distribution in self._waiting])
        mean = (finite * means).sum(axis=0) / finite.sum(axis=0).clip(1)
        within = np.sum([distribution.squares for distribution in self._waiting], axis=0)
        between = (finite * np.square(means - mean)).sum(axis=0)
        points = _merge_points(self._waiting)
        return Distribution(count, finite.sum(axis=0), mean, within + between, points, is_merged=True)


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
    shares = np.stack([distribution.finite / size for distribution, size in zip(distributions, sizes)], axis=1)
    merged = np.zeros((len(points), len(_LEVELS)))
    for dimension, values in enumerate(points):
        weights = np.repeat(shares[dimension], sizes)
        order = np.argsort(values, kind="stable")
        order = order[weights[order] > 0]
        if len(order):
            middles = np.cumsum(weights[order]) - weights[order] / 2
            merged[dimension] = np.interp(middles[0] + _LEVELS * (middles[-1] - middles[0]), middles, values[order])
            merged[dimension, -1] = values[order[-1]]
    return merged
