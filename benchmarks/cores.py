"""What more cores would give for a million frames: a build with one worker is traced, and replayed on paper.

A million real frames would take an hour and 130 GB. So the traced build has tiny videos that declare the real size,
which gives it the real tasks and shards. Its picture tasks are then stretched to what they cost on the real dataset.
"""

import heapq
import json
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from benchmarks.conversions import repeated
from benchmarks.datasets import Shape, cached
from benchmarks.measure import RECIPE, Bench, timed
from benchmarks.tables import print_table
from benchmarks.traced import Trace
from robobake.transforms.source import open_source

_CORES = (2, 8, 16, 32, 64)
_FRAMES = 1_000_000
_TINY = Shape(episodes=20, frames=500, size=(32, 32), codec="libx264")
_PICTURE_STEPS = ("encode_task", "assemble_shard")


class _TracedBuild(Struct, frozen=True):
    """How a build with one worker spent its time."""

    seconds: float
    frames: int
    trace: Trace

    @property
    def driver_seconds(self) -> float:
        """The time that more cores would not shorten."""
        return self.seconds - self.trace.waiting_seconds

    def seconds_per_frame(self, step: str) -> float:
        return sum(task.seconds for task in self.trace.tasks if task.step == step) / self.frames

    def replay(self, cores: int, stretch: Mapping[str, float]) -> float:
        """Its seconds, if each task goes to the first core that is free."""
        clock = self.driver_seconds - sum(event.driver_seconds for event in self.trace.events)
        free_at = [0.0] * cores
        finished_at: dict[int, float] = {}
        for event in self.trace.events:
            clock += event.driver_seconds
            if event.task in finished_at:
                clock = max(clock, finished_at[event.task])
                continue
            task = self.trace.tasks[event.task]
            finished_at[event.task] = max(clock, free_at[0]) + task.seconds * stretch.get(task.step, 1)
            heapq.heapreplace(free_at, finished_at[event.task])
        return clock


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the time on one core, and the speed-up that each number of cores would allow."""
    dataset = bench.lengthened(dataset)
    real = _trace_build(bench, dataset)
    million = _trace_build(bench, _stand_in(bench, dataset))
    stretch = {step: real.seconds_per_frame(step) / million.seconds_per_frame(step) for step in _PICTURE_STEPS}
    on_one_core = million.replay(1, stretch)
    head = ["One core", "In the driver", *(f"{cores} cores" for cores in _CORES)]
    speedups = [f"{on_one_core / million.replay(cores, stretch):.1f} ×" for cores in _CORES]
    print_table(head, [[f"{on_one_core:,.0f} s", f"{million.driver_seconds:.1f} s", *speedups]])


def _stand_in(bench: Bench, dataset: Path) -> Path:
    copies = _FRAMES // (_TINY.episodes * _TINY.frames)
    stand_in = repeated(cached(bench.cache, _TINY), bench.scratch / "million", copies)
    width, height = next(iter(open_source(dataset).dataset.cameras.values())).size
    info = json.loads((stand_in / "meta/info.json").read_text())
    for camera in _TINY.camera_keys:
        info["features"][camera]["shape"] = [height, width, 3]
    (stand_in / "meta/info.json").write_text(json.dumps(info))
    return stand_in


def _trace_build(bench: Bench, dataset: Path) -> _TracedBuild:
    python = Path(bench.robobake).with_name("python")
    log = bench.scratch / "trace.json"
    command = ("build", dataset, bench.emptied("build"), "--recipe", RECIPE, "--workers", 1)
    timing = timed(python, "-m", "benchmarks.traced", log, *command)
    trace = msgspec.json.decode(log.read_bytes(), type=Trace)
    print(f"  {timing.seconds:.1f} s;", dict(Counter(task.step for task in trace.tasks)), file=sys.stderr)
    frames = sum(episode.length for episode in open_source(dataset).episodes)
    return _TracedBuild(timing.seconds, frames, trace)
