"""A part's numeric columns, every frame in order, and their statistics."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from robobake.schemas.findings import Counts
from robobake.schemas.hashing import Checksum
from robobake.schemas.manifest import ListedFile
from robobake.schemas.packing import Array, pack, unpack
from robobake.schemas.part import columns_dtype, columns_header
from robobake.schemas.table import Records
from robobake.storage import Store, Write
from robobake.transforms.job import Job
from robobake.transforms.output.folder import read_record
from robobake.transforms.render.episode import RenderedEpisode, StagedRange, read_staged_episodes
from robobake.transforms.render.statistics import Distribution, RunningDistribution
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.work import PartWork, read_work
from robobake.transforms.source.open_files import OpenFiles

_BYTES_AT_ONCE = 16 << 20


class StagedColumns(Struct, frozen=True):
    """What one pass over a part's rendered episodes gives."""

    columns: ListedFile
    statistics: ListedFile
    counts: Counts


def stage_columns(job: Job, part: PartLayout, open_files: OpenFiles) -> StagedColumns:
    """Write the part's columns and statistics, unless this run has."""
    folder = job.folder
    receipt_path = folder.in_run(f"columns-{part.staged.name}")
    staged = read_record(folder.store, receipt_path, StagedColumns)
    if staged:
        return staged
    folder.check_claim()
    work = read_work(folder, part)
    path = part.staged.path("columns.npy")
    columns, distributions, counts = folder.create(path, lambda write: _write_columns(job, work, path, write))
    staged = StagedColumns(columns, folder.write(part.staged.path("statistics"), pack(distributions)), counts)
    folder.write_record(receipt_path, staged)
    return staged


def read_distributions(store: Store, file: ListedFile) -> dict[str, Distribution]:
    """A part's statistics, by feature."""
    return unpack(store.read(file.path), dict[str, Distribution])


def read_columns(store: Store, file: ListedFile, dtype: np.dtype[np.void], frames: int) -> Iterator[Records]:
    """A part's frames, a few megabytes at a time."""
    step = max(1, _BYTES_AT_ONCE // dtype.itemsize) * dtype.itemsize
    for start in range(file.size - frames * dtype.itemsize, file.size, step):
        yield np.frombuffer(store.read(file.path, start, min(start + step, file.size)), dtype)


def array_fields(job: Job) -> dict[str, str]:
    """The field of the columns file that holds each feature."""
    return {member.feature: member.suffix for member in job.members if member.kind == "array"}


def measured_features(job: Job) -> list[str]:
    """The numeric features that have any values."""
    return [name for name, feature in job.dataset.arrays.items() if feature.row_bytes]


def _write_columns(
    job: Job, work: PartWork, path: str, write: Write
) -> tuple[ListedFile, dict[str, Distribution], Counts]:
    dtype = columns_dtype(job.members, job.dataset.features)
    fields = array_fields(job)
    frames = sum(episode.frames for episode in work.episodes)
    header = columns_header(dtype, frames)
    checksum = Checksum(header)
    write(header)
    running = {feature: RunningDistribution() for feature in measured_features(job)}
    counts = Counts()
    for ranges in _some_episodes_at_a_time(work, dtype.itemsize):
        episodes = list(read_staged_episodes(job.folder.store, ranges))
        records = _records(episodes, dtype, fields)
        checksum.update(records.view(np.uint8).data)
        write(records.view(np.uint8).data)
        for feature, distribution in running.items():
            distribution.add(Distribution.of(records[fields[feature]]))
        counts = Counts.total([counts, *(episode.counts for episode in episodes)])
    listed = ListedFile(path, len(header) + frames * dtype.itemsize, checksum.hexdigest())
    return listed, {feature: distribution.total() for feature, distribution in running.items()}, counts


def _some_episodes_at_a_time(work: PartWork, frame_bytes: int) -> Iterator[list[StagedRange]]:
    """The cuts depend on the episodes alone, so that the statistics are the same to the last bit in every run."""
    ranges = []
    size = 0
    for episode in work.episodes:
        assert episode.staged is not None
        ranges.append(episode.staged)
        size += episode.frames * frame_bytes + episode.json_bytes // 16  # conversations are staged once each
        if size >= _BYTES_AT_ONCE:
            yield ranges
            ranges = []
            size = 0
    if ranges:
        yield ranges


def _records(episodes: Sequence[RenderedEpisode], dtype: np.dtype[np.void], fields: Mapping[str, str]) -> Records:
    lengths = [len(episode.index) for episode in episodes]
    columns: dict[str, Array] = {
        "index": np.concatenate([episode.index for episode in episodes]),
        "episode_index": np.repeat([episode.episode for episode in episodes], lengths),
        "frame_index": np.concatenate([episode.frame_index for episode in episodes]),
        "timestamp": np.concatenate([episode.timestamp for episode in episodes]),
    }
    records = np.empty(sum(lengths), dtype)
    for field, values in columns.items():
        records[field] = values
    for feature, field in fields.items():
        records[field] = np.concatenate([episode.arrays[feature] for episode in episodes])
    return records
