"""robobake beside its peers, on one dataset."""

import json
from functools import partial
from pathlib import Path

from benchmarks.datasets import Shape, generate
from benchmarks.measure import RECIPE, Bench, megabytes, print_table, timed

_LONGEST = ("--seconds", 25)  # for a peer; its rate is steady long before


def run(bench: Bench, dataset: Path | None) -> None:
    dataset = dataset or generate(bench.cache / "default", Shape())
    features = json.loads((dataset / "meta/info.json").read_text())["features"].values()
    contenders = {"build": partial(bench.build, dataset, "build")}
    contenders |= {name: partial(bench.peer, name, dataset, *_LONGEST) for name in ("export", "script")}
    ratios = [("build", "export"), ("build", "script")]
    if any(feature["dtype"] == "video" for feature in features):
        reuse = ("--recipe", "subtask_mem", "--seed", 1, "--reuse-images", bench.scratch / "build")
        contenders |= {
            "floor": partial(bench.peer, "floor", dataset),
            "build at 224": partial(bench.build, dataset, "small", "--size", "224x224"),
            "second recipe": partial(bench.build, dataset, "second", *reuse),
            "loader": partial(bench.peer, "loader", bench.scratch / "build"),
            "loader at 224": partial(bench.peer, "loader", bench.scratch / "small"),
            **{name: partial(bench.peer, name, dataset, *_LONGEST) for name in ("feed", "stream")},
        }
        ratios += [("build", "floor"), ("build at 224", "floor"), ("second recipe", "build")]
        ratios += [(ours, theirs) for ours in ("loader", "loader at 224") for theirs in ("feed", "stream")]
    found = bench.medians(contenders)
    print_table(
        ["Work", "Samples/s", "Peak memory"], ([k, f"{it.rate:,.0f}", megabytes(it.peak)] for k, it in found.items())
    )
    print_table(["Ratio", "Median"], ([f"{a} / {b}", f"{found[a].rate / found[b].rate:.2f}"] for a, b in ratios))

    timed(bench.robobake, "demo", bench.scratch / "demo")
    page, built = ("--output", bench.scratch / "page.html"), bench.scratch / "build"
    commands = bench.medians(
        {
            "--help": partial(timed, bench.robobake, "--help"),
            "build of the demo": partial(bench.build, bench.scratch / "demo/dataset", "demo-again"),
            "check": partial(timed, bench.robobake, "check", dataset, "--recipe", RECIPE),
            "preview of the dataset": partial(timed, bench.robobake, "preview", dataset, "--recipe", RECIPE, *page),
            "preview of the build": partial(timed, bench.robobake, "preview", built, *page),
            "verify": partial(timed, bench.robobake, "verify", built),
        }
    )
    print_table(["Command", "Seconds"], ([name, f"{it.seconds:.2f}"] for name, it in commands.items()))
