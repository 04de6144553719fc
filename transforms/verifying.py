"""The Beam transform of `verify`. Its reports reach the launcher through a store."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import MANIFEST, Manifest
from robobake.schemas.packing import pack, unpack
from robobake.storage import Store
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.output.verification import Reading, Report, readings_of, run_keyed
from robobake.transforms.steps import Workers
from robobake.transforms.wiring import Call, Group, PCollection

_REPORTS_PER_FILE = 64


@dataclasses.dataclass(eq=False)
class Verify(beam.PTransform):  # type: ignore[misc]
    """Reads every file of the builds, and writes into `results` what `read_reports` reads."""

    builds: Sequence[tuple[Store, Manifest]]
    results: Store
    workers: Workers | None = None

    def __post_init__(self) -> None:
        super().__init__()

    def expand(self, pipeline: PCollection) -> PCollection:
        """A manifest grows with its build, so the graph holds only its digest, and a worker reads it again."""
        results = self.results
        builds = [(number, store, digest(manifest.files)) for number, (store, manifest) in enumerate(self.builds)]
        return (
            pipeline
            | "Builds" >> beam.Create(builds)
            | "List" >> beam.FlatMapTuple(_list_readings)
            | "Spread" >> beam.Reshuffle()  # ((build's number, position), Reading)
            | "Read" >> beam.ParDo(Call(run_keyed, self.workers))
            | "ByFile" >> beam.MapTuple(_by_file)
            | "Save" >> Group(lambda number, file, reports: [_save(results, f"{number}/{file}", reports)])
        )


def read_reports(results: Store, number: int, readings: int) -> list[Report]:
    """Those of one build of `Verify`, in the order of `readings_of`."""
    files = range(_file_of(readings - 1) + 1)
    return [report for file in files for report in unpack(results.read(f"{number}/{file}"), list[Report])]


def _list_readings(number: int, store: Store, files_digest: str) -> Iterator[tuple[tuple[int, int], Reading]]:
    manifest = read_finished_manifest(store)
    if digest(manifest.files) != files_digest:
        raise EnvironmentalError(f"{store.show(MANIFEST)} has changed meanwhile. Verify the build once it is at rest.")
    for position, reading in enumerate(readings_of(store, manifest)):
        yield (number, position), reading


def _by_file(place: tuple[int, int], report: Report) -> Any:
    number, position = place
    return number, (_file_of(position), (position, report))


def _file_of(position: int) -> int:
    return position // _REPORTS_PER_FILE


def _save(results: Store, path: str, reports: Iterable[tuple[int, Report]]) -> str:
    by_position = dict(reports)
    data = pack([by_position[position] for position in sorted(by_position)])
    results.create(path, lambda write: write(data), "partial")
    return path
