"""A build beside its peers, on one dataset."""

import json
from functools import partial
from pathlib import Path

from benchmarks.measure import RECIPE, Bench, Contender, timed
from benchmarks.tables import print_rates, print_table

_PEER_TIME_LIMIT = ("--seconds", 25)  # their rates are steady long before
_RATIOS = [("build", "export"), ("build", "script")]
_VIDEO_RATIOS = [("build", "codecs"), ("build at 224", "floor")]


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the rates and their ratios, then how long the other commands take."""
    dataset = bench.lengthened(dataset)
    contenders: dict[str, Contender] = {
        "build": partial(bench.build, dataset, "build"),
        "export": partial(bench.peer, "export", dataset, *_PEER_TIME_LIMIT),
        "script": partial(bench.peer, "script", dataset, *_PEER_TIME_LIMIT),
    }
    ratios = list(_RATIOS)
    if _has_video(dataset):
        contenders |= {
            "codecs": partial(bench.peer, "codecs", dataset),
            "floor": partial(bench.peer, "floor", dataset),
            "build at 224": partial(bench.build, dataset, "small", "--size", "224x224"),
        }
        ratios += _VIDEO_RATIOS
    print_rates(bench.medians(contenders), ratios)
    _time_commands(bench, dataset)


def _has_video(dataset: Path) -> bool:
    info = json.loads((dataset / "meta/info.json").read_text())
    return any(feature["dtype"] == "video" for feature in info["features"].values())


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
            "export": lambda: timed(bench.robobake, "export", built, bench.emptied("export")),
        }
    )
    rows = [[name, f"{timing.seconds:.2f}"] for name, timing in timings.items()]
    print_table(["Command", "Seconds"], rows)
