"""robobake beside its peers, on one dataset."""

import json
from functools import partial
from pathlib import Path

from benchmarks.datasets import Shape, generate
from benchmarks.measure import RECIPE, Bench, Contender, timed
from benchmarks.tables import megabytes, print_table

_PEER_TIME_LIMIT = ("--seconds", 25)  # a peer's rate is steady long before
# Pairs of contenders, the rate of the first over that of the second.
_RATIOS = [("build", "export"), ("build", "script")]
_VIDEO_RATIOS = [
    ("build", "floor"),
    ("build at 224", "floor"),
    ("second recipe", "build"),
    ("loader", "feed"),
    ("loader", "stream"),
    ("loader at 224", "feed"),
    ("loader at 224", "stream"),
]


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the rates and their ratios, then how long the short commands take."""
    dataset = dataset or generate(bench.cache / "default", Shape())
    _compare_rates(bench, dataset)
    _time_commands(bench, dataset)


def _compare_rates(bench: Bench, dataset: Path) -> None:
    contenders: dict[str, Contender] = {
        "build": partial(bench.build, dataset, "build"),
        "export": partial(bench.peer, "export", dataset, *_PEER_TIME_LIMIT),
        "script": partial(bench.peer, "script", dataset, *_PEER_TIME_LIMIT),
    }
    ratios = list(_RATIOS)
    if _has_video(dataset):
        contenders |= _video_contenders(bench, dataset)
        ratios += _VIDEO_RATIOS
    timings = bench.medians(contenders)

    rate_rows = [[name, f"{timing.rate:,.0f}", megabytes(timing.peak)] for name, timing in timings.items()]
    print_table(["Work", "Samples/s", "Peak memory"], rate_rows)
    ratio_rows = []
    for name, baseline in ratios:
        ratio = timings[name].rate / timings[baseline].rate
        ratio_rows.append([f"{name} / {baseline}", f"{ratio:.2f}"])
    print_table(["Ratio", "Median"], ratio_rows)


def _has_video(dataset: Path) -> bool:
    info = json.loads((dataset / "meta/info.json").read_text())
    return any(feature["dtype"] == "video" for feature in info["features"].values())


def _video_contenders(bench: Bench, dataset: Path) -> dict[str, Contender]:
    """Their order matters: later ones read the builds that earlier ones leave."""
    reusing_pictures = ("--recipe", "subtask_mem", "--seed", 1, "--reuse-images", bench.scratch / "build")
    return {
        "floor": partial(bench.peer, "floor", dataset),
        "build at 224": partial(bench.build, dataset, "small", "--size", "224x224"),
        "second recipe": partial(bench.build, dataset, "second", *reusing_pictures),
        "loader": partial(bench.peer, "loader", bench.scratch / "build"),
        "loader at 224": partial(bench.peer, "loader", bench.scratch / "small"),
        "feed": partial(bench.peer, "feed", dataset, *_PEER_TIME_LIMIT),
        "stream": partial(bench.peer, "stream", dataset, *_PEER_TIME_LIMIT),
    }


def _time_commands(bench: Bench, dataset: Path) -> None:
    timed(bench.robobake, "demo", bench.scratch / "demo")
    to_page = ("--output", bench.scratch / "page.html")
    built = bench.scratch / "build"
    timings = bench.medians(
        {
            "--help": partial(timed, bench.robobake, "--help"),
            "build of the demo": partial(bench.build, bench.scratch / "demo/dataset", "demo-again"),
            "check": partial(timed, bench.robobake, "check", dataset, "--recipe", RECIPE),
            "preview of the dataset": partial(timed, bench.robobake, "preview", dataset, "--recipe", RECIPE, *to_page),
            "preview of the build": partial(timed, bench.robobake, "preview", built, *to_page),
            "verify": partial(timed, bench.robobake, "verify", built),
        }
    )
    rows = [[name, f"{timing.seconds:.2f}"] for name, timing in timings.items()]
    print_table(["Command", "Seconds"], rows)
