"""Shuffled training batches from a build, beside those from LeRobot's loaders."""

import json
from functools import partial
from pathlib import Path

from benchmarks.measure import Bench
from benchmarks.tables import print_rates

_TIME_LIMIT = ("--seconds", 15)
_OURS = ("loader", "loader at 224", "loader with decode=False")


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the rates and their ratios."""
    dataset = bench.lengthened(dataset)
    mixture = bench.scratch / "mixture.json"
    mixture.write_text(json.dumps({"datasets": {name: {"path": str(dataset.resolve())} for name in ("one", "two")}}))
    bench.build(dataset, "build")
    bench.build(dataset, "small", "--size", "224x224")
    bench.build(mixture, "mix")

    def peer(name: str, folder: Path, *options: object) -> partial:
        return partial(bench.peer, name, folder, *_TIME_LIMIT, *options)

    timings = bench.medians(
        {
            "loader": peer("loader", bench.scratch / "build"),
            "loader on a mixture": peer("loader", bench.scratch / "mix"),
            "loader at 224": peer("loader", bench.scratch / "small"),
            "loader with decode=False": peer("loader", bench.scratch / "build", "--no-decode"),
            "feed": peer("feed", dataset),
            "stream": peer("stream", dataset),
        }
    )
    ratios = [(ours, theirs) for ours in _OURS for theirs in ("feed", "stream")]
    print_rates(timings, [*ratios, ("loader on a mixture", "loader")])
