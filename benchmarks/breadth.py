"""Builds of inputs of other shapes, beside LeRobot's own route and the codecs alone."""

import math
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from benchmarks.conversions import as_v21, repeated
from benchmarks.datasets import USUAL, Shape, cached
from benchmarks.measure import Bench
from benchmarks.tables import print_table
from robobake.jobs.runners.pool import available_cores


class _Case(Struct, frozen=True):
    """A row of the first table: robobake's input and options, and the peer's for the same work."""

    name: str
    shape: Shape
    repeats: int  # so that a build takes about a minute on two cores
    options: tuple[object, ...] = ()
    peer_options: tuple[object, ...] = ()
    is_v21: bool = False  # the peers read its v3.0 form

    @property
    def has_codecs_peer(self) -> bool:
        """That peer turns video into JPEG."""
        return self.shape.codec != "png" and "png" not in self.options


_PNG = ("--image-format", "png")
_CASES = [
    _Case("H.264, a keyframe every 250 frames", structs.replace(USUAL, codec="libx264", keyframe_gap=250), 8),
    _Case("96 × 96", Shape(episodes=40, frames=400, size=(96, 96)), 14),
    _Case("1280 × 720", Shape(episodes=4, frames=300, size=(1280, 720)), 4),
    _Case("one camera", structs.replace(USUAL, cameras=1), 9, options=("--recipe", "subtask_mem")),
    _Case("four cameras", Shape(episodes=4, frames=400, cameras=4), 5),
    _Case("episodes of 12 frames", Shape(episodes=3000, frames=12, size=(160, 120)), 4),
    _Case("episodes of 10,000 frames", Shape(episodes=1, frames=10_000, size=(320, 240)), 5),
    _Case("PNG inside the parquet", structs.replace(USUAL, size=(320, 240), codec="png"), 6),
    _Case("v2.1", USUAL, 5, is_v21=True),
    _Case("`--image-format png`", USUAL, 2, options=_PNG, peer_options=_PNG),
    _Case("`--window action=0:50`", USUAL, 5, options=("--window", "action=0:50"), peer_options=("--chunk", 50)),
]
_OPTIONS_TO_TIME: list[list[object]] = [
    [],
    ["--stride", 10],
    ["--keep", "targets"],
    ["--episodes", "0:2"],
    ["--where", "frame_index<100"],
    ["--max-repeats", 10],
    ["--cameras", "front", "--recipe", "subtask"],
    ["--subsampling", 444],
    ["--window", "front=-2:1"],
]
_PEER_SECONDS = 12


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a table of generated inputs, then one of build options on `dataset`."""
    head = ["Input", "Seconds", "Samples/s", "Against `export`", "Against `codecs`"]
    print_table(head, (_measure(bench, case) for case in _CASES))
    print_table(["Options", "Seconds"], _option_rows(bench, dataset or cached(bench.cache, USUAL)))


def _measure(bench: Bench, case: _Case) -> list[str]:
    base = cached(bench.cache, case.shape)
    dataset = repeated(base, bench.emptied("long"), case.repeats)
    if case.is_v21:
        dataset = as_v21(dataset, bench.emptied("v2.1"), case.shape)
    # A peer's start is not timed, so a short dataset gives its rate. It needs an episode for each core.
    short = repeated(base, bench.emptied("short"), math.ceil(available_cores() / case.shape.episodes))
    contenders = {
        "build": partial(bench.build, dataset, "build", *case.options),
        "export": partial(bench.peer, "export", short, "--seconds", _PEER_SECONDS, *case.peer_options),
    }
    if case.has_codecs_peer:
        contenders["codecs"] = partial(bench.peer, "codecs", short)
    timings = bench.medians(contenders)
    build = timings["build"]
    against_export = f"{build.rate / timings['export'].rate:.2f} ×"
    against_codecs = f"{build.rate / timings['codecs'].rate:.0%}" if case.has_codecs_peer else ""
    return [case.name, f"{build.seconds:.0f}", f"{build.rate:,.0f}", against_export, against_codecs]


def _option_rows(bench: Bench, dataset: Path) -> list[list[str]]:
    contenders = {}
    for options in _OPTIONS_TO_TIME:
        name = " ".join(map(str, options)) or "default"
        contenders[name] = partial(bench.build, dataset, "build", *options)
    timings = bench.medians(contenders)
    return [[f"`{name}`", f"{timing.seconds:.1f}"] for name, timing in timings.items()]
