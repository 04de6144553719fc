"""Language rows, their styles, and the frame that a recipe renders."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Final, Literal

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.errors import EpisodeError

Column = Literal["language_persistent", "language_events"]
PERSISTENT: Final = "language_persistent"
EVENTS: Final = "language_events"

# The styles that LeRobot defines, and the column in which each belongs. A dataset may add its own.
STYLES: Mapping[str | None, Column] = {
    "subtask": PERSISTENT,
    "plan": PERSISTENT,
    "memory": PERSISTENT,
    "motion": PERSISTENT,
    "task_aug": PERSISTENT,
    "interjection": EVENTS,
    "vqa": EVENTS,
    "trace": EVENTS,
    None: EVENTS,  # speech and other tool calls
}
CAMERA_STYLES = ("vqa", "trace")  # those whose rows are about one camera's view

# Prompts show the list of tools, so it has to be the one that LeRobot assumes, word for word.
DEFAULT_TOOLS: list[dict[str, Any]] = [
    {
        "type": "function",
        "function": {
            "name": "say",
            "description": "Speak a short utterance to the user via the TTS executor.",
            "parameters": {
                "type": "object",
                "properties": {"text": {"type": "string", "description": "The verbatim text to speak."}},
                "required": ["text"],
            },
        },
    }
]


class Row(Struct, frozen=True, gc=False):
    """One annotation. Events have no time of their own, and keep a `timestamp` of 0."""

    role: str
    content: str | None = None
    style: str | None = None
    timestamp: float = 0.0
    camera: str | None = None
    tool_calls: tuple[str, ...] = ()  # as JSON, which keeps a row hashable
    tool_names: tuple[str, ...] = ()
    end: float | None = None  # of a span, exclusive; without one a row lasts until the next of its style
    origin: str | None = None  # the label file, column or form that it came from; None for the language columns

    def has_ended(self, t: float) -> bool:
        """Whether it is a span that is over at time `t`."""
        return self.end is not None and self.end <= t


class Frame(Struct, frozen=True):
    """All that a recipe can see of one frame."""

    index: int
    timestamp: float
    task: str = ""
    persistent: tuple[Row, ...] = ()
    events: tuple[Row, ...] = ()

    @classmethod
    def from_item(cls, item: Mapping[str, Any]) -> "Frame":
        """Take a `LeRobotDataset` item, or any mapping with its keys."""
        return cls(
            index=int(item["index"]),
            timestamp=to_float32(item["timestamp"]),
            task=item.get("task") or "",
            persistent=parse_rows(item.get(PERSISTENT), PERSISTENT),
            events=parse_rows(item.get(EVENTS), EVENTS),
        )


def to_float32(seconds: float) -> float:
    """Times are compared at a frame's precision; otherwise a row could start one frame late."""
    return float(np.float32(float(seconds)))


def parse_rows(items: Iterable[Any] | None, column: Column) -> tuple[Row, ...]:
    """Check one frame's list from `column`."""
    rows = []
    for item in items or ():
        if item is None:
            continue
        try:
            rows.append(_parse_row(item, column))
        except _BadRowError as reason:
            message = f"a row of {column} {reason}. Correct the row: {item!r:.200}"
            raise EpisodeError(message, "language row") from None
    return tuple(rows)


class _BadRowError(Exception):
    """Says what is wrong, in words that follow "a row"."""


def _parse_row(item: Any, column: Column) -> Row:
    if not isinstance(item, dict):
        raise _BadRowError("is not a struct")
    role = item.get("role")
    content = item.get("content")
    style = item.get("style")
    camera = item.get("camera") or None
    if not role:
        raise _BadRowError("has no role")
    for text in (role, content, style, camera):
        if text is not None and not isinstance(text, str):
            raise _BadRowError("has a role, content, style or camera that is not text")
    if style in STYLES:
        _check_standard_style(style, camera, column)
    timestamp = _parse_timestamp(item) if column == PERSISTENT else 0.0

    stored_calls = item.get("tool_calls")
    if not stored_calls:
        return Row(role, content, style, timestamp, camera)
    try:
        calls = _parse_calls(stored_calls)
        calls_as_json = tuple(msgspec.json.encode(call).decode() for call in calls)
    except (TypeError, ValueError, RecursionError, msgspec.DecodeError):
        raise _BadRowError("has a tool call that is not a JSON object") from None
    return Row(role, content, style, timestamp, camera, calls_as_json, _tool_names(calls))


def _check_standard_style(style: str | None, camera: str | None, column: Column) -> None:
    if STYLES[style] != column:
        raise _BadRowError(f"has the style {style!r}, which belongs in {STYLES[style]}")
    if style in CAMERA_STYLES and camera is None:
        raise _BadRowError(f"has the style {style!r}, so it must name its camera")
    if style not in CAMERA_STYLES and camera is not None:
        raise _BadRowError(f"has the style {style!r}, so its camera must be null")


def _parse_timestamp(item: dict[str, Any]) -> float:
    try:
        timestamp = to_float32(item["timestamp"])
    except (KeyError, TypeError, ValueError):
        timestamp = math.nan
    if not math.isfinite(timestamp):
        raise _BadRowError("has no timestamp")
    return timestamp


def _parse_calls(stored_calls: Any) -> list[dict[str, Any]]:
    """Calls are stored as structs or as JSON, either one by one or as a whole list."""
    calls = []
    for stored in _decode_if_json(stored_calls) or ():
        if stored is None:
            continue
        call = _without_padding(stored) if isinstance(stored, dict) else _decode_if_json(stored)
        if not isinstance(call, dict):
            raise TypeError
        calls.append(call)
    return calls


def _tool_names(calls: list[dict[str, Any]]) -> tuple[str, ...]:
    functions = [call.get("function") for call in calls]
    return tuple(str(function.get("name")) for function in functions if isinstance(function, dict))


def _decode_if_json(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, str | bytes) else value


def _without_padding(value: Any) -> Any:
    """Parquet gives every struct the fields of all the others in its file, as nulls."""
    if isinstance(value, dict):
        return {key: _without_padding(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_padding(item) for item in value]
    return value
