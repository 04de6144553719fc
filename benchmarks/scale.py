"""Time per sample and memory as the input grows. A DATASET, which must have no cameras, replaces the generated text."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.conversions import repeated
from benchmarks.datasets import Shape, cached
from benchmarks.measure import Bench
from benchmarks.numbers import Numbers, cached_numbers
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
    numbers = cached_numbers(bench.cache, Numbers())
    comparisons = [
        _Comparison("Text, ten times the episodes", usual=text, large=repeated(text, bench.scratch / "tenfold", 10)),
        _Comparison(
            "v2.1 with 15 columns and no statistics, 10,000 episodes against 1,000",
            usual=cached_numbers(bench.cache, Numbers(1000, 10, columns=15, file_for_each_episode=True)),
            large=cached_numbers(bench.cache, Numbers(10_000, 10, columns=15, file_for_each_episode=True)),
        ),
        _Comparison("50,000 tasks against 7", usual=numbers, large=cached_numbers(bench.cache, Numbers(tasks=50_000))),
        _Comparison(
            "One row group against one for each episode",
            usual=numbers,
            large=cached_numbers(bench.cache, Numbers(one_row_group=True)),
        ),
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
