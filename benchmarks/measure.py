"""Timing whole processes, in turns."""

import contextlib
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import psutil
from msgspec import Struct

RECIPE = "subtask_mem_vqa_speech"


class Timing(Struct, frozen=True):
    seconds: float
    peak: int  # bytes resident in the process and its descendants together; shared pages count in each
    rate: float = 0.0  # samples per second
    output: str = ""


def timed(*words: object) -> Timing:
    peaks, done = [0], threading.Event()

    def watch(process: subprocess.Popen[bytes]) -> None:
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(process.pid)
                peaks.append(sum(it.memory_info().rss for it in (root, *root.children(recursive=True))))

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen([str(word) for word in words], stdout=out, stderr=errors)
        threading.Thread(target=watch, args=(process,), daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - started
        done.set()
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, words))} failed:\n{out.read()}{errors.read()}")
        return Timing(seconds, max(peaks), output=out.read())


class Bench(Struct, frozen=True):
    robobake: str
    cache: Path  # keeps generated datasets
    scratch: Path
    runs: int

    def build(self, dataset: object, name: str, *options: object) -> Timing:
        """Build into the scratch folder `name`, from nothing."""
        shutil.rmtree(out := self.scratch / name, ignore_errors=True)
        timing = timed(self.robobake, "build", dataset, out, "--recipe", RECIPE, *options)
        samples = json.loads((out / "manifest.json").read_text())["findings"]["counts"]["samples"]
        return Timing(timing.seconds, timing.peak, samples / timing.seconds)

    def peer(self, name: str, folder: Path, *options: object) -> Timing:
        timing = timed(sys.executable, "-m", "benchmarks.peers", name, folder, *options)
        return Timing(timing.seconds, timing.peak, float(timing.output.splitlines()[-1]))

    def medians(self, contenders: Mapping[str, Callable[[], Timing]]) -> dict[str, Timing]:
        """Alternate between the contenders, so that a noisy minute falls on all of them."""
        runs: dict[str, list[Timing]] = {name: [] for name in contenders}
        for _ in range(self.runs):
            for name, contender in contenders.items():
                runs[name].append(timing := contender())
                print(f"  {name}: {timing.seconds:.2f} s, {timing.rate:,.0f} samples/s", file=sys.stderr)
        return {
            name: Timing(
                statistics.median(it.seconds for it in own),
                max(it.peak for it in own),
                statistics.median(it.rate for it in own),
            )
            for name, own in runs.items()
        }


def print_table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    head = list(head)
    for row in itertools.chain([head, ["---", *["---:"] * (len(head) - 1)]], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"
