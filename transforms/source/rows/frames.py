"""An episode's frames as columns: in order, complete, and without their pictures."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from robobake.schemas.dataset import Episode
from robobake.schemas.errors import EpisodeError, MissingDataError
from robobake.schemas.language import Row
from robobake.transforms.source.rows.columns import Floats, Integers

Rows = tuple[Row, ...]


class Frames(Struct, frozen=True):
    """Columns with one entry for each frame."""

    index: Integers
    frame_index: Integers  # -1 where the file has no such column
    timestamp: Floats
    task_index: Integers  # negative where an imported task has taken the table's place
    subtask_index: Integers  # -1 where there is none
    row_group: Integers  # the position of the frame's row group among its episode's
    row: Integers  # and its row in that row group
    persistent: list[Rows]
    events: list[Rows]
    arrays: dict[str, NDArray[Any]]
    texts: dict[str, list[Any]]
    annotation_columns: dict[str, list[Any]] = {}  # those that the dataset's readers ask for, unchecked
    marks: dict[str, Floats] = {}  # imported numbers, such as `success`, which no sample holds; NaN is no value


def distinct(lists: list[Rows]) -> dict[int, Rows]:
    """The different tuples among the frames', by identity."""
    return dict(zip(map(id, lists), lists))


def join_chunks(episode: Episode, chunks: list[Frames]) -> Frames:
    """Put an episode's frames in order, and check that each is there once."""
    found = sum(len(chunk.index) for chunk in chunks)
    if found < max(episode.length, 1):
        raise MissingDataError(
            f"Episode {episode.index} has {found} of its {episode.length} frames in the data files. "
            "Finish the download, or choose the complete episodes with --episodes.",
            "missing frames",
        )
    frames = chunks[0] if len(chunks) == 1 else _concatenate(chunks)
    if (frames.frame_index >= 0).all():
        return _in_order(episode, frames, frames.frame_index, "frame")
    frames = _in_order(episode, frames, frames.index, "index")
    return structs.replace(frames, frame_index=np.arange(found))


def _in_order(episode: Episode, frames: Frames, numbers: Integers, called: str) -> Frames:
    if (numbers[1:] > numbers[:-1]).all():
        return frames
    order = np.argsort(numbers, kind="stable")
    ordered = numbers[order]
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeats):
        raise EpisodeError(
            f"Episode {episode.index} has {called} {repeats[0]} more than once in the data files. "
            "Remove the copy, or choose the other episodes with --episodes.",
            "repeated frame",
        )
    return Frames(*(_take(values, order) for values in structs.astuple(frames)))


def _take(values: Any, order: Integers) -> Any:
    if isinstance(values, dict):
        return {name: _take(column, order) for name, column in values.items()}
    if isinstance(values, list):
        return [values[row] for row in order.tolist()]
    return values[order]


def _concatenate(chunks: list[Frames]) -> Frames:
    by_field = zip(*map(structs.astuple, chunks))
    frames = Frames(*map(_join, by_field))
    # Equal lists from different chunks become one tuple, which is how the renderer recognises them.
    first_equal: dict[Rows, Rows] = {}
    shared = {key: first_equal.setdefault(rows, rows) for key, rows in distinct(frames.persistent).items()}
    return structs.replace(frames, persistent=[shared[id(rows)] for rows in frames.persistent])


def _join(columns: Sequence[Any]) -> Any:
    first = columns[0]
    if isinstance(first, dict):
        return {name: _join([column[name] for column in columns]) for name in first}
    if isinstance(first, list):
        return list(chain.from_iterable(columns))
    return np.concatenate(columns)
