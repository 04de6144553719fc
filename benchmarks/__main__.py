import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.measure import Bench

parser = argparse.ArgumentParser(prog="./run.sh bench", description="Time robobake beside its peers.")
parser.add_argument("dataset", nargs="?", type=Path, help="an annotated v3.0 dataset (default: a generated one)")
parser.add_argument("--suite", choices=["compare", "breadth", "scale", "storage", "cores"], default="compare")
parser.add_argument("--runs", type=int, default=3, help="of each contender (default: 3)")
parser.add_argument("--robobake", default="robobake", help="the command to time")
arguments = parser.parse_args()

(cache := Path(__file__).parent.parent / ".cache" / "benchmarks").mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory(dir=cache) as scratch:
    bench = Bench(arguments.robobake, cache, Path(scratch), arguments.runs)
    importlib.import_module(f"benchmarks.{arguments.suite}").run(bench, arguments.dataset)
