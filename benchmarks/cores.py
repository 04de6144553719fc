"""What more cores would give: each task of a one-worker build is timed, and the tasks are scheduled on paper."""

import heapq
import json
import shutil
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from benchmarks.datasets import Shape, generate
from benchmarks.measure import RECIPE, Bench, timed
from benchmarks.tables import print_table

_CORES = (2, 8, 16, 32, 64)


class _TracedBuild(Struct, frozen=True):
    """How a build with one worker spent its time."""

    seconds: float
    task_seconds: dict[str, list[float]]  # by stage

    @property
    def driver_seconds(self) -> float:
        """The time outside any task, which more cores would not shorten."""
        return self.seconds - sum(sum(tasks) for tasks in self.task_seconds.values())

    def speedup(self, cores: int) -> float:
        stage_seconds = [_stage_seconds(tasks, cores) for tasks in self.task_seconds.values()]
        return self.seconds / (self.driver_seconds + sum(stage_seconds))


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the time with one worker, and the speed-up that each number of cores would allow."""
    dataset = dataset or generate(bench.cache / "default", Shape())
    builds = [_trace_build(bench, dataset) for _ in range(bench.runs)]
    seconds = statistics.median(build.seconds for build in builds)
    driver_seconds = statistics.median(build.driver_seconds for build in builds)
    head = ["One worker", "In the driver alone"]
    row = [f"{seconds:.1f} s", f"{driver_seconds:.2f} s, {driver_seconds / seconds:.1%}"]
    for cores in _CORES:
        speedup = statistics.median(build.speedup(cores) for build in builds)
        head.append(f"{cores} cores")
        row.append(f"{speedup:.1f} ×")
    print_table(head, [row])


def _trace_build(bench: Bench, dataset: Path) -> _TracedBuild:
    python = Path(bench.robobake).with_name("python")
    out = bench.scratch / "build"
    log = bench.scratch / "tasks"
    shutil.rmtree(out, ignore_errors=True)
    timing = timed(python, "-m", "benchmarks.traced", log, "build", dataset, out, "--recipe", RECIPE, "--workers", 1)
    task_seconds: dict[str, list[float]] = json.loads(log.read_text())
    totals = {stage: round(sum(tasks), 2) for stage, tasks in task_seconds.items()}
    print(f"  {timing.seconds:.2f} s;", totals, file=sys.stderr)
    return _TracedBuild(timing.seconds, task_seconds)


def _stage_seconds(task_seconds: Iterable[float], cores: int) -> float:
    """How long a stage takes when each task goes, in order, to the first core that is free."""
    free_at = [0.0] * cores
    for seconds in task_seconds:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)
