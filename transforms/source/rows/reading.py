"""Reading episodes from their row groups, and handing each over as soon as it is whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import EpisodeError, Problem
from robobake.schemas.language import EVENTS, PERSISTENT
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows import columns
from robobake.transforms.source.rows.columns import Integers, Table
from robobake.transforms.source.rows.frames import Frames, join_chunks
from robobake.transforms.source.rows.labels import with_older_subtasks
from robobake.transforms.source.rows.locate import LocatedEpisode
from robobake.transforms.source.rows.parquet import cached_parquet, reading
from robobake.transforms.source.rows.plain_values import plain_values

_ALWAYS_READ = ("index", "episode_index", "frame_index", "timestamp", "task_index", "subtask_index", PERSISTENT, EVENTS)
_BYTES_AT_ONCE = 32 << 20
_FEWEST_ROWS_AT_ONCE = 16
_MOST_ROWS_AT_ONCE = 16384
_SMALL_ROW_GROUP = 1024


class _Reading(Struct):
    """An episode of which some rows are still to come."""

    located: LocatedEpisode
    rows_to_come: int
    chunks: list[Frames] = []


def read_episodes(
    dataset: Dataset, episodes: Iterable[LocatedEpisode], open_files: OpenFiles
) -> Iterator[tuple[LocatedEpisode, Frames | Problem]]:
    """Read each row group once. Only episodes that are not yet whole are held, however large a row group is."""
    dataset = dataset.stored
    unfinished: dict[int, _Reading] = {}
    wanted: dict[tuple[File, int], dict[int, int]] = defaultdict(dict)  # each episode, and the row group's place in it
    for located in episodes:
        number = located.episode.index
        unfinished[number] = _Reading(located, sum(row_group.rows for row_group in located.row_groups))
        for position, row_group in enumerate(located.row_groups):
            wanted[row_group.file, row_group.number][number] = position

    for (file, row_group_number), positions in wanted.items():
        try:
            yield from _read_row_group(dataset, file, row_group_number, positions, unfinished, open_files)
        except EpisodeError as error:
            for number in sorted(positions.keys() & unfinished.keys()):
                yield unfinished.pop(number).located, Problem.of(error.at(f"Episode {number}"), number)
    for episode in unfinished.values():  # those that have no rows
        yield episode.located, _finish(dataset, episode, open_files)


def _read_row_group(
    dataset: Dataset,
    file: File,
    row_group: int,
    positions: dict[int, int],
    unfinished: dict[int, _Reading],
    open_files: OpenFiles,
) -> Iterator[tuple[LocatedEpisode, Frames | Problem]]:
    parquet = cached_parquet(dataset.store, file, open_files)
    for number, table, rows in _runs_of_one_episode(dataset, file, parquet, row_group):
        if number not in positions or number not in unfinished:
            continue
        episode = unfinished[number]
        try:
            with reading(dataset.store, file):
                episode.chunks.append(_convert(dataset, table, positions[number], rows))
        except EpisodeError as error:
            place = f"Episode {number}{_frame_of(error, table)} ({file.path})"
            yield unfinished.pop(number).located, Problem.of(error.at(place), number)
            continue
        episode.rows_to_come -= len(table)
        if not episode.rows_to_come:
            yield unfinished.pop(number).located, _finish(dataset, episode, open_files)
        if not unfinished:
            return


def _finish(dataset: Dataset, episode: _Reading, open_files: OpenFiles) -> Frames | Problem:
    listed = episode.located.episode
    try:
        return with_older_subtasks(dataset, listed, join_chunks(listed, episode.chunks), open_files)
    except EpisodeError as error:
        return Problem.of(error, listed.index)


def _runs_of_one_episode(
    dataset: Dataset, file: File, parquet: pq.ParquetFile, row_group: int
) -> Iterator[tuple[int, Table, Integers]]:
    """An episode's number, some of its rows, and where those are in the row group."""
    features = [name for name, feature in dataset.features.items() if not feature.is_camera]
    names = list(dict.fromkeys([*_ALWAYS_READ, *features, *_annotation_columns(dataset)]))
    first_row = 0
    with reading(dataset.store, file):
        _check_stored_cameras(dataset, file, parquet)
        rows_at_once = _rows_at_once(parquet.metadata.row_group(row_group))
        for table in parquet.iter_batches(rows_at_once, [row_group], names, use_threads=False):
            episodes = columns.whole_numbers(table, "episode_index")
            rows = np.arange(first_row, first_row + len(table))
            first_row += len(table)
            if (episodes[1:] < episodes[:-1]).any():
                order = np.argsort(episodes, kind="stable")
                table = table.take(order)
                episodes = episodes[order]
                rows = rows[order]
            changes = np.flatnonzero(episodes[1:] != episodes[:-1]) + 1
            for start, stop in pairwise([0, *changes.tolist(), len(table)]):
                yield int(episodes[start]), table.slice(start, stop - start), rows[start:stop]


def _annotation_columns(dataset: Dataset) -> list[str]:
    return [*dataset.watched, *(name for reader in dataset.readers for name in reader.columns)]


def _check_stored_cameras(dataset: Dataset, file: File, parquet: pq.ParquetFile) -> None:
    for name, feature in dataset.cameras.items():
        if feature.dtype == "image" and name not in parquet.schema_arrow.names:
            message = f"{file.path} has no column for the camera {name}. Name the others with --cameras."
            raise EpisodeError(message, "column")


def _rows_at_once(row_group: pq.RowGroupMetaData) -> int:
    """A long episode has many persistent rows on each of many frames, so the product has to be bounded."""
    if row_group.num_rows <= _SMALL_ROW_GROUP:
        return _SMALL_ROW_GROUP
    values = sum(row_group.column(number).num_values for number in range(row_group.num_columns))
    fitting = _BYTES_AT_ONCE * row_group.num_rows // (8 * values + 1)
    return int(np.clip(fitting, _FEWEST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE))


def _frame_of(error: EpisodeError, table: Table) -> str:
    if not isinstance(error, columns.BadRow):
        return ""
    if "frame_index" in table.schema.names:
        return f", frame {table.column('frame_index')[error.row]}"
    return f", index {table.column('index')[error.row]}"


def _convert(dataset: Dataset, table: Table, row_group: int, rows: Integers) -> Frames:
    present = set(table.schema.names)
    absent = np.full(len(table), -1)
    text_columns = [name for name, feature in dataset.features.items() if feature.is_text]
    return Frames(
        index=columns.whole_numbers(table, "index"),
        frame_index=columns.whole_numbers(table, "frame_index") if "frame_index" in present else absent,
        timestamp=columns.seconds(table, "timestamp"),
        task_index=columns.whole_numbers(table, "task_index"),
        subtask_index=columns.whole_numbers(table, "subtask_index", -1) if "subtask_index" in present else absent,
        row_group=np.full(len(table), row_group),
        row=rows,
        persistent=columns.language(table, PERSISTENT),
        events=columns.language(table, EVENTS),
        arrays={name: columns.feature_values(table, name, feature) for name, feature in dataset.arrays.items()},
        texts={name: columns.texts(table, name) for name in text_columns},
        annotation_columns={name: plain_values(table, name) for name in _annotation_columns(dataset)},
    )
