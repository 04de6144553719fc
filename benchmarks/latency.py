"""The loaders on S3 with 30 ms added to every request, beside the same without it."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

from benchmarks.measure import Bench
from benchmarks.tables import print_table
from robobake.loaders import IndexedDataset, ShardDataset
from tests.slow.mocks.server import Request, Server
from tests.slow.servers import OFFLINE

_DELAY_SECONDS = 0.03
_SECONDS = 10
_BATCH = 32
_WORKERS = 2
_BUILDS = {"as recorded": (), "224 × 224": ("--size", "224x224")}


class _Folder(Server):
    """Serves a folder's files as S3 would. moto is so slow that a delay would hide behind it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        super().__init__()

    def kind_of(self, request: Request) -> str:
        return "read"

    def answer(self, request: Request) -> tuple[int, dict[str, str], bytes]:
        first, _, last = request.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
        with open(self._root / request.path.removeprefix("/bucket/"), "rb") as file:
            file.seek(int(first))
            return 206, {}, file.read(int(last) + 1 - int(first) if last else -1)


def run(bench: Bench, dataset: Path | None) -> None:
    """Print a row for each build and each style of dataset."""
    for number, options in enumerate(_BUILDS.values()):
        bench.build(bench.lengthened(dataset), str(number), *options)
    folders = {name: str(number) for number, name in enumerate(_BUILDS)}
    compare(bench.scratch, folders, bench.runs)


def compare(root: Path, folders: dict[str, str], runs: int) -> None:
    """The same, for builds that are in `root` already."""
    os.environ.update(OFFLINE)
    with _Folder(root) as server:
        head = ["Build", "Dataset", "Samples/s", "With 30 ms", "Ratio"]
        print_table(head, _rows(server, folders, runs))


def _rows(server: Server, folders: dict[str, str], runs: int) -> Iterator[list[str]]:
    for name, folder in folders.items():
        for kind in (ShardDataset, IndexedDataset):
            rates: dict[float, list[float]] = {0: [], _DELAY_SECONDS: []}
            for delay in list(rates) * runs:
                server.reset(delay=delay)
                shards = kind(f"s3://bucket/{folder}", format="lerobot", storage_options={"endpoint_url": server.url})
                rates[delay].append(_rate(shards))
            plain, delayed = map(statistics.median, rates.values())
            yield [name, kind.__name__, f"{plain:,.0f}", f"{delayed:,.0f}", f"{delayed / plain:.0%}"]


def _rate(shards: Any) -> float:
    """From the start of the workers, over as many epochs as fit in the time."""
    shuffle = isinstance(shards, IndexedDataset)
    loader = DataLoader(
        shards, _BATCH, shuffle, num_workers=_WORKERS, collate_fn=shards.collate, persistent_workers=True
    )
    samples = 0
    started = time.perf_counter()
    while True:
        for batch in loader:
            samples += len(batch["task"])
            elapsed = time.perf_counter() - started
            if elapsed > _SECONDS:
                return samples / elapsed
