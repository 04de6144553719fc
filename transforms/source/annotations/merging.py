"""Where all annotations end: as an episode's rows, tasks and marks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import numpy as np
from msgspec import Struct, structs

from robobake.schemas.dataset import Episode
from robobake.schemas.errors import EpisodeError
from robobake.schemas.findings import Counts
from robobake.schemas.language import Row
from robobake.transforms.source.annotations.episode_view import EpisodeView
from robobake.transforms.source.annotations.reader import SUCCESS, Annotations, Form, Reader
from robobake.transforms.source.annotations.span_rows import rows_by_frame, span_rows
from robobake.transforms.source.annotations.spans import REPHRASING, SPEECH, TASK, Span, without_overlaps
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.columns import Floats
from robobake.transforms.source.rows.frames import Frames, Rows, distinct
from robobake.transforms.source.rows.labels import tasks_of

Tally = Counter[tuple[str, str]]  # by origin, then by what is counted, such as `subtask row`


class AnnotatedEpisode(Struct, frozen=True):
    """An episode with all its annotations."""

    frames: Frames
    tasks: list[str]  # each frame's
    imported: Tally


def annotate(
    dataset: Dataset, episode: Episode, frames: Frames, counts: Counts, open_files: OpenFiles
) -> AnnotatedEpisode:
    """For each style, the first to have it wins: label files, `--language`, the language columns, a known form."""
    merge = _Merge(frames, tasks_of(dataset, episode, frames, open_files), dataset.info.fps)
    for reader in dataset.readers:
        view = EpisodeView(dataset, episode.index, frames, episode.annotations.get(reader.name), open_files, counts)
        try:
            merge.add(reader, reader.read(view))
        except EpisodeError as error:
            if not isinstance(reader, Form):
                raise EpisodeError(f"Episode {episode.index}: {error}. Correct the dataset.", error.kind) from None
            words = f"of the episodes had {reader.name} annotations that were not read: {error.message.rstrip('.')}."
            counts.remark(words, episode.index)
    annotated = merge.result()
    if SUCCESS in annotated.frames.marks:
        failed = frames.frame_index[annotated.frames.marks[SUCCESS] == 0]
        if len(failed):
            counts.remark("frames are marked as failed.", episode.index, int(failed[0]), len(failed))
    return annotated


def _style_of(row: Row) -> str | None:
    return SPEECH if row.style is None and "say" in row.tool_names else row.style


class _Merge:
    """Takes each reader's annotations, in the order of precedence."""

    def __init__(self, frames: Frames, tasks: list[str], fps: float) -> None:
        self._frames = frames
        self._stored_tasks = tasks
        self._fps = fps
        self._styles: set[str | None] = set()  # those that a reader has given
        self._rows: list[Row] = []
        self._events: list[tuple[int, Row]] = []
        self._task_spans: list[Span] = []  # the first to cover a frame wins
        self._marks: dict[str, Floats] = {}
        self._tally: Tally = Counter()

    def add(self, reader: Reader, annotations: Annotations) -> None:
        """If it raises, nothing has been taken."""
        taken = self._styles
        if isinstance(reader, Form) and any(self._frames.persistent):
            taken = taken | {row.style for rows in distinct(self._frames.persistent).values() for row in rows}
        spans = _shown(annotations.spans, taken, len(self._frames.index))
        rows = span_rows([span for span in spans if span.style != TASK], self._frames, self._fps, reader.name)
        events = [(frame, row) for frame, row in annotations.events if _style_of(row) not in taken]

        self._rows += rows
        self._events += events
        for row in chain(rows, (row for _, row in events)):
            style = _style_of(row)
            self._styles.add(style)
            self._tally[row.origin or reader.name, f"{style} row"] += 1
        for span in spans:
            if span.style == TASK:
                self._task_spans.append(span)
                self._tally[span.origin or reader.name, TASK] += bool(span.text)
        for name, values in annotations.marks.items():
            # Where two forms judge a frame, it has succeeded only if both say so.
            self._marks[name] = np.fmin(self._marks[name], values) if name in self._marks else values
            self._tally[reader.name, f"{name} value"] += len(values) - int(np.count_nonzero(np.isnan(values)))

    def result(self) -> AnnotatedEpisode:
        frames = self._frames
        if self._styles:
            frames = structs.replace(frames, persistent=self._persistent(), events=self._all_events())
        if self._marks:
            frames = structs.replace(frames, marks=self._marks)
        tasks = self._stored_tasks
        if self._task_spans:
            tasks = list(tasks)
            task_index = frames.task_index.copy()
            for number, span in enumerate(reversed(self._task_spans), start=2):
                tasks[span.start : span.end] = [span.text] * (span.end - span.start)
                task_index[span.start : span.end] = -number
            frames = structs.replace(frames, task_index=task_index)
        return AnnotatedEpisode(frames, tasks, self._tally)

    def _persistent(self) -> list[Rows]:
        stored = self._frames.persistent
        imported = rows_by_frame(self._rows, self._frames)
        if not any(stored):
            return imported
        keys = list(zip(map(id, stored), map(id, imported)))
        pairs = dict(zip(keys, zip(stored, imported)))
        joined = {key: self._not_replaced(rows) + more for key, (rows, more) in pairs.items()}
        return list(map(joined.__getitem__, keys))

    def _all_events(self) -> list[Rows]:
        stored = self._frames.events
        events = [self._not_replaced(rows) if rows else rows for rows in stored] if any(stored) else list(stored)
        for frame, row in self._events:
            events[frame] += (row,)
        return events

    def _not_replaced(self, rows: Iterable[Row]) -> Rows:
        return tuple(row for row in rows if _style_of(row) not in self._styles)


def _shown(spans: Sequence[Span], taken: Collection[str | None], length: int) -> list[Span]:
    """What is left to show of one reader's spans. Rephrasings hold side by side; other spans take turns."""
    lanes: dict[tuple[str, str | None], list[Span]] = defaultdict(list)
    for span in spans:
        if span.style == TASK or (span.text.strip() and span.style not in taken):
            lanes[span.style, span.role].append(span)
    shown: list[Span] = []
    for (style, _), lane in lanes.items():
        if style == REPHRASING:
            shown += [span for span in lane if span.start < span.end]
        else:
            shown += without_overlaps(lane, length)
    return shown
