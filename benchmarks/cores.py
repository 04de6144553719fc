"""What more cores would give: each task of a one-worker build is timed, and the tasks are scheduled on paper."""

import heapq
import json
import shutil
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.datasets import Shape, generate
from benchmarks.measure import RECIPE, Bench, print_table, timed

_CORES = (2, 8, 16, 32, 64)


def run(bench: Bench, dataset: Path | None) -> None:
    dataset = dataset or generate(bench.cache / "default", Shape())
    python, out, log = Path(bench.robobake).with_name("python"), bench.scratch / "build", bench.scratch / "tasks"
    runs = []
    for _ in range(bench.runs):
        shutil.rmtree(out, ignore_errors=True)
        seconds = timed(
            python, "-m", "benchmarks.traced", log, "build", dataset, out, "--recipe", RECIPE, "--workers", 1
        ).seconds
        stages: dict[str, list[float]] = json.loads(log.read_text())
        print(f"  {seconds:.2f} s;", {name: round(sum(it), 2) for name, it in stages.items()}, file=sys.stderr)
        serial = seconds - sum(map(sum, stages.values()))
        runs.append(
            [
                seconds,
                serial,
                *(seconds / (serial + sum(_span(it, cores) for it in stages.values())) for cores in _CORES),
            ]
        )
    seconds, serial, *speedups = map(statistics.median, zip(*runs))
    head = ["One worker", "In the driver alone", *(f"{cores} cores" for cores in _CORES)]
    print_table(
        head, [[f"{seconds:.1f} s", f"{serial:.2f} s, {serial / seconds:.1%}", *(f"{it:.1f} ×" for it in speedups)]]
    )


def _span(tasks: Iterable[float], cores: int) -> float:
    """How long a stage takes when each task goes, in order, to the first core that is free."""
    free_at = [0.0] * cores
    for seconds in tasks:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)
