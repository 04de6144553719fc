"""`--annotations`: placing an episode's labels on its frames."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from robobake.schemas.language import EVENTS, Row, parse_rows
from robobake.transforms.source.annotations.episode_view import EpisodeView
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.label_files import content_of
from robobake.transforms.source.annotations.label_rows import Label, Moment, parse_labels
from robobake.transforms.source.annotations.label_tables import label_error, read_label_table
from robobake.transforms.source.annotations.reader import Annotations, Found, Reader
from robobake.transforms.source.annotations.spans import (
    KNOWN_STYLES,
    REPHRASING,
    SPEECH,
    Span,
    usual_role,
    without_overlaps,
)
from robobake.transforms.source.dataset import Source
from robobake.transforms.source.meta.meta_files import typed

_MAX_CUSTOM_STYLES = 100
_COLUMNS_NAMED = 8
_ROUNDING = 0.001  # seconds by which a written time may be later than the frame that it means


class Labels(Reader, frozen=True):
    """All the label files, read as if they were one."""

    name = "--annotations"
    custom_styles: dict[str, str]

    @classmethod
    def of(cls, source: Source, evidence: Evidence) -> Found:
        """Parse and check the files."""
        lengths = {
            episode: typed(record.get("length") or 0, int, f"The length of episode {episode}")
            for episode, record in evidence.records.items()
        }
        by_episode: dict[int, list[Label]] = defaultdict(list)
        custom_styles: dict[str, str] = {}
        for file in source.settings.label_files:
            table = read_label_table(file.name, content_of(file))
            for episode, label in parse_labels(file.name, table.rows, source.dataset.info, lengths):
                by_episode[episode].append(label)
                if label.style not in KNOWN_STYLES:
                    custom_styles.setdefault(label.style, label.place)
                if len(custom_styles) > _MAX_CUSTOM_STYLES:
                    raise label_error(
                        label.place, f"there are more than {_MAX_CUSTOM_STYLES} styles. Check that column."
                    )
            if table.ignored_columns:
                ignored = ", ".join(column or "(no name)" for column in table.ignored_columns[:_COLUMNS_NAMED])
                evidence.notes.append(f"{file.name} has columns that are ignored: {ignored}.")
        return Found(cls(custom_styles), by_episode)

    @property
    def doubtful_styles(self) -> Mapping[str, str]:
        """All that LeRobot does not define."""
        return self.custom_styles

    def read(self, episode: EpisodeView) -> Annotations:
        """A time outside the episode is an error."""
        labels: list[Label] = episode.entry or []
        if not labels:
            return Annotations()
        clock = _Clock(episode)
        spans = _spans([label for label in labels if not label.is_event], clock, episode)
        events = _events([label for label in labels if label.is_event], clock, episode)
        return Annotations(spans, events)


class _Clock:
    """Finds the frames of one episode by the seconds since its first."""

    def __init__(self, episode: EpisodeView) -> None:
        timestamps = episode.frames.timestamp
        self._episode = episode
        self._frames = int(episode.frames.frame_index[-1] - episode.frames.frame_index[0]) + 1
        self._period = 1 / episode.dataset.info.fps
        self._elapsed = np.maximum.accumulate(timestamps - timestamps[0])
        self._duration = float(self._elapsed[-1]) + self._period
        self._rounding = min(_ROUNDING, self._period / 4)

    def start(self, label: Label) -> int:
        """The first frame at or after a span's start."""
        return self._first_from(self._checked_start(label))

    def end(self, label: Label) -> int | None:
        """The first frame after a span; None if the label does not say."""
        end = label.end
        if end is None:
            return None
        if end.value > (self._frames if end.is_frame else self._duration + self._period / 2):
            raise self._outside(label, "ends", end, "Correct it; a span without an end can last to the last frame.")
        start = label.start
        is_comparable = start is not None and start.is_frame == end.is_frame
        if (start and is_comparable and end.value < start.value) or self._first_from(end) < self.start(label):
            raise label_error(label.place, "the label ends before it starts. Correct one of the two.")
        return self._first_from(end)

    def nearest(self, label: Label) -> int:
        """An event's frame."""
        start = self._checked_start(label)
        return self._first_from(start) if start.is_frame else int(np.abs(self._elapsed - start.value).argmin())

    def _checked_start(self, label: Label) -> Moment:
        start = label.start or Moment(0, is_frame=True)
        if start.value > (self._frames - 1 if start.is_frame else self._duration + self._rounding):
            raise self._outside(label, "starts", start, "Correct the time or the episode.")
        return start

    def _first_from(self, moment: Moment) -> int:
        if moment.is_frame:
            return self._episode.position(int(moment.value))
        return int(np.searchsorted(self._elapsed, moment.value - self._rounding))

    def _outside(self, label: Label, verb: str, moment: Moment, way_out: str) -> Exception:
        when = f"frame {moment.value:.0f}" if moment.is_frame else f"{moment.value:g} s"
        extent = f"lasts {self._duration:.2f} s, in {self._frames} frames"
        return label_error(
            label.place, f"the label {verb} at {when}, but episode {self._episode.index} {extent}. {way_out}"
        )


def _spans(labels: Sequence[Label], clock: _Clock, episode: EpisodeView) -> list[Span]:
    starts = [clock.start(label) for label in labels]
    starts_by_style: dict[str, list[int]] = defaultdict(list)
    for start, label in sorted(zip(starts, labels), key=lambda pair: pair[0]):
        starts_by_style[label.style].append(start)
    spans = []
    for start, label in zip(starts, labels):
        end = clock.end(label)
        if end is None:
            later = starts_by_style[label.style]
            following = bisect_right(later, start)
            end = later[following] if following < len(later) else episode.length
        spans.append(Span(start, end, label.text, label.style, label.role, label.file))
    _remark_on_hidden(spans, episode)
    return spans


def _remark_on_hidden(spans: Sequence[Span], episode: EpisodeView) -> None:
    lanes: dict[tuple[str, str | None, str], list[Span]] = defaultdict(list)
    for number, span in enumerate(spans):
        numbered = structs.replace(span, text=str(number))
        lanes[span.style, span.role, numbered.text if span.style == REPHRASING else ""].append(numbered)
    shown = {int(piece.text) for lane in lanes.values() for piece in without_overlaps(lane, episode.length)}
    for number, span in enumerate(spans):
        if number not in shown:
            words = "of the labels show on no frame: they are too short, or others of their style cover them."
            episode.counts.remark(words, episode.index, span.start)


def _events(labels: Sequence[Label], clock: _Clock, episode: EpisodeView) -> list[tuple[int, Row]]:
    """Every event that can have its own frame gets it, before the others look for a free one."""
    taken: dict[tuple[str, str | None, str], set[int]] = defaultdict(set)  # by style, camera and role
    events: list[tuple[int, Row]] = []

    def place(label: Label, frame: int) -> bool:
        rows = _event_rows(label)
        lanes = [taken[label.style, label.camera, row.role] for row in rows]
        if any(frame in lane for lane in lanes):
            return False
        for lane, row in zip(lanes, rows):
            lane.add(frame)
            events.append((frame, row))
        return True

    wishes = sorted(((clock.nearest(label), label) for label in labels), key=lambda wish: wish[0])
    crowded_out = [(frame, label) for frame, label in wishes if not place(label, frame)]
    for wanted, label in crowded_out:
        if not any(place(label, frame) for frame in range(wanted + 1, episode.length)):
            reason = f"other {label.style} labels take its frame and all those after it. Give it an earlier start."
            raise label_error(label.place, reason)
        words = "of the labelled events moved to the next free frame, since another of their kind had theirs."
        episode.counts.remark(words, episode.index, wanted)
    for frame, label in wishes:
        if label.end:
            episode.counts.remark("of the labelled events have an end, but last one frame.", episode.index, frame)
    return events


def _event_rows(label: Label) -> list[Row]:
    role = label.role or usual_role(label.style)
    if label.style == SPEECH:
        call = {"type": "function", "function": {"name": "say", "arguments": {"text": label.text}}}
        (row,) = parse_rows([{"role": role, "tool_calls": [call]}], EVENTS)
        return [structs.replace(row, origin=label.file)]
    answer = Row(role, label.text, label.style, camera=label.camera, origin=label.file)
    if label.question is None:
        return [answer]
    return [structs.replace(answer, role="user", content=label.question), answer]
