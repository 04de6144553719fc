"""Requests and bytes of a build from store to store, against servers on loopback."""

import shutil
import sys
from pathlib import Path

from benchmarks.breadth import USUAL, folder_for
from benchmarks.measure import RECIPE, Bench, print_table, timed
from robobake.transforms.source import open_source
from tests.slow.servers import gcs_bucket, s3_bucket


def run(bench: Bench, dataset: Path | None) -> None:
    dataset = dataset or folder_for(bench, USUAL)
    size = sum(path.stat().st_size for path in dataset.rglob("*") if path.is_file())
    samples, export = open_source(dataset).dataset.frames, bench.peer("export", dataset, "--seconds", 15)
    robobake = shutil.which("robobake", path=Path(sys.executable).parent)  # this environment has the storage extras
    rows = []
    for name, serve in (("S3 (moto)", s3_bucket), ("GCS (gcp-storage-emulator)", gcs_bucket)):
        with serve() as bucket:
            source = bucket.upload(dataset, "source")
            timing = timed(robobake, "build", source, f"{bucket.url}/out", "--recipe", RECIPE, *bucket.options)
            read = sum(count for path, count in bucket.proxy.bytes_read.items() if "/source/" in path)
            requests = ", ".join(
                f"{1000 * count / samples:.0f} {verb}" for verb, count in sorted(bucket.proxy.requests.items())
            )
            rate = samples / timing.seconds
            rows.append([name, f"{read / size:.2f}", requests, f"{rate:,.0f}", f"{rate / export.rate:.2f}"])
    print_table(
        ["Store", "Source bytes read", "Requests per 1,000 samples", "Samples/s", "Against `export` on disk"], rows
    )
