"""`./run.sh bench`: run one suite. Each suite is a module with a `run(bench, dataset)`."""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.measure import Bench

_SUITES = (
    "compare",
    "changes",
    "loaders",
    "trainer",
    "breadth",
    "scale",
    "imports",
    "mixture",
    "storage",
    "latency",
    "cores",
)
_CACHE = Path(__file__).parent.parent / ".cache" / "benchmarks"


def main() -> None:
    """Run the chosen suite in a scratch folder, on the same disk as the generated datasets."""
    parser = argparse.ArgumentParser(prog="./run.sh bench", description="Time robobake beside its peers.")
    parser.add_argument("dataset", nargs="?", type=Path, help="an annotated v3.0 dataset (default: a generated one)")
    parser.add_argument("--suite", choices=_SUITES, default="compare")
    parser.add_argument("--repeat", type=int, default=1, help="make the dataset this many times as long")
    parser.add_argument("--runs", type=int, default=3, help="of each contender (default: 3)")
    parser.add_argument("--robobake", default="robobake", help="the command to time")
    arguments = parser.parse_args()

    _CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
        bench = Bench(arguments.robobake, _CACHE, Path(scratch), arguments.runs, arguments.repeat)
        suite = importlib.import_module(f"benchmarks.{arguments.suite}")
        suite.run(bench, arguments.dataset)


if __name__ == "__main__":
    main()
