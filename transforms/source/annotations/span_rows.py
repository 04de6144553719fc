"""From spans, which count frames, to rows, which recipes find by time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from robobake.schemas.language import Row
from robobake.transforms.source.annotations.episode_view import damaged
from robobake.transforms.source.annotations.spans import REPHRASING, Span, usual_role
from robobake.transforms.source.rows.frames import Frames, Rows


def span_rows(spans: Sequence[Span], frames: Frames, fps: float, origin: str) -> list[Row]:
    """Rows that are active on exactly the spans' frames. `origin` is for the spans that have none."""
    if not spans:
        return []
    times = frames.timestamp.astype(np.float32)
    latest = times[-1]
    if np.count_nonzero(times[1:] <= times[:-1]):
        latest = times.max()
        times = _untangled(times, spans)
    edges: list[float] = [*times.tolist(), float(latest) + 1 / fps]
    return [
        Row(
            role=span.role or usual_role(span.style),
            content=span.text,
            style=span.style,
            timestamp=edges[span.start],
            end=edges[span.end],
            origin=span.origin or origin,
        )
        for span in spans
    ]


def _untangled(times: NDArray[np.float32], spans: Sequence[Span]) -> NDArray[np.float32]:
    """For each frame, the earliest time from there on. Times may repeat or go back, except across a span's edge."""
    earliest_from = np.minimum.accumulate(times[::-1])[::-1]
    latest_until = np.maximum.accumulate(times)
    for span in spans:
        for edge in (span.start, span.end):
            if 0 < edge < len(times) and latest_until[edge - 1] >= earliest_from[edge]:
                raise damaged("the timestamps do not increase where a span starts or ends")
    return earliest_from


def rows_by_frame(rows: Sequence[Row], frames: Frames) -> list[Rows]:
    """The frames share one tuple, unless the rephrasings change: those are drawn from a list whatever the time."""
    lifetimes = {(row.timestamp, row.end) for row in rows if row.style == REPHRASING}
    length = len(frames.index)
    if not lifetimes:
        return [tuple(rows)] * length
    times = frames.timestamp.astype(np.float32).astype(np.float64)
    edges = {0, length}
    for lifetime in lifetimes:
        edges.update(int(np.count_nonzero(times < time)) for time in lifetime if time is not None)
    by_frame: list[Rows] = []
    for start, end in pairwise(sorted(edges)):
        time = float(times[start])
        holding = (
            row for row in rows if row.style != REPHRASING or (row.timestamp <= time and not row.has_ended(time))
        )
        by_frame += [tuple(holding)] * (end - start)
    return by_frame
