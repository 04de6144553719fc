"""Rendering a branch of a recipe from live values, where a build has annotations. Needs no torch."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from robobake.recipes import Recipe, Rendering
from robobake.recipes.conversation import compose, task_fallback
from robobake.recipes.recipe import Component, Turn
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.findings import FALLBACK
from robobake.schemas.language import Row

_TASK = "task"
_STILL_TO_COME = Row("assistant")  # stands for the answer, and for whatever only later turns show


class _Message(Struct, forbid_unknown_fields=True):
    """A value that has tool calls, as a chat model's reply has them."""

    role: str = "assistant"
    content: str | None = None
    tool_calls: list[dict[str, Any]] = []


def render_live(recipe: Recipe, branch: str | None, values: Mapping[str, Any]) -> Rendering:
    """The branch's whole conversation, in which the first target and the turns after it may be blank."""
    known_names = dict.fromkeys([_TASK, *(binding.name for binding in recipe.bindings)])
    for name in values:
        if name not in known_names:
            raise RobobakeError(unknown("value", str(name), known_names))
    component = _component(recipe, branch)
    if component is None:
        return _fallback(values)

    answer = _first_target(component, values)
    bound: dict[str, Row | None] = dict.fromkeys(known_names, _STILL_TO_COME)
    bound |= {name: _row(name, value) for name, value in values.items()}
    awaited = answer.if_present if answer else None
    if awaited:
        bound[awaited] = bound[awaited] or _STILL_TO_COME
    for turn in component.turns:
        if turn is answer:
            break
        _check_values(turn, values, awaited)
    rendering = compose(component, bound, task="")
    if rendering is None:
        needed = " or ".join(repr(turn.if_present) for turn in component.turns if turn.trains)
        raise RobobakeError(f"No sample was made without {needed}, so it cannot be None. Give its text.")
    return rendering


def _component(recipe: Recipe, branch: str | None) -> Component | None:
    """None stands for the task alone."""
    if branch == FALLBACK or (branch is None and not recipe.components):
        return None
    by_name = {component.name: component for component in recipe.components}
    if branch in by_name:
        return by_name[branch]
    names = [name for name in by_name if name is not None]
    if not names:
        raise RobobakeError(f"The recipe is not a blend, so it has no branch {branch!r}. Give None.")
    if branch is None:
        raise RobobakeError(f"The recipe is a blend, so name a branch: {', '.join(names)}.")
    raise RobobakeError(unknown("branch", str(branch), names))


def _fallback(values: Mapping[str, Any]) -> Rendering:
    task = values.get(_TASK)
    rendering = task_fallback(task) if isinstance(task, str) else None
    if rendering is None:
        raise RobobakeError(f"The prompt is the task alone, so the values need text for {_TASK!r}.")
    return rendering


def _first_target(component: Component, values: Mapping[str, Any]) -> Turn | None:
    """One whose `if_present` is None is passed over, as in a build, unless it is the last."""
    targets = [turn for turn in component.turns if turn.target]
    for turn in targets:
        if turn is targets[-1] or not _is_left_out(turn, values):
            return turn
    return None


def _is_left_out(turn: Turn, values: Mapping[str, Any]) -> bool:
    return turn.if_present is not None and values.get(turn.if_present, _STILL_TO_COME) is None


def _check_values(turn: Turn, values: Mapping[str, Any], awaited: str | None) -> None:
    """A value that was forgotten must not pass for one that is absent. `awaited` is the answer's own binding."""
    needed = list(turn.shown_bindings)
    if turn.if_present and turn.if_present != awaited:
        if _is_left_out(turn, values):
            return
        needed.insert(0, turn.if_present)
    for name in needed:
        if name not in values:
            raise RobobakeError(f"{turn.place}: the turn needs the value {name!r}. Give it, or None if there is none.")
    calls = turn.tool_calls_from
    if calls and calls not in turn.placeholders and isinstance(values[calls], str):
        raise RobobakeError(f"{turn.place}: the turn shows only the calls of {calls!r}. Give {{'tool_calls': [...]}}.")


def _row(name: str, value: Any) -> Row | None:
    if value is None:
        return None
    if isinstance(value, str):
        return Row("user", value)
    try:
        message = msgspec.convert(value, _Message)
        calls = tuple(msgspec.json.encode(call).decode() for call in message.tool_calls)
    except (msgspec.ValidationError, TypeError):
        raise RobobakeError(
            f"The value {name!r} is {value!r:.60}. Give text, None, or a message with `content` and `tool_calls`."
        ) from None
    return Row(message.role, message.content, tool_calls=calls)
