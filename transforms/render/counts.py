"""Counting what an episode holds, and how much of it the samples use."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import compress

from robobake.recipes import Rendering
from robobake.schemas.findings import Counts, Entry, Timeline, add
from robobake.schemas.grounding import marks_in
from robobake.schemas.language import CAMERA_STYLES, Row
from robobake.transforms.source.frames import Frames, distinct

_MAX_ENTRIES = 400
_MAX_ENTRY_TEXT = 300


def event_kind(row: Row) -> str:
    """What a report calls an event: `speech`, `interjection`, `vqa on observation.images.front`."""
    kind = row.style or ("speech" if "say" in row.tool_names else " ".join(("tool call", *row.tool_names[:1])))
    return f"{kind} on {row.camera}" if row.camera else kind


def count_annotations(counts: Counts, frames: Frames) -> None:
    counts.annotated_frames = sum(map(any, zip(frames.persistent, frames.events)))
    lists = list(distinct(frames.persistent).values())
    for row in lists[0] if len(lists) == 1 else {row for rows in lists for row in rows}:
        add(counts.persistent_rows, str(row.style))
    counts.rephrasings_available = counts.persistent_rows.get("task_aug", 0)
    for events in filter(None, frames.events):
        for row in events:
            add(counts.event_rows, row.style or "(no style)")
        for kind in set(map(event_kind, events)):
            add(counts.events_available, kind)


def count_samples(
    counts: Counts, frames: Frames, rows: Sequence[int], renderings: Sequence[Rendering], uses: Mapping[Rendering, int]
) -> None:
    counts.samples = len(rows)
    rephrasings = set()
    for rendering, count in uses.items():
        if rendering.fallback:
            counts.fallbacks += count
        elif rendering.branch is not None:
            add(counts.branches, rendering.branch, count)
        for turn in rendering.empty_targets:
            add(counts.empty_targets, f"the {turn.role} turn at line {turn.place.rpartition(' ')[2]}", count)
        rephrasings.update([row for row in rendering.rows if row.style == "task_aug"])
        answers = [row.content for row in rendering.rows if row.style in CAMERA_STYLES and row.role != "user"]
        if answers and not all(mark.fractional for answer in answers for mark in marks_in(answer)):
            counts.absolute_coordinates += count
    counts.rephrasings_used = len(rephrasings)
    events = list(map(frames.events.__getitem__, rows))
    used: Counter[str] = Counter()
    for own, rendering in compress(zip(events, renderings), events):
        for kind in {event_kind(row) for row in rendering.rows if row in own}:
            used[kind] += 1
    counts.events_used = dict(used)


def timeline(episode: int, task: str, frames: Frames, shown: Container[Row] | None) -> Timeline:
    """An episode's annotations in time; with `shown`, only those."""
    lasting = dict.fromkeys(row for rows in distinct(frames.persistent).values() for row in rows)
    rows = [(row.timestamp, row, True) for row in lasting if row.style != "task_aug"]
    rows += [(t, row, False) for t, events in zip(frames.timestamp.tolist(), frames.events) for row in events]
    entries = [
        Entry(t, event_kind(row), (row.content or " ".join(row.tool_calls))[:_MAX_ENTRY_TEXT], is_lasting)
        for t, row, is_lasting in rows
        if shown is None or row in shown
    ]
    entries.sort(key=lambda entry: entry.time)
    end = entries[_MAX_ENTRIES].time if len(entries) > _MAX_ENTRIES else float(frames.timestamp[-1])
    return Timeline(episode, task, end, entries[:_MAX_ENTRIES])
