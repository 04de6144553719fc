"""Bindings: how an expression such as `active_at(t, style=subtask)` finds its row."""

import math
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from robobake.recipes.document import Node
from robobake.schemas.errors import RobobakeError, nearest, unknown
from robobake.schemas.language import EVENTS, PERSISTENT, STYLES, Row

ROLES = ("user", "assistant", "system", "tool")
RESOLVERS = ("active_at", "emitted_at", "nth_prev", "nth_next")
FILTERS = ("style", "role", "camera", "tool_name")
TOLERANCE = 0.1  # seconds within which `emitted_at` finds a persistent row

DEFAULT_BINDINGS = {
    "subtask": "active_at(t, style=subtask)",
    "memory": "active_at(t, style=memory)",
    "plan": "active_at(t, style=plan)",
    "interjection": "emitted_at(t, style=interjection)",
    "speech": "emitted_at(t, role=assistant, tool_name=say)",
    "vqa_query": "emitted_at(t, style=vqa, role=user)",
    "vqa": "emitted_at(t, style=vqa, role=assistant)",
}


class Binding(Struct, frozen=True, cache_hash=True):
    name: str
    expression: str
    place: str
    resolver: str
    style: str | None = None
    role: str | None = None
    camera: str | None = None
    tool_name: str | None = None
    offset: int = 1

    def select(self, rows: Sequence[Row]) -> list[Row]:
        return [
            row
            for row in rows
            if (self.style is None or row.style == self.style)
            and (self.role is None or row.role == self.role)
            and (self.camera is None or row.camera == self.camera)
            and (self.tool_name is None or self.tool_name in row.tool_names)
        ]

    @property
    def uses_tolerance(self) -> bool:
        return self.resolver == "emitted_at" and STYLES.get(self.style) != EVENTS


def parse_binding(name: str, node: Node) -> Binding:
    expression = node.text(f"the binding {name!r}").strip()
    if not (call := re.fullmatch(r"(\w+)\s*\((.*)\)", expression, re.DOTALL)):
        raise node.error(f'{expression!r} is not an expression such as "active_at(t, style=subtask)".')
    resolver = call[1]
    if resolver not in RESOLVERS:
        raise node.error(unknown("resolver", resolver, RESOLVERS))
    allowed = (*FILTERS, "offset") if resolver.startswith("nth_") else FILTERS
    arguments: dict[str, Any] = {}
    for argument in call[2].split(","):
        if argument.strip() in ("", "t"):
            continue
        key, _, value = (part.strip().strip("\"'") for part in argument.partition("="))
        if not value:
            raise node.error(f"{argument.strip()!r} is neither `t` nor `key=value`.")
        if key not in allowed:
            raise node.error(f"{resolver} has an " + unknown("argument", key, allowed))
        if key in arguments:
            raise node.error(f"the argument {key!r} is repeated.")
        arguments[key] = value
    if not re.fullmatch(r"[+-]?0*[1-9][0-9]{0,8}", offset := arguments.pop("offset", "1")):
        raise node.error(f"offset must be a whole number other than 0, not {offset!r}.")
    binding = Binding(name, expression, node.place, resolver, offset=int(offset), **arguments)
    if binding.role and binding.role not in ROLES and nearest(binding.role, ROLES):
        raise node.error(unknown("role", binding.role, ROLES))
    if resolver != "emitted_at" and STYLES.get(binding.style) == EVENTS:
        raise node.error(f"{resolver} needs a persistent style, such as style=subtask. For events, use emitted_at.")
    return binding


class History:
    """One list of persistent rows, indexed by time."""

    def __init__(self, rows: Sequence[Row], with_tolerance: bool) -> None:
        self.rows = rows
        self.rephrasings = [row for row in rows if row.style == "task_aug" and row.role == "user"]
        times = {row.timestamp for row in rows}
        if with_tolerance:
            times |= {edge for t in times for edge in (t - TOLERANCE, math.nextafter(t + TOLERANCE, math.inf))}
        self.boundaries = sorted(times)  # between two of these, every binding finds the same persistent row
        self._matches: dict[Binding, tuple[list[Row], list[float]]] = {}

    def matches(self, binding: Binding) -> tuple[list[Row], list[float]]:
        if (found := self._matches.get(binding)) is None:
            rows = sorted(binding.select(self.rows), key=lambda row: (row.timestamp, row.role))
            found = self._matches[binding] = rows, [row.timestamp for row in rows]
        return found


def resolve(binding: Binding, t: float, history: History, events: Sequence[Row]) -> Row | None:
    if binding.resolver == "emitted_at":
        # A custom style lives in one column only, so looking in both finds it wherever that is.
        column = STYLES.get(binding.style)
        found = binding.select(events) if events and column != PERSISTENT else []
        if column != EVENTS:
            rows, times = history.matches(binding)
            first = bisect_left(times, t, key=lambda time: time + TOLERANCE)
            found += rows[first : bisect_right(times, t, key=lambda time: time - TOLERANCE)]
    else:
        rows, times = history.matches(binding)
        started = bisect_right(times, t)
        if binding.resolver == "active_at":
            found = rows[bisect_left(times, times[started - 1]) : started] if started else []
        else:
            position = started - 1 + (binding.offset if binding.resolver == "nth_next" else -binding.offset)
            found = rows[position : position + 1] if position >= 0 else []
    if len(found) > 1:
        raise _ambiguity(binding, found)
    return found[0] if found else None


def _ambiguity(binding: Binding, rows: list[Row]) -> RobobakeError:
    fix = "No filter tells them apart: remove one from the dataset, or move them apart in time."
    for key, values in (
        ("camera", {row.camera for row in rows}),
        ("role", {row.role for row in rows}),
        ("style", {row.style for row in rows}),
        ("tool_name", {name for row in rows for name in row.tool_names}),
    ):
        if len(values) > 1 and getattr(binding, key) is None:
            choices = " or ".join(f"{key}={value}" for value in sorted(filter(None, values)))
            fix = f"Define it under `bindings` with {choices}."
            break
    return RobobakeError(
        f"the binding {binding.name!r} = {binding.expression} ({os.path.basename(binding.place)}) is ambiguous: "
        f"{len(rows)} rows match. {fix}",
        "ambiguous binding",
    )
