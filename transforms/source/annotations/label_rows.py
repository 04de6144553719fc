"""Checking a label file's rows against the dataset, as far as its metadata allows."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from robobake.schemas.dataset import Info, matching_keys
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.language import CAMERA_STYLES, EVENTS, STYLES
from robobake.transforms.source.annotations.label_numbers import Times, whole_number
from robobake.transforms.source.annotations.label_tables import LabelRow, label_error
from robobake.transforms.source.annotations.spans import KNOWN_STYLES, SPEECH, usual_role

_ROLES = ("user", "assistant", "system", "tool")
_LONGEST_VALUE_SHOWN = 60


class Moment(Struct, frozen=True, gc=False):
    """A label's start or end. Only the episode's timestamps can turn seconds into a frame."""

    value: float
    is_frame: bool


class Label(Struct, frozen=True, gc=False):
    """A row that makes sense."""

    file: str
    place: str
    style: str
    text: str
    start: Moment | None
    end: Moment | None
    role: str | None  # None for the style's usual one
    camera: str | None
    question: str | None

    @property
    def is_event(self) -> bool:
        """Whether it belongs to one frame."""
        return self.style == SPEECH or STYLES.get(self.style) == EVENTS


def parse_labels(
    file: str, rows: Sequence[LabelRow], info: Info, lengths: Mapping[int, int]
) -> Iterator[tuple[int, Label]]:
    """Each label with its episode. `lengths` has every episode of the dataset."""
    times = Times(row.cells.get(edge) for row in rows for edge in ("start", "end"))
    cameras = info.cameras
    for row in rows:
        parser = _RowParser(row)
        episode = parser.episode(lengths)
        style = parser.style()
        role = parser.role()
        label = Label(
            file=file,
            place=row.place,
            style=style,
            text=parser.text(),
            start=parser.moment("start", times, lengths[episode] / info.fps, info.fps),
            end=parser.moment("end", times, lengths[episode] / info.fps, info.fps),
            role=None if role == usual_role(style) else role,
            camera=parser.camera(style, cameras),
            question=parser.question(style),
        )
        yield episode, label


class _RowParser:
    def __init__(self, row: LabelRow) -> None:
        self._cells = row.cells
        self._place = row.place

    def episode(self, lengths: Mapping[int, int]) -> int:
        if "episode" not in self._cells:
            raise self._error("this row has no `episode`. Give every row one.")
        episode = self._whole_number("episode")
        if episode not in lengths:
            raise self._error(
                f"the dataset has no episode {episode}. Its episodes run from {min(lengths)} to {max(lengths)}."
            )
        return episode

    def text(self) -> str:
        value = self._cells.get("text")
        if value is None:
            raise self._error("this row has no `text`. Fill it in, or remove the row.")
        return _as_text(value)

    def style(self) -> str:
        written = _as_text(self._cells.get("style", "subtask"))
        standard = re.sub(r"[\s-]+", "_", written.lower())
        return standard if standard in KNOWN_STYLES else written

    def role(self) -> str | None:
        if "role" not in self._cells:
            return None
        role = _as_text(self._cells["role"]).lower()
        if role not in _ROLES:
            raise self._error(unknown("role", role[:_LONGEST_VALUE_SHOWN], _ROLES))
        return role

    def moment(self, edge: str, times: Times, episode_seconds: float, fps: float) -> Moment | None:
        frame = self._whole_number(f"{edge}_frame") if f"{edge}_frame" in self._cells else None
        if edge not in self._cells:
            return None if frame is None else Moment(frame, is_frame=True)
        try:
            seconds = times.seconds(self._cells[edge], episode_seconds)
        except ValueError as reason:
            raise self._bad_value(edge, reason) from None
        if frame is None:
            return Moment(seconds, is_frame=False)
        if abs(seconds - frame / fps) > max(1 / fps, 0.1):  # seconds are often rounded
            raise self._error(f"its {edge} is {seconds:g} s, but frame {frame} is at {frame / fps:g} s. Give only one.")
        return Moment(frame, is_frame=True)

    def camera(self, style: str, cameras: Sequence[str]) -> str | None:
        if style not in CAMERA_STYLES:
            self._refuse_cell("camera", style)
            return None
        short_names = [camera.rpartition(".")[2] for camera in cameras]
        if "camera" not in self._cells:
            if len(cameras) == 1:
                return cameras[0]
            raise self._error(f"a {style} label needs a `camera`. The dataset has {', '.join(short_names) or 'none'}.")
        name = _as_text(self._cells["camera"])
        by_lower_case = {camera.lower(): camera for camera in cameras}
        matches = matching_keys(name, cameras) or [
            by_lower_case[key] for key in matching_keys(name.lower(), by_lower_case)
        ]
        if not matches:
            raise self._error(unknown("camera", name[:_LONGEST_VALUE_SHOWN], cameras if "." in name else short_names))
        if len(matches) > 1:
            raise self._error(f"the camera {name!r} could be {' or '.join(matches)}. Give the full key.")
        return matches[0]

    def question(self, style: str) -> str | None:
        if style != "vqa":
            self._refuse_cell("question", style)
        elif "question" in self._cells:
            return _as_text(self._cells["question"])
        elif "role" not in self._cells:
            raise self._error("a vqa label needs a `question`. Its `text` is the answer.")
        return None

    def _refuse_cell(self, column: str, style: str) -> None:
        if column in self._cells and style in KNOWN_STYLES:  # an unknown style has a better message of its own
            raise self._error(f"a {style} label takes no `{column}`. Leave it empty, or make the `style` vqa.")

    def _whole_number(self, column: str) -> int:
        try:
            return whole_number(self._cells[column])
        except ValueError as reason:
            raise self._bad_value(column, reason) from None

    def _bad_value(self, column: str, reason: ValueError) -> RobobakeError:
        return self._error(f"the {column} {str(self._cells[column])[:_LONGEST_VALUE_SHOWN]!r} {reason}.")

    def _error(self, reason: str) -> RobobakeError:
        return label_error(self._place, reason)


def _as_text(value: Any) -> str:
    """An answer may be a number, or a JSON object such as a box."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
