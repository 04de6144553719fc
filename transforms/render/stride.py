"""Which rows `--stride` keeps."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from robobake.schemas.language import Row
from robobake.transforms.source.rows.columns import Integers
from robobake.transforms.source.rows.frames import Frames


def strided_rows(frames: Frames, stride: int) -> Integers:
    """Every nth row, and each one that has an event or on which a persistent row starts or ends."""
    rows = np.arange(len(frames.index))
    if stride == 1:
        return rows
    on_stride = rows % stride == 0
    has_events = np.fromiter(map(bool, frames.events), bool)
    return np.flatnonzero(on_stride | has_events | _changes_an_annotation(frames))


def _changes_an_annotation(frames: Frames) -> NDArray[np.bool_]:
    """For each frame, whether a persistent row has started or ended since the frame before."""
    times = frames.timestamp.astype(np.float32).astype(np.float64)  # the precision at which annotations store theirs
    persistent = frames.persistent
    changes = np.zeros(len(times), bool)
    for first, stop in pairwise(_list_boundaries(persistent)):
        edges = [row.timestamp for row in persistent[first]]
        edges += [row.end for row in persistent[first] if row.end is not None]
        passed_so_far = np.searchsorted(np.sort(edges), times[first:stop], side="right")
        changes[first + 1 : stop] = np.diff(passed_so_far) > 0
        if first > 0:  # where frames have lists of their own, a row also starts when it first appears
            before = _started_by(times[first - 1], persistent[first - 1])
            now = _started_by(times[first], persistent[first])
            has_ended = any(row.has_ended(times[first]) and not row.has_ended(times[first - 1]) for row in before)
            changes[first] = has_ended or bool(now - before)
    return changes


def _list_boundaries(persistent: Sequence[Sequence[Row]]) -> list[int]:
    """The edges of the runs of frames that share one list of persistent rows, from 0 to the number of frames."""
    identities = np.fromiter(map(id, persistent), np.int64)
    changes = np.flatnonzero(np.diff(identities)) + 1
    return [0, *changes.tolist(), len(persistent)]


def _started_by(time: float, rows: Iterable[Row]) -> set[Row]:
    return {row for row in rows if row.timestamp <= time}
