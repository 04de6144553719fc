"""An episode's annotations in time, for the manifest and the preview."""

from bisect import bisect_right
from collections.abc import Container, Iterator
from itertools import chain

from robobake.schemas.findings import Entry, Timeline
from robobake.schemas.language import Row
from robobake.transforms.render.counts import event_kind
from robobake.transforms.source.rows.frames import Frames, distinct

_MAX_ENTRIES = 400  # of a timeline
_MAX_ENTRY_TEXT = 300


def timeline(episode: int, task: str, frames: Frames, shown: Container[Row] | None) -> Timeline:
    """An episode's annotations in time; with `shown`, only those. A crowded timeline ends early."""
    entries = [*_lasting_entries(frames, shown), *_event_entries(frames, shown)]
    entries.sort(key=lambda entry: entry.time)
    if len(entries) > _MAX_ENTRIES:
        first_left_out = entries[_MAX_ENTRIES]
        return Timeline(episode, task, first_left_out.time, entries[:_MAX_ENTRIES])
    return Timeline(episode, task, float(frames.timestamp[-1]), entries)


def _lasting_entries(frames: Frames, shown: Container[Row] | None) -> Iterator[Entry]:
    row_lists = distinct(frames.persistent).values()
    rows = [row for row in dict.fromkeys(chain.from_iterable(row_lists)) if row.style != "task_aug"]  # each once
    starts: dict[str, list[float]] = {}
    for row in sorted(rows, key=lambda row: row.timestamp):
        starts.setdefault(event_kind(row), []).append(row.timestamp)
    for row in rows:
        if shown is None or row in shown:
            yield _entry(row, row.timestamp, lasting=True, end=_end(row, starts[event_kind(row)]))


def _end(row: Row, starts_in_lane: list[float]) -> float | None:
    """A row without an end of its own gives way to the next, even to one that the timeline does not show."""
    if row.end is not None:
        return row.end
    following = bisect_right(starts_in_lane, row.timestamp)
    return starts_in_lane[following] if following < len(starts_in_lane) else None


def _event_entries(frames: Frames, shown: Container[Row] | None) -> Iterator[Entry]:
    for time, events in zip(frames.timestamp.tolist(), frames.events):
        for row in events:
            if shown is None or row in shown:
                yield _entry(row, time, lasting=False)


def _entry(row: Row, time: float, lasting: bool, end: float | None = None) -> Entry:
    text = row.content or " ".join(row.tool_calls)
    return Entry(time, event_kind(row), text[:_MAX_ENTRY_TEXT], lasting, end, row.origin)
