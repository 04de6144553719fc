"""The texts of tasks and subtasks. Each worker reads their tables itself, since they can be too large to send."""

import numpy as np
from msgspec import structs

from robobake.schemas.dataset import Episode, File
from robobake.schemas.errors import EpisodeError
from robobake.schemas.language import Row, to_float32
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.meta.metadata import read_labels
from robobake.transforms.source.open_files import OpenFiles, Shelf
from robobake.transforms.source.rows.columns import Integers
from robobake.transforms.source.rows.frames import Frames, distinct

_TABLES: Shelf[dict[int, str]] = Shelf(2)


def tasks_of(dataset: Dataset, episode: Episode, frames: Frames, open_files: OpenFiles) -> list[str]:
    """Each frame's task."""
    return _look_up(task_table(dataset, open_files), "task", episode, frames.task_index, frames.frame_index)


def task_table(dataset: Dataset, open_files: OpenFiles) -> dict[int, str]:
    """Each task's text, by its index."""
    return _table(dataset, dataset.task_table, "task", open_files)


def with_older_subtasks(dataset: Dataset, episode: Episode, frames: Frames, open_files: OpenFiles) -> Frames:
    """Turn each change of the `subtask_index` column into the row that newer datasets would have."""
    if dataset.subtask_table is None:
        return frames
    marked = np.flatnonzero(frames.subtask_index >= 0)
    lists = distinct(frames.persistent)
    if not len(marked) or any(row.style == "subtask" for rows in lists.values() for row in rows):
        return frames
    changes = marked[np.diff(frames.subtask_index[marked], prepend=-1) != 0]
    subtasks = _table(dataset, dataset.subtask_table, "subtask", open_files)
    texts = _look_up(subtasks, "subtask", episode, frames.subtask_index[changes], frames.frame_index[changes])
    times = map(to_float32, frames.timestamp[changes])
    added = tuple(Row("assistant", text, "subtask", time, origin="subtask_index") for text, time in zip(texts, times))
    longer = {key: rows + added for key, rows in lists.items()}
    return structs.replace(frames, persistent=[longer[id(rows)] for rows in frames.persistent])


def _table(dataset: Dataset, file: File, what: str, open_files: OpenFiles) -> dict[int, str]:
    return open_files.on(_TABLES).get((dataset.store, file), lambda: read_labels(dataset.store, file, what))


def _look_up(labels: dict[int, str], what: str, episode: Episode, indices: Integers, frames: Integers) -> list[str]:
    try:
        return list(map(labels.__getitem__, indices.tolist()))
    except KeyError as missing:
        frame = frames[indices == missing.args[0]][0]
        raise EpisodeError(
            f"Episode {episode.index}, frame {frame}: {what}_index {missing} is not "
            f"in the table of {what}s under meta/. Add it, or restore the table.",
            f"unknown {what}",
        ) from None
