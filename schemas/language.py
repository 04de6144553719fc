"""Language rows, their styles, and the frame that a recipe renders."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Final, Literal

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.errors import RobobakeError

Column = Literal["language_persistent", "language_events"]
PERSISTENT: Final = "language_persistent"
EVENTS: Final = "language_events"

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
CAMERA_STYLES = ("vqa", "trace")

# Prompts show the catalogue, so it has to be the one that LeRobot assumes, word for word.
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
    return tuple(_parse_row(item, column) for item in items or () if item is not None)


def _parse_row(item: Any, column: Column) -> Row:
    def refuse(reason: str) -> RobobakeError:
        return RobobakeError(f"a row of {column} {reason}. Correct the row: {item!r:.200}", "language row")

    if not isinstance(item, dict):
        raise refuse("is not a struct")
    role, content, style, camera = item.get("role"), item.get("content"), item.get("style"), item.get("camera") or None
    if not role:
        raise refuse("has no role")
    for text in (role, content, style, camera):
        if text is not None and not isinstance(text, str):
            raise refuse("has a role, content, style or camera that is not text")
    if style in STYLES:
        if STYLES[style] != column:
            raise refuse(f"has the style {style!r}, which belongs in {STYLES[style]}")
        if style in CAMERA_STYLES and camera is None:
            raise refuse(f"has the style {style!r}, so it must name its camera")
        if style not in CAMERA_STYLES and camera is not None:
            raise refuse(f"has the style {style!r}, so its camera must be null")
    timestamp = 0.0
    if column == PERSISTENT:
        try:
            timestamp = to_float32(item["timestamp"])
        except (KeyError, TypeError, ValueError):
            timestamp = math.nan
        if not math.isfinite(timestamp):
            raise refuse("has no timestamp")
    if not (stored := item.get("tool_calls")):
        return Row(role, content, style, timestamp, camera)
    try:
        calls = [_parse_call(call) for call in _json(stored) or () if call is not None]
        texts = tuple(msgspec.json.encode(call).decode() for call in calls)
    except (TypeError, ValueError, RecursionError, msgspec.DecodeError):
        raise refuse("has a tool call that is not a JSON object") from None
    names = tuple(str(call["function"].get("name")) for call in calls if isinstance(call.get("function"), dict))
    return Row(role, content, style, timestamp, camera, texts, names)


def _json(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, str | bytes) else value


def _parse_call(stored: Any) -> dict[str, Any]:
    call = _without_padding(stored) if isinstance(stored, dict) else _json(stored)
    if not isinstance(call, dict):
        raise TypeError
    return call


def _without_padding(value: Any) -> Any:
    """Parquet gives every struct the fields of all the others in its file, as nulls."""
    if isinstance(value, dict):
        return {key: _without_padding(item) for key, item in value.items() if item is not None}
    return [_without_padding(item) for item in value] if isinstance(value, list) else value
