"""Time per sample and memory as the input grows. A DATASET, which must have no cameras, replaces the generated text."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.conversions import repeated
from benchmarks.datasets import Shape, cached
from benchmarks.measure import Bench
from benchmarks.tables import megabytes, print_table

_SMALL_PICTURE = (96, 96)
_MICROSECONDS = 1e6  # in a second


class _Comparison(NamedTuple):
    """An input that is large in one way, and a usual one to set it against."""

    name: str
    usual: Path
    large: Path


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a row for each way of growing."""
    text = dataset or cached(bench.cache, Shape(episodes=360, frames=550, cameras=0))
    comparisons = [
        _Comparison("Text, ten times the episodes", usual=text, large=repeated(text, bench.scratch / "tenfold", 10)),
        _Comparison(
            "Text, one episode of 100,000 frames",
            usual=cached(bench.cache, Shape(episodes=200, frames=500, cameras=0)),
            large=cached(bench.cache, Shape(episodes=1, frames=100_000, cameras=0)),
        ),
        _Comparison(
            "Video at 96 × 96, one episode of 100,000 frames",
            usual=cached(bench.cache, Shape(episodes=200, frames=500, size=_SMALL_PICTURE)),
            large=cached(bench.cache, Shape(episodes=1, frames=100_000, size=_SMALL_PICTURE)),
        ),
    ]
    rows = [_measure(bench, comparison) for comparison in comparisons]
    print_table(["Input", "Time per sample", "Against the usual", "Peak memory", "Against the usual"], rows)


def _measure(bench: Bench, comparison: _Comparison) -> list[str]:
    folders = (comparison.usual, comparison.large)
    contenders = {folder.name: partial(bench.build, folder, "build") for folder in folders}
    usual, large = bench.medians(contenders).values()
    return [
        comparison.name,
        f"{_MICROSECONDS / large.rate:.1f} µs",
        f"{usual.rate / large.rate:.2f}",
        megabytes(large.peak),
        f"{large.peak / usual.peak:.2f}",
    ]
