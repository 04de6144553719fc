"""A dataset's own statistics, as far as they can be right. What is missing or wrong is computed instead."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import MEASURES, Feature, Info, Statistics
from robobake.schemas.packing import Array
from robobake.transforms.source.meta.meta_files import Record

_TOLERANCE = 1e-4  # of a bound's size or its range; they are often rounded, or were computed in float32


class ValueRange(Struct, frozen=True):
    """Where the statistics say that a feature's values lie."""

    low: Array
    high: Array

    def rows_outside(self, values: Array) -> Array:
        """For each row, whether it has a finite value outside."""
        is_outside = ((values < self.low) | (values > self.high)) & np.isfinite(values)
        return np.asarray(is_outside.reshape(len(values), -1).any(axis=1))


class StatedStatistics(Struct, frozen=True):
    """`meta/stats.json`, without what is plainly wrong."""

    statistics: Statistics
    ranges: dict[str, ValueRange]  # of the chosen numeric features; only their rows can show whether these hold
    notes: list[str]


def check_statistics(document: Record, info: Info, chosen: Mapping[str, Feature]) -> StatedStatistics:
    """Keep the entries of features, if their measures are finite numbers in the feature's shape."""
    statistics = {}
    misshapen = []
    notes = []
    for name, entry in document.items():
        if name in info.features and isinstance(entry, dict):
            measures = {key: value for key, value in entry.items() if _as_array(value) is not None}
            if name not in chosen or _have_shape_of(chosen[name], measures):
                statistics[name] = measures
            else:
                misshapen.append(name)
                notes.append(f"meta/stats.json has statistics of another shape for {name}, so they are computed.")

    wanted = [
        name for name, feature in chosen.items() if feature.is_camera or (not feature.is_text and feature.row_bytes)
    ]
    lacking: dict[str, list[str]] = {}  # features, by what they lack
    for name in wanted if document else ():
        missing = [key for key in MEASURES if key not in statistics.get(name, {})]
        if missing and name not in misshapen:
            lacking.setdefault("statistics" if len(missing) == len(MEASURES) else ", ".join(missing), []).append(name)
    for keys, names in lacking.items():
        notes.append(f"meta/stats.json has no {keys} for {', '.join(names)}, so those are computed.")

    ranges = {}
    for name in wanted:
        measures = statistics.get(name, {})
        if not chosen[name].is_camera and "min" in measures and "max" in measures:
            ranges[name] = _widened(np.array(measures["min"], float), np.array(measures["max"], float))
    return StatedStatistics(statistics, ranges, notes)


def _as_array(value: Any) -> Array | None:
    try:
        array = np.array(value)
    except ValueError:  # lists of different lengths
        return None
    return array if array.dtype.kind in "biuf" and np.isfinite(array).all() else None


def _have_shape_of(feature: Feature, measures: Mapping[str, Any]) -> bool:
    """LeRobot measures along the last axis, older versions each value, and cameras by channel."""
    shapes: list[tuple[int, ...]] = [(3, 1, 1), (1, 1, 1)]
    if not feature.is_camera:
        shapes = [feature.shape, feature.shape[-1:] or (1,)]
    if not feature.is_camera and feature.shape == (1,):
        shapes.append(())
    return all(np.shape(measures[key]) in shapes for key in MEASURES if key in measures)


def _widened(low: Array, high: Array) -> ValueRange:
    margin = _TOLERANCE * np.maximum(abs(high - low), np.maximum(abs(low), abs(high)))
    return ValueRange(low - margin, high + margin)
