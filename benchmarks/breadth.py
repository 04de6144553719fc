"""Every command on inputs of other shapes, beside LeRobot's own route."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.datasets import Shape, as_v21, generate
from benchmarks.measure import RECIPE, Bench, print_table, timed

USUAL = Shape(episodes=8, frames=400)
_SHAPES = {
    "H.264, a keyframe every 250 frames": Shape(8, 400, codec="libx264", keyframe_gap=250),
    "96 × 96": Shape(40, 400, size=(96, 96)),
    "1280 × 720": Shape(4, 300, size=(1280, 720)),
    "one camera": Shape(8, 400, cameras=1),
    "four cameras": Shape(4, 400, cameras=4),
    "3,000 episodes of 12 frames": Shape(3000, 12, size=(160, 120)),
    "one episode of 10,000 frames": Shape(1, 10_000, size=(320, 240)),
    "PNG inside the parquet": Shape(8, 400, size=(320, 240), codec="png"),
}
_OPTIONS = {  # robobake's, and the peer's for the same work
    "`--image-format png`": (["--image-format", "png", "--episodes", "0:3"], ["--image-format", "png"]),
    "`--window action=0:50`": (["--window", "action=0:50"], ["--chunk", 50]),
}
_SHORTCUTS = [
    [],
    ["--stride", 10],
    ["--keep", "targets"],
    ["--episodes", "0:2"],
    ["--cameras", "front", "--recipe", "subtask"],
    ["--subsampling", 444],
    ["--window", "front=-2:1"],
]


def folder_for(bench: Bench, shape: Shape) -> Path:
    name = "-".join(
        map(str, (shape.episodes, shape.frames, shape.cameras, *shape.size, shape.codec, shape.keyframe_gap))
    )
    return generate(bench.cache / name, shape)


def run(bench: Bench, dataset: Path | None) -> None:
    head = ["Input", "Samples/s", "`export`", "Ratio", "`check`", "`preview`", "`verify`"]
    print_table(head, _rows(bench))
    usual = dataset or folder_for(bench, USUAL)
    found = bench.medians(
        {" ".join(map(str, it)) or "default": partial(bench.build, usual, "build", *it) for it in _SHORTCUTS}
    )
    print_table(["Options", "Seconds"], ([f"`{name}`", f"{it.seconds:.1f}"] for name, it in found.items()))


def _rows(bench: Bench) -> Iterator[list[str]]:
    usual = folder_for(bench, USUAL)
    cases: list[tuple[str, Path, Path, list[str], list[object]]] = []
    for name, shape in _SHAPES.items():
        folder = folder_for(bench, shape)
        cases.append((name, folder, folder, ["--recipe", "subtask_mem"] if shape.cameras < 2 else [], []))
    cases += [("v2.1 (`export` on its v3.0 form)", as_v21(usual, bench.cache / "v2.1", USUAL), usual, [], [])]
    cases += [(name, usual, usual, ours, theirs) for name, (ours, theirs) in _OPTIONS.items()]
    for name, dataset, peers_dataset, ours, theirs in cases:
        words, page = (dataset, "--recipe", RECIPE, *ours), ("--output", bench.scratch / "page.html")
        build, export, *others = bench.medians(
            {
                "build": partial(bench.build, dataset, "build", *ours),
                "export": partial(bench.peer, "export", peers_dataset, "--seconds", 8, *theirs),
                "check": partial(timed, bench.robobake, "check", *words),
                "preview": partial(timed, bench.robobake, "preview", *words, *page),
                "verify": partial(timed, bench.robobake, "verify", bench.scratch / "build"),
            }
        ).values()
        yield [
            name,
            f"{build.rate:,.0f}",
            f"{export.rate:,.0f}",
            f"{build.rate / export.rate:.1f}",
            *(f"{it.seconds:.1f} s" for it in others),
        ]
