"""Timing whole processes, in turns."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import psutil
from msgspec import Struct

from benchmarks.conversions import repeated
from benchmarks.datasets import Shape, cached

RECIPE = "subtask_mem_vqa_speech"
_SECONDS_BETWEEN_MEMORY_READINGS = 0.2


class Timing(Struct, frozen=True):
    """What one run of a command took, or a summary of several runs."""

    seconds: float
    peak: int  # bytes resident in the process and its descendants together; shared pages count in each
    rate: float = 0.0  # samples per second
    output: str = ""


Contender = Callable[[], Timing]


def timed(*words: object) -> Timing:
    """Run a command to its end. If it fails, exit with all that it printed."""
    command = [str(word) for word in words]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        memory = _MemoryWatch(process.pid)
        memory.start()
        status = process.wait()
        seconds = time.perf_counter() - started
        memory.stop()
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{_whole_text(output)}{_whole_text(errors)}")
        return Timing(seconds, memory.peak, output=_whole_text(output))


def _whole_text(file: IO[str]) -> str:
    file.seek(0)
    return file.read()


class _MemoryWatch(threading.Thread):
    """Keeps the most memory that a process and its descendants were seen to hold."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.peak = 0
        self._pid = pid
        self._finished = threading.Event()

    def run(self) -> None:
        while not self._finished.wait(_SECONDS_BETWEEN_MEMORY_READINGS):
            with contextlib.suppress(psutil.Error):  # any of them may end while it is being read
                root = psutil.Process(self._pid)
                family = [root, *root.children(recursive=True)]
                resident = sum(process.memory_info().rss for process in family)
                self.peak = max(self.peak, resident)

    def stop(self) -> None:
        self._finished.set()


class Bench(Struct, frozen=True):
    """What every suite needs: the command to time, its folders, and how often to run each contender."""

    robobake: str
    cache: Path  # keeps generated datasets
    scratch: Path
    runs: int
    repeats: int

    def base(self, dataset: Path | None) -> Path:
        """The dataset that was given, or else a generated one."""
        return dataset or cached(self.cache, Shape())

    def lengthened(self, dataset: Path | None) -> Path:
        """The same, as many times over as was asked for."""
        base = self.base(dataset)
        return base if self.repeats == 1 else repeated(base, self.scratch / "long", self.repeats)

    def emptied(self, name: str) -> Path:
        """A scratch folder that does not exist. The disk is idle afterwards."""
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        os.sync()
        return self.scratch / name

    def build(self, dataset: object, name: str, *options: object) -> Timing:
        """Build into the scratch folder `name`, from nothing."""
        out = self.emptied(name)
        timing = timed(self.robobake, "build", dataset, out, "--recipe", RECIPE, *options)
        manifest = json.loads((out / "manifest.json").read_text())
        builds = [
            json.loads((out / entry["name"] / "manifest.json").read_text()) for entry in manifest.get("datasets", ())
        ]
        samples = sum(build["findings"]["counts"]["samples"] for build in builds or [manifest])
        return Timing(timing.seconds, timing.peak, rate=samples / timing.seconds)

    def peer(self, name: str, folder: Path, *options: object) -> Timing:
        """Run one of `benchmarks.peers`, which prints its own rate."""
        timing = timed(sys.executable, "-m", "benchmarks.peers", name, folder, *options)
        last_line = timing.output.splitlines()[-1]
        return Timing(timing.seconds, timing.peak, rate=float(last_line))

    def medians(self, contenders: Mapping[str, Contender]) -> dict[str, Timing]:
        """Alternate between the contenders, so that a noisy minute falls on all of them."""
        runs: dict[str, list[Timing]] = {name: [] for name in contenders}
        for _ in range(self.runs):
            for name, contender in contenders.items():
                timing = contender()
                runs[name].append(timing)
                print(f"  {name}: {timing.seconds:.2f} s, {timing.rate:,.0f} samples/s", file=sys.stderr)
        return {name: _summarise(timings) for name, timings in runs.items()}


def _summarise(timings: Sequence[Timing]) -> Timing:
    return Timing(
        seconds=statistics.median(timing.seconds for timing in timings),
        peak=max(timing.peak for timing in timings),
        rate=statistics.median(timing.rate for timing in timings),
    )
