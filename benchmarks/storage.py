"""Requests and bytes of builds from stores, against servers on loopback."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import RECIPE, Bench, timed
from benchmarks.tables import print_table
from robobake.transforms.source import open_source
from tests.slow.mocks.server import Server
from tests.slow.servers import OFFLINE, Hub, gcs_bucket, s3_bucket

_BUCKETS = {"S3": s3_bucket, "GCS": gcs_bucket}
_REUSES = {"another recipe": ("--recipe", "subtask_mem"), "another seed": ("--seed", 1)}
_COMMIT = "a" * 40


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a row for each kind of store, and for reuse from a bucket."""
    head = ["Build", "Requests for 1,000 samples", "By kind", "Source bytes read", "Seconds"]
    print_table(head, _rows(bench, bench.lengthened(dataset)))


def _rows(bench: Bench, dataset: Path) -> Iterator[list[str]]:
    robobake = shutil.which("robobake", path=Path(sys.executable).parent)  # this environment has the storage extras
    samples = sum(episode.length for episode in open_source(dataset).episodes)
    dataset_bytes = sum(path.stat().st_size for path in dataset.rglob("*") if path.is_file())

    def measure(name: str, server: Server, *arguments: object) -> list[str]:
        server.reset()
        timing = timed(robobake, "build", "--recipe", RECIPE, *arguments)
        kinds = ", ".join(f"{1000 * count / samples:.1f} {kind}" for kind, count in server.kinds.most_common())
        total = 1000 * server.kinds.total() / samples
        bytes_read = sum(count for path, count in server.bytes_read.items() if "chunk-" in path)
        return [name, f"{total:.1f}", kinds, f"{bytes_read / dataset_bytes:.2f} ×", f"{timing.seconds:.0f}"]

    with Hub({_COMMIT: dataset}) as hub:
        os.environ.update(OFFLINE, HF_ENDPOINT=hub.url, HF_HOME=str(bench.scratch / "hub"), HF_TOKEN="dummy")
        yield measure("The Hub to a disk", hub, "hf://datasets/lab/cubes", bench.emptied("build"))
        bench.emptied("build")
    for name, serve in _BUCKETS.items():
        with serve() as bucket:
            source = bucket.upload(dataset, "source")
            first = f"{bucket.url}/first"
            yield measure(f"{name} to {name}", bucket.proxy, source, first, *bucket.options)
            for change, options in _REUSES.items() if name == "S3" else ():
                reusing = (f"{bucket.url}/second", "--reuse-images", first, *options, *bucket.options)
                yield measure(f"The same with `--reuse-images` and {change}", bucket.proxy, source, *reusing)
                bucket.fs.rm("bucket/second", recursive=True)
