"""A mixture of many small datasets, against one dataset with the same frames. A DATASET replaces the small one."""

import json
from functools import partial
from pathlib import Path

from benchmarks.conversions import repeated
from benchmarks.datasets import Shape, cached
from benchmarks.measure import Bench
from benchmarks.tables import megabytes, print_table

_DATASETS = 300


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the two times, and their ratio."""
    small = dataset or cached(bench.cache, Shape(episodes=2, frames=75))
    mixture = bench.scratch / "mixture.json"
    entries = {f"lab-{number}": {"path": str(small.resolve())} for number in range(_DATASETS)}
    mixture.write_text(json.dumps({"datasets": entries}))
    whole = repeated(small, bench.scratch / "whole", _DATASETS)
    found = bench.medians(
        {
            "One dataset": partial(bench.build, whole, "build"),
            f"{_DATASETS} datasets": partial(bench.build, mixture, "build"),
        }
    )
    fastest = found["One dataset"].seconds
    rows = [
        [name, f"{timing.seconds:.1f} s", f"{timing.seconds / fastest:.2f}", megabytes(timing.peak)]
        for name, timing in found.items()
    ]
    print_table(["Input", "Time", "Against one dataset", "Peak memory"], rows)
