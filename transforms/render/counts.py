"""What an episode holds, counted and laid out in time, and how much of it the samples use."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress

from robobake.recipes import Rendering
from robobake.schemas.findings import Counts, add
from robobake.schemas.grounding import marks_in
from robobake.schemas.language import CAMERA_STYLES, Row
from robobake.transforms.render.blanks import remark_on_blanks
from robobake.transforms.source.rows.frames import Frames, distinct


def event_kind(row: Row) -> str:
    """What a report calls an event: `speech`, `interjection`, `vqa on observation.images.front`."""
    if row.style:
        kind = row.style
    elif "say" in row.tool_names:
        kind = "speech"
    elif row.tool_names:
        kind = f"tool call {row.tool_names[0]}"
    else:
        kind = "tool call"
    return f"{kind} on {row.camera}" if row.camera else kind


def count_annotations(counts: Counts, frames: Frames) -> None:
    """Fill in what an episode offers, whatever the recipe: its rows by style, and its events by kind."""
    counts.annotated_frames = sum(map(any, zip(frames.persistent, frames.events)))
    counts.unannotated_frames = len(frames.index) - counts.annotated_frames
    for row in _persistent_rows(frames):
        add(counts.persistent_rows, str(row.style))
    counts.rephrasings_available = counts.persistent_rows.get("task_aug", 0)
    for events in filter(None, frames.events):
        for row in events:
            add(counts.event_rows, row.style or "(no style)")
        for kind in set(map(event_kind, events)):
            add(counts.events_available, kind)


def _persistent_rows(frames: Frames) -> Collection[Row]:
    """The list that the frames share; or, where their lists differ, each row once."""
    row_lists = list(distinct(frames.persistent).values())
    if len(row_lists) == 1:
        return row_lists[0]
    return set(chain.from_iterable(row_lists))


def count_samples(
    counts: Counts,
    episode: int,
    frames: Frames,
    rows: Sequence[int],
    renderings: Sequence[Rendering],
    uses: Mapping[Rendering, int],
) -> None:
    """Fill in what an episode's samples hold.

    `rows` and `renderings` have an entry for each sample, and `uses` says how many samples share each rendering.
    """
    counts.samples = len(rows)
    rephrasings: set[Row] = set()
    for rendering, samples in uses.items():
        _count_rendering(counts, rendering, samples)
        rephrasings.update([row for row in rendering.rows if row.style == "task_aug"])
    if any(rendering.blanks for rendering in uses):
        remark_on_blanks(counts, episode, frames.frame_index[rows].tolist(), renderings, uses)
    counts.rephrasings_used = len(rephrasings)
    counts.events_used = _events_used(frames, rows, renderings)


def _count_rendering(counts: Counts, rendering: Rendering, samples: int) -> None:
    if rendering.fallback:
        counts.fallbacks += samples
    elif rendering.branch is not None:
        add(counts.branches, rendering.branch, samples)
    for turn in rendering.empty_targets:
        add(counts.empty_targets, f"the {turn.role} turn at line {turn.line}", samples)


def count_absolute_coordinates(uses: Mapping[Rendering, int]) -> int:
    """The samples with a point or box that is not a fraction of the picture, and that resizing may make wrong."""
    return sum(samples for rendering, samples in uses.items() if _has_absolute_coordinates(rendering))


def _has_absolute_coordinates(rendering: Rendering) -> bool:
    for row in rendering.rows:
        is_answer = row.style in CAMERA_STYLES and row.role != "user"
        if is_answer and not all(mark.fractional for mark in marks_in(row.content)):
            return True
    return False


def _events_used(frames: Frames, rows: Sequence[int], renderings: Sequence[Rendering]) -> dict[str, int]:
    """For each kind of event, how many samples show one that belongs to their own frame."""
    events_by_sample = list(map(frames.events.__getitem__, rows))
    # Most frames have no events, and `compress` passes over them without a step in Python.
    samples_with_events = compress(zip(events_by_sample, renderings), events_by_sample)
    used: Counter[str] = Counter()
    for events, rendering in samples_with_events:
        kinds_shown = {event_kind(row) for row in rendering.rows if row in events}
        for kind in kinds_shown:
            used[kind] += 1
    return dict(used)
