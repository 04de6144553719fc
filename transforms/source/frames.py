"""Reading an episode's frames from its pieces: in order, complete, and without its pictures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from robobake.schemas.dataset import Episode
from robobake.schemas.errors import (
    EnvironmentalError,
    EpisodeError,
    MissingDataError,
    Problem,
    RobobakeError,
)
from robobake.schemas.language import EVENTS, PERSISTENT, Row, to_float32
from robobake.transforms.source import columns
from robobake.transforms.source.columns import Floats, Integers, Table
from robobake.transforms.source.locate import RowGroupRef
from robobake.transforms.source.opening import Dataset
from robobake.transforms.source.parquet import cached_parquet, reading

_READ = ("index", "episode_index", "frame_index", "timestamp", "task_index", "subtask_index", PERSISTENT, EVENTS)
_BYTES_AT_ONCE = 32 << 20


class Frames(Struct, frozen=True):
    """Columns with one entry for each frame."""

    index: Integers
    frame_index: Integers  # -1 where the file has no such column
    timestamp: Floats
    task_index: Integers
    subtask_index: Integers  # -1 where there is none
    piece: Integers  # the position of the frame's piece among its episode's
    row: Integers  # and its row in that row group
    persistent: list[tuple[Row, ...]]
    events: list[tuple[Row, ...]]
    arrays: dict[str, NDArray[Any]]
    texts: dict[str, list[Any]]


def read_chunks(dataset: Dataset, pieces: Mapping[int, Sequence[RowGroupRef]]) -> dict[int, list[Frames] | Problem]:
    """Read each row group once, and hand its rows to the episodes that want them."""
    wanted: dict[RowGroupRef, dict[int, int]] = defaultdict(dict)
    for episode, own in pieces.items():
        for number, piece in enumerate(own):
            wanted[piece][episode] = number
    parts: dict[int, list[Frames]] = {episode: [] for episode in pieces}
    problems: dict[int, Problem] = {}

    def note(error: RobobakeError, episode: int) -> None:
        if isinstance(error, EnvironmentalError):
            raise error
        problems.setdefault(episode, Problem.of(error, episode))

    for piece, numbers in wanted.items():
        try:
            for episode, table, rows in _by_episode(dataset, piece):
                if episode in numbers and episode not in problems:
                    try:
                        parts[episode].append(_convert(dataset, table, numbers[episode], rows))
                    except RobobakeError as error:
                        note(error.at(f"Episode {episode}{_frame_of(error, table)} ({piece.file.path})"), episode)
        except RobobakeError as error:
            for episode in numbers:
                note(error.at(f"Episode {episode}"), episode)
    return {**parts, **problems}


def _by_episode(dataset: Dataset, piece: RowGroupRef) -> Iterator[tuple[int, Table, Integers]]:
    parquet = cached_parquet(dataset.store, piece.file)
    names = [*_READ, *(name for name, feature in dataset.features.items() if not feature.is_camera)]
    first = 0
    with reading(dataset.store, piece.file):
        for name, feature in dataset.cameras.items():
            if feature.dtype == "image" and name not in parquet.schema_arrow.names:
                message = f"{piece.file.path} has no column for the camera {name}. Name the others with --cameras."
                raise EpisodeError(message, "column")
        rows_at_once = _rows_at_once(parquet.metadata.row_group(piece.row_group))
        for table in parquet.iter_batches(rows_at_once, [piece.row_group], list(dict.fromkeys(names)), False):
            episodes = columns.whole_numbers(table, "episode_index")
            rows = np.arange(first, first := first + len(table))
            if (episodes[1:] < episodes[:-1]).any():
                order = np.argsort(episodes, kind="stable")
                table, episodes, rows = table.take(order), episodes[order], rows[order]
            starts = [0, *(np.flatnonzero(episodes[1:] != episodes[:-1]) + 1).tolist()]
            for start, stop in zip(starts, [*starts[1:], len(table)]):
                yield int(episodes[start]), table.slice(start, stop - start), rows[start:stop]


def _rows_at_once(row_group: Any) -> int:
    """A long episode has many persistent rows on each of many frames, so the product has to be bounded."""
    if row_group.num_rows <= 1024:
        return 1024
    values = sum(row_group.column(number).num_values for number in range(row_group.num_columns))
    return int(np.clip(_BYTES_AT_ONCE * row_group.num_rows // (8 * values + 1), 16, 16384))


def _frame_of(error: RobobakeError, table: Table) -> str:
    if not isinstance(error, columns.BadRow):
        return ""
    name, label = ("frame_index", "frame") if "frame_index" in table.schema.names else ("index", "index")
    return f", {label} {table.column(name)[error.row]}"


def _convert(dataset: Dataset, table: Table, piece: int, rows: Integers) -> Frames:
    present, absent = set(table.schema.names), np.full(len(table), -1)
    return Frames(
        index=columns.whole_numbers(table, "index"),
        frame_index=columns.whole_numbers(table, "frame_index") if "frame_index" in present else absent,
        timestamp=columns.seconds(table, "timestamp"),
        task_index=columns.whole_numbers(table, "task_index"),
        subtask_index=columns.whole_numbers(table, "subtask_index", -1) if "subtask_index" in present else absent,
        piece=np.full(len(table), piece),
        row=rows,
        persistent=columns.language(table, PERSISTENT),
        events=columns.language(table, EVENTS),
        arrays={
            name: columns.numbers(table, name, feature, -1 if name == "subtask_index" else None)
            for name, feature in dataset.arrays.items()
        },
        texts={name: columns.column(table, name).to_pylist() for name, it in dataset.features.items() if it.is_text},
    )


def join_chunks(dataset: Dataset, episode: Episode, parts: list[Frames]) -> Frames:
    """Put an episode's frames in order, and check that each is there once."""
    found = sum(len(part.index) for part in parts)
    if found < max(episode.length, 1):
        raise MissingDataError(
            f"Episode {episode.index} has {found} of its {episode.length} frames in the data files. "
            "Finish the download, or choose the complete episodes with --episodes.",
            "missing frames",
        )
    frames = parts[0] if len(parts) == 1 else _concatenate(parts)
    numbered = bool((frames.frame_index >= 0).all())
    order = frames.frame_index if numbered else frames.index
    if (order[1:] <= order[:-1]).any():
        frames = _take(frames, np.argsort(order, kind="stable"))
        order = np.sort(order)
        if len(repeats := order[1:][order[1:] == order[:-1]]):
            raise EpisodeError(
                f"Episode {episode.index} has {'frame' if numbered else 'index'} {repeats[0]} more than once in the "
                "data files. Remove the copy, or choose the other episodes with --episodes.",
                "repeated frame",
            )
    if not numbered:
        frames = structs.replace(frames, frame_index=np.arange(found))
    return _with_older_subtasks(dataset, episode, frames)


def _concatenate(parts: list[Frames]) -> Frames:
    def join(values: Sequence[Any]) -> Any:
        if isinstance(values[0], dict):
            return {name: join([value[name] for value in values]) for name in values[0]}
        return list(chain.from_iterable(values)) if isinstance(values[0], list) else np.concatenate(values)

    frames = Frames(*map(join, zip(*map(structs.astuple, parts))))
    # Equal lists from different parts become one tuple, which is how the renderer recognises them.
    shared: dict[tuple[Row, ...], tuple[Row, ...]] = {}
    by_id = {key: shared.setdefault(rows, rows) for key, rows in distinct(frames.persistent).items()}
    return structs.replace(frames, persistent=[by_id[id(rows)] for rows in frames.persistent])


def _take(frames: Frames, order: Integers) -> Frames:
    def take(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: take(column) for name, column in values.items()}
        return [values[row] for row in order.tolist()] if isinstance(values, list) else values[order]

    return Frames(*map(take, structs.astuple(frames)))


def distinct(lists: list[tuple[Row, ...]]) -> dict[int, tuple[Row, ...]]:
    """The different tuples among the frames', by identity."""
    return dict(zip(map(id, lists), lists))


def _with_older_subtasks(dataset: Dataset, episode: Episode, frames: Frames) -> Frames:
    """Turn each change of the `subtask_index` column into the row that newer datasets would have."""
    marked = np.flatnonzero(frames.subtask_index >= 0)
    if dataset.subtasks is None or not len(marked):
        return frames
    lists = distinct(frames.persistent)
    if any(row.style == "subtask" for rows in lists.values() for row in rows):
        return frames
    changes = marked[np.diff(frames.subtask_index[marked], prepend=-1) != 0]
    texts = look_up(dataset.subtasks, "subtask", episode, frames.subtask_index[changes], frames.frame_index[changes])
    added = tuple(Row("assistant", text, "subtask", to_float32(t)) for text, t in zip(texts, frames.timestamp[changes]))
    longer = {key: rows + added for key, rows in lists.items()}
    return structs.replace(frames, persistent=[longer[id(rows)] for rows in frames.persistent])


def look_up(labels: dict[int, str], what: str, episode: Episode, indices: Integers, frames: Integers) -> list[str]:
    try:
        return list(map(labels.__getitem__, indices.tolist()))
    except KeyError as missing:
        raise EpisodeError(
            f"Episode {episode.index}, frame {frames[indices == missing.args[0]][0]}: {what}_index {missing} is not "
            f"in the table of {what}s under meta/. Add it, or restore the table.",
            f"unknown {what}",
        ) from None
