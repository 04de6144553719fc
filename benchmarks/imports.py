"""What reading labels adds to a build. It has no pictures and no recipe, so that nothing hides the cost."""

import csv
from functools import partial
from pathlib import Path

from benchmarks.measure import Bench, Timing, timed
from benchmarks.numbers import SPANS, Numbers, cached_numbers
from benchmarks.tables import megabytes, print_table

_SHAPE = Numbers(episodes=10_000, frames=100, subtasks=True)
_WITHOUT_LABELS = "None, with `--no-import`"


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a row for each place that labels can be in. The dataset is always a generated one."""
    annotated = cached_numbers(bench.cache, _SHAPE)
    label_file = _write_label_file(bench.scratch / "labels.csv")

    def build(*options: object) -> Timing:
        return timed(bench.robobake, "build", annotated, bench.emptied("build"), *options)

    timings = bench.medians(
        {
            _WITHOUT_LABELS: partial(build, "--no-import"),
            "In the episode table, in AgiBot's form": build,
            "In a CSV file": partial(build, "--no-import", "--annotations", label_file),
        }
    )
    rows = [
        [
            name,
            f"{timing.seconds:.1f}",
            f"{timing.seconds / timings[_WITHOUT_LABELS].seconds:.2f}",
            megabytes(timing.peak),
        ]
        for name, timing in timings.items()
    ]
    print_table(["Labels", "Seconds", "Against none", "Peak memory"], rows)


def _write_label_file(path: Path) -> Path:
    """As many subtasks as the dataset has, of a second each."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "start", "end", "style", "text"])
        for episode in range(_SHAPE.episodes):
            writer.writerows([episode, span, span + 1, "subtask", f"Step {span}"] for span in range(SPANS))
    return path
