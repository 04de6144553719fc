"""Requests and bytes of a build from store to store, against servers on loopback."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.datasets import USUAL, cached
from benchmarks.measure import RECIPE, Bench, timed
from benchmarks.tables import print_table
from robobake.transforms.source import open_source
from tests.slow.servers import gcs_bucket, s3_bucket

_SERVERS = {"S3 (moto)": s3_bucket, "GCS (gcp-storage-emulator)": gcs_bucket}
_PEER_SECONDS = 15


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a row for each kind of store."""
    dataset = dataset or cached(bench.cache, USUAL)
    dataset_bytes = sum(path.stat().st_size for path in dataset.rglob("*") if path.is_file())
    samples = sum(episode.length for episode in open_source(dataset).episodes)
    export = bench.peer("export", dataset, "--seconds", _PEER_SECONDS)
    robobake = shutil.which("robobake", path=Path(sys.executable).parent)  # this environment has the storage extras
    rows = []
    for name, serve in _SERVERS.items():
        with serve() as bucket:
            source = bucket.upload(dataset, "source")
            timing = timed(robobake, "build", source, f"{bucket.url}/out", "--recipe", RECIPE, *bucket.options)
            bytes_read = sum(count for path, count in bucket.proxy.bytes_read.items() if "/source/" in path)
            requests = _per_thousand_samples(bucket.proxy.requests, samples)
        rate = samples / timing.seconds
        rows.append([name, f"{bytes_read / dataset_bytes:.2f}", requests, f"{rate:,.0f}", f"{rate / export.rate:.2f}"])
    head = ["Store", "Source bytes read", "Requests per 1,000 samples", "Samples/s", "Against `export` on disk"]
    print_table(head, rows)


def _per_thousand_samples(requests_by_verb: Mapping[str, int], samples: int) -> str:
    figures = [f"{1000 * count / samples:.0f} {verb}" for verb, count in sorted(requests_by_verb.items())]
    return ", ".join(figures)
