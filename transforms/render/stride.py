"""Which rows `--stride` keeps."""

from itertools import pairwise

import numpy as np

from robobake.transforms.source.columns import Integers
from robobake.transforms.source.frames import Frames


def strided_rows(frames: Frames, stride: int) -> Integers:
    """Every nth row, and each one that has an event or on which a persistent row starts."""
    rows = np.arange(len(frames.index))
    if stride == 1:
        return rows
    keep = (rows % stride == 0) | np.fromiter(map(bool, frames.events), bool)
    times, lists = frames.timestamp.astype(np.float32), frames.persistent
    changes = np.flatnonzero(np.diff(np.fromiter(map(id, lists), np.int64))) + 1
    for first, stop in pairwise([0, *changes.tolist(), len(rows)]):
        started = np.searchsorted(np.sort([row.timestamp for row in lists[first]]), times[first:stop], "right")
        keep[first + 1 : stop] |= np.diff(started) > 0
        if first:  # where frames have lists of their own, a row also starts when it first appears
            before, now = ({row for row in lists[at] if row.timestamp <= times[at]} for at in (first - 1, first))
            keep[first] |= bool(now - before)
    return np.flatnonzero(keep)
