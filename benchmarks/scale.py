"""Time per sample and memory as the input grows. A DATASET, which must have no cameras, replaces the generated text."""

from functools import partial
from pathlib import Path

from benchmarks.breadth import folder_for
from benchmarks.datasets import Shape, repeated
from benchmarks.measure import Bench, megabytes, print_table


def run(bench: Bench, dataset: Path | None) -> None:
    text, small = dataset or folder_for(bench, Shape(360, 550, cameras=0)), (96, 96)
    pairs = {
        "Text, ten times the episodes": (text, repeated(text, bench.scratch / "tenfold", 10)),
        "Text, one episode of 100,000 frames": [
            folder_for(bench, Shape(*it, cameras=0)) for it in ((200, 500), (1, 100_000))
        ],
        "Video at 96 × 96, one episode of 100,000 frames": [
            folder_for(bench, Shape(*it, size=small)) for it in ((200, 500), (1, 100_000))
        ],
    }
    rows = []
    for name, folders in pairs.items():
        usual, large = bench.medians({it.name: partial(bench.build, it, "build") for it in folders}).values()
        memory = [megabytes(large.peak), f"{large.peak / usual.peak:.2f}"]
        rows.append([name, f"{1e6 / large.rate:.1f} µs", f"{usual.rate / large.rate:.2f}", *memory])
    print_table(["Input", "Time per sample", "Against the usual", "Peak memory", "Against the usual"], rows)
