"""From a component's turns and the rows that its bindings found to messages."""

import functools
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from robobake.recipes.recipe import PLACEHOLDER, Component, Content, Turn
from robobake.schemas.language import Row

Message = dict[str, Any]
BoundRows = Mapping[str, Row | None]  # by the name of the binding; None when it found nothing

_CACHED_TEMPLATES = 4096
_split_at_placeholders = functools.lru_cache(maxsize=_CACHED_TEMPLATES)(PLACEHOLDER.split)


class Blank(Struct, frozen=True):
    """A turn whose message lacks text that it was meant to have."""

    turn: Turn
    is_empty: bool  # as a whole, and not only where a placeholder stood
    binding: str | None  # the one that gave nothing; None if the turn shows none
    row: Row | None  # what that binding found


class Rendering(Struct, frozen=True, eq=False):
    """A conversation. Frames that render alike share one, so treat it as read-only."""

    messages: list[Message]
    message_streams: list[str]
    target_message_indices: list[int]
    branch: str | None = None
    fallback: bool = False
    task: str = ""  # the frame's own, never a rephrasing
    rows: tuple[Row, ...] = ()  # the annotations that its messages show
    empty_targets: tuple[Turn, ...] = ()  # the target turns that came out with nothing to train on
    blanks: tuple[Blank, ...] = ()  # in targets and in prompts

    @property
    def has_target(self) -> bool:
        """Whether some target has text or a tool call to train on."""
        return len(self.target_message_indices) > len(self.empty_targets)

    @property
    def cameras(self) -> list[Any]:
        """The features that its image blocks name."""
        cameras = []
        for message in self.messages:
            content = message.get("content")
            if not isinstance(content, list):
                continue
            for block in content:
                if block["type"] == "image" and block.get("feature"):
                    cameras.append(block["feature"])
        return cameras


def task_fallback(task: str) -> Rendering | None:
    """What a frame gets when the recipe renders nothing for it: its task alone, if it has one."""
    if not task:
        return None
    return Rendering([{"role": "user", "content": task}], ["low_level"], [], fallback=True, task=task)


def compose(component: Component, bound: BoundRows, task: str) -> Rendering | None:
    """Fill in a component's turns. None means that `if_present` left no turn that trains anything."""
    turns = [turn for turn in component.turns if turn.if_present is None or bound[turn.if_present]]
    if not any(turn.trains for turn in turns):
        return None
    streams = [turn.stream for turn in turns]
    targets = [position for position, turn in enumerate(turns) if turn.target]
    shown_rows: list[Row] = []
    messages = [_message(turn, bound, shown_rows) for turn in turns]
    blanks = [_blank(turn, message, bound) for turn, message in zip(turns, messages)]
    empty_targets = [blank.turn for blank in blanks if blank and blank.is_empty and blank.turn.target]
    return Rendering(
        messages=messages,
        message_streams=streams,
        target_message_indices=targets,
        branch=component.name,
        task=task,
        rows=tuple(shown_rows),
        empty_targets=tuple(empty_targets),
        blanks=tuple(filter(None, blanks)),
    )


def _message(turn: Turn, bound: BoundRows, shown_rows: list[Row]) -> Message:
    """A turn's message. The rows that appear in it are added to `shown_rows`."""
    message: Message = {"role": turn.role}
    if turn.content is not None:
        message["content"] = _fill_content(turn.content, bound)
        for name in turn.placeholders:
            row = bound[name]
            if row and row.content:
                shown_rows.append(row)
    if turn.tool_calls_from:
        row = bound[turn.tool_calls_from]
        if row and row.tool_calls:
            message["tool_calls"] = [msgspec.json.decode(call) for call in row.tool_calls]
            shown_rows.append(row)
    return message


def _blank(turn: Turn, message: Message, bound: BoundRows) -> Blank | None:
    """A binding that finds no row may be meant to give nothing, so it counts only if it leaves the message empty."""
    if "tool_calls" in message:
        return None
    is_empty = _has_no_text(message)
    for name in turn.placeholders:
        row = bound[name]
        if row and not (row.content or "").strip():
            return Blank(turn, is_empty, name, row)
    if is_empty and turn.shown_bindings:
        name = turn.shown_bindings[0]
        return Blank(turn, is_empty, name, bound[name])
    if is_empty and turn.target:
        return Blank(turn, is_empty, binding=None, row=None)
    return None


def _has_no_text(message: Message) -> bool:
    content = message.get("content") or ""
    if isinstance(content, str):
        return not content.strip()
    text = "".join(str(block.get("text") or "") for block in content)
    return not text.strip()


def _fill_content(content: Content, bound: BoundRows) -> Content:
    if isinstance(content, str):
        return _fill_text(content, bound)
    return [_fill_block(block, bound) for block in content]


def _fill_block(block: dict[str, Any], bound: BoundRows) -> dict[str, Any]:
    filled = block.copy()
    for key, value in block.items():
        if isinstance(value, str):
            filled[key] = _fill_text(value, bound)
    return filled


def _fill_text(template: str, bound: BoundRows) -> str:
    pieces = _split_at_placeholders(template).copy()  # text, name, text, ...
    for position in range(1, len(pieces), 2):
        row = bound[pieces[position]]
        pieces[position] = row.content if row and row.content else ""
    return "".join(pieces)
