"""Normalisation statistics, in LeRobot's form, for features that come without them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.dataset import Statistics

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
_VALUES_FOR_QUANTILES = 1 << 22  # for each feature; beyond it, a pseudo-random share of the frames stands for all


class Moments(Struct, frozen=True):
    count: int
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of squared differences from the mean
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    sample: NDArray[Any]

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.count * other.count / count
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + gap * other.count / count, squares, low, high, self.sample[:0])


def measure(values: NDArray[Any], index: NDArray[np.int64], total_frames: int) -> Moments:
    """One episode's share. As in LeRobot, all axes but the last count as samples."""
    exact = values.astype(np.float64).reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    share = _VALUES_FOR_QUANTILES / max(total_frames * math.prod(values.shape[1:]), 1)
    chosen = index.astype(np.uint64) * 0x9E3779B97F4A7C15 / 2.0**64 < share  # the golden ratio spreads them evenly
    with np.errstate(all="ignore"):
        mean = exact.mean(0)
        squares = ((exact - mean) ** 2).sum(0)
    return Moments(len(exact), mean, squares, exact.min(0), exact.max(0), values[chosen].reshape(-1, exact.shape[1]))


def summarise(episodes: Iterable[tuple[str, Moments]]) -> Statistics:
    by_feature: dict[str, list[Moments]] = defaultdict(list)
    for name, moments in episodes:
        by_feature[name].append(moments)
    return {name: _summary(by_feature[name]) for name in sorted(by_feature)}


def _summary(parts: Sequence[Moments]) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        whole = sum(parts[1:], parts[0])
        sample = np.concatenate([part.sample for part in parts]).astype(np.float64)
        quantiles = np.quantile(sample if len(sample) else whole.mean[None], list(QUANTILES.values()), axis=0)
        values = {"min": whole.low, "max": whole.high, "mean": whole.mean, "std": np.sqrt(whole.squares / whole.count)}
    return {key: it.tolist() for key, it in (values | dict(zip(QUANTILES, quantiles))).items()} | {
        "count": [whole.count]
    }


def of_pictures(pictures: Sequence[NDArray[Any]]) -> dict[str, Any]:
    """For each channel, in the shape (channels, 1, 1): colour from 0 to 1, and depth in millimetres."""
    pixels = np.concatenate([it.reshape(-1, *it.shape[2:] or [1])[:: 1 + it.size // 20_000] for it in pictures])
    scaled = pixels / 255 if pixels.dtype == np.uint8 else pixels
    summary = _summary([measure(scaled, np.zeros(len(scaled), np.int64), 0)])
    return {key: [[[value]] for value in values] for key, values in summary.items()} | {"count": [len(pictures)]}
