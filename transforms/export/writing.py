"""Writing one parquet file into the staging folder."""

import contextlib
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robobake.loaders.reader import BuildReader
from robobake.schemas.manifest import Shard
from robobake.storage import Store, Write
from robobake.transforms.export.folder import ExportedFile, staged_path, staging_of
from robobake.transforms.export.job import ExportJob
from robobake.transforms.export.planning import FileTask, count_bytes
from robobake.transforms.export.rows import SCHEMA, row_of

_GROUP_BYTES = 16 << 20  # of the shards; a writer and a reader each hold one row group in memory
_FOOTER_BYTES = 1 << 16
_PICTURES = "images.list.element.bytes"
_OTHER_COLUMNS = [
    "messages.list.element.role",
    "messages.list.element.content",
    "images.list.element.path",
    *(name for name in SCHEMA.names if name not in ("messages", "images")),
]
# Pictures neither repeat nor shrink, and looking into them would take most of the time.
_WRITER_OPTIONS = {
    "use_dictionary": _OTHER_COLUMNS,
    "write_statistics": _OTHER_COLUMNS,
    "compression": dict.fromkeys(_OTHER_COLUMNS, "snappy") | {_PICTURES: "none"},
}


def write_file(job: ExportJob, task: FileTask) -> ExportedFile:
    """Stage the file, unless an earlier run or a twin has made it."""
    staged = staged_path(job, task.path)
    for path in (staged, task.path):  # in the order in which a file moves, so that a move cannot hide it
        found = _find(job.dest, path, task)
        if found:
            return found
    return job.dest.create(staged, lambda write: _write_rows(job, task, write), staging_of(job))


def _find(dest: Store, path: str, task: FileTask) -> ExportedFile | None:
    file = dest.stat(path)
    if file:
        with contextlib.suppress(OSError, pa.ArrowInvalid):  # it has been moved meanwhile, or cut short
            rows = pq.read_metadata(dest.open(file, _FOOTER_BYTES)).num_rows
            return ExportedFile(task.path, file.size, rows, task.samples)
    return None


def _write_rows(job: ExportJob, task: FileTask, write: Write) -> ExportedFile:
    reader = BuildReader(job.source)
    sink = _Sink(write)
    rows_written = 0
    with pq.ParquetWriter(sink, SCHEMA, **_WRITER_OPTIONS) as writer:
        for group in _row_groups(task):
            samples = reader.pick([place for _, place in group])
            made = [row_of(sample, job.datasets[folder]) for (folder, _), sample in zip(group, samples)]
            rows = [row for row in made if row]
            if rows:
                writer.write_table(pa.Table.from_pylist(rows, SCHEMA))
            rows_written += len(rows)
    return ExportedFile(task.path, sink.size, rows_written, task.samples)


def _row_groups(task: FileTask) -> Iterator[list[tuple[str, tuple[Shard, int]]]]:
    """Each sample's dataset and place. Every dataset is spread evenly, in its own order, which is shuffled already."""
    random = np.random.default_rng(task.number)
    samples = []
    positions = []
    for folder, runs in task.runs.items():
        places = [(shard, number) for shard, numbers in runs for number in numbers]
        samples += [(folder, place) for place in places]
        positions.append((np.arange(len(places)) + random.random(len(places))) / len(places))
    order = np.argsort(np.concatenate(positions))
    groups = math.ceil(sum(map(count_bytes, task.runs.values())) / _GROUP_BYTES)
    for group in np.array_split(order, max(groups, 1)):
        yield [samples[number] for number in group.tolist()]


class _Sink(io.RawIOBase):
    """A store's `write` as the file that PyArrow wants."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(data)
        self.size += len(data)
        return len(data)
