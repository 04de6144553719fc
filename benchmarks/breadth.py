"""Every command on inputs of other shapes, beside LeRobot's own route."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from benchmarks.conversions import as_v21
from benchmarks.datasets import USUAL, Shape, cached
from benchmarks.measure import RECIPE, Bench, timed
from benchmarks.tables import print_table

_SHAPES = {
    "H.264, a keyframe every 250 frames": Shape(episodes=8, frames=400, codec="libx264", keyframe_gap=250),
    "96 × 96": Shape(episodes=40, frames=400, size=(96, 96)),
    "1280 × 720": Shape(episodes=4, frames=300, size=(1280, 720)),
    "one camera": Shape(episodes=8, frames=400, cameras=1),
    "four cameras": Shape(episodes=4, frames=400, cameras=4),
    "3,000 episodes of 12 frames": Shape(episodes=3000, frames=12, size=(160, 120)),
    "one episode of 10,000 frames": Shape(episodes=1, frames=10_000, size=(320, 240)),
    "PNG inside the parquet": Shape(episodes=8, frames=400, size=(320, 240), codec="png"),
}
_OPTIONS_TO_TIME: list[list[object]] = [
    [],
    ["--stride", 10],
    ["--keep", "targets"],
    ["--episodes", "0:2"],
    ["--cameras", "front", "--recipe", "subtask"],
    ["--subsampling", 444],
    ["--window", "front=-2:1"],
]
_CAMERAS_IN_RECIPE = 2
_PEER_SECONDS = 8


class _Case(Struct, frozen=True):
    """A row of the first table: robobake's input and options, and the peer's for the same work."""

    name: str
    dataset: Path
    options: tuple[object, ...] = ()
    peer_options: tuple[object, ...] = ()
    peer_dataset: Path | None = None  # where the peer cannot read `dataset`


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a table of generated inputs, then one of build options on `dataset`."""
    head = ["Input", "Samples/s", "`export`", "Ratio", "`check`", "`preview`", "`verify`"]
    print_table(head, _input_rows(bench))
    print_table(["Options", "Seconds"], _option_rows(bench, dataset or cached(bench.cache, USUAL)))


def _input_rows(bench: Bench) -> Iterator[list[str]]:
    for case in _cases(bench):
        yield _measure(bench, case)


def _cases(bench: Bench) -> list[_Case]:
    usual = cached(bench.cache, USUAL)
    cases = []
    for name, shape in _SHAPES.items():
        options = ("--recipe", "subtask_mem") if shape.cameras < _CAMERAS_IN_RECIPE else ()
        cases.append(_Case(name, cached(bench.cache, shape), options))
    older_layout = as_v21(usual, bench.cache / "v2.1", USUAL)
    return [
        *cases,
        _Case("v2.1 (`export` on its v3.0 form)", older_layout, peer_dataset=usual),
        _Case(
            "`--image-format png`",
            usual,
            options=("--image-format", "png", "--episodes", "0:3"),
            peer_options=("--image-format", "png"),
        ),
        _Case("`--window action=0:50`", usual, options=("--window", "action=0:50"), peer_options=("--chunk", 50)),
    ]


def _measure(bench: Bench, case: _Case) -> list[str]:
    arguments = (case.dataset, "--recipe", RECIPE, *case.options)
    peer_arguments = (case.peer_dataset or case.dataset, "--seconds", _PEER_SECONDS, *case.peer_options)
    timings = bench.medians(
        {
            "build": partial(bench.build, case.dataset, "build", *case.options),
            "export": partial(bench.peer, "export", *peer_arguments),
            "check": partial(timed, bench.robobake, "check", *arguments),
            "preview": partial(timed, bench.robobake, "preview", *arguments, "--output", bench.scratch / "page.html"),
            "verify": partial(timed, bench.robobake, "verify", bench.scratch / "build"),
        }
    )
    build_rate = timings["build"].rate
    export_rate = timings["export"].rate
    durations = [f"{timings[command].seconds:.1f} s" for command in ("check", "preview", "verify")]
    return [case.name, f"{build_rate:,.0f}", f"{export_rate:,.0f}", f"{build_rate / export_rate:.1f}", *durations]


def _option_rows(bench: Bench, dataset: Path) -> list[list[str]]:
    contenders = {}
    for options in _OPTIONS_TO_TIME:
        name = " ".join(map(str, options)) or "default"
        contenders[name] = partial(bench.build, dataset, "build", *options)
    timings = bench.medians(contenders)
    return [[f"`{name}`", f"{timing.seconds:.1f}"] for name, timing in timings.items()]
