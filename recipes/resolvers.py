"""Bindings: how an expression such as `active_at(t, style=subtask)` finds its row."""

import math
import os
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence, Set

from msgspec import Struct

from robobake.schemas.errors import EpisodeError, RecipeError
from robobake.schemas.language import EVENTS, PERSISTENT, STYLES, Row

RESOLVERS = ("active_at", "emitted_at", "nth_prev", "nth_next")
TOLERANCE = 0.1  # seconds within which `emitted_at` finds a persistent row


class Binding(Struct, frozen=True, cache_hash=True):
    """A name that a recipe gives to one row of each frame. A filter that is None lets every row through."""

    name: str
    expression: str
    place: str  # `file, line N`
    resolver: str
    style: str | None = None
    role: str | None = None
    camera: str | None = None
    tool_name: str | None = None
    offset: int = 1  # rows from the active one, for `nth_prev` and `nth_next`

    def select(self, rows: Sequence[Row]) -> list[Row]:
        """The rows that pass every filter, whatever their time."""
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
        """Whether it may find a persistent row by being within `TOLERANCE` of it."""
        return self.resolver == "emitted_at" and STYLES.get(self.style) != EVENTS


class Matches(Struct, frozen=True):
    """The persistent rows that pass a binding's filters, earliest first, and their timestamps."""

    rows: list[Row]
    times: list[float]


class History:
    """One list of persistent rows, indexed by time."""

    def __init__(self, rows: Sequence[Row], with_tolerance: bool) -> None:
        self.rows = rows
        self.rephrasings = [row for row in rows if row.style == "task_aug" and row.role == "user"]
        self.boundaries = _boundaries(rows, with_tolerance)
        self._matches: dict[Binding, Matches] = {}

    def matches(self, binding: Binding) -> Matches:
        """The rows among which `binding` looks, filtered and sorted once."""
        matches = self._matches.get(binding)
        if matches is None:
            rows = sorted(binding.select(self.rows), key=lambda row: (row.timestamp, row.role))
            matches = Matches(rows, [row.timestamp for row in rows])
            self._matches[binding] = matches
        return matches


def _boundaries(rows: Sequence[Row], with_tolerance: bool) -> list[float]:
    """Sorted times, between any two of which every binding finds the same persistent row."""
    times = {row.timestamp for row in rows}
    boundaries = times | {row.end for row in rows if row.end is not None}
    if with_tolerance:
        for time in times:
            boundaries.add(time - TOLERANCE)
            boundaries.add(math.nextafter(time + TOLERANCE, math.inf))  # the tolerance includes its end
    return sorted(boundaries)


def resolve(binding: Binding, t: float, history: History, events: Sequence[Row]) -> Row | None:
    """The row that `binding` names at time `t`, if there is one. More than one is an error."""
    if binding.resolver == "emitted_at":
        found = _emitted_at(binding, t, history, events)
    elif binding.resolver == "active_at":
        found = _active_at(t, history.matches(binding))
    elif binding.resolver == "nth_next":
        found = _nth_from_active(t, history.matches(binding), binding.offset)
    else:
        found = _nth_from_active(t, history.matches(binding), -binding.offset)
    if len(found) > 1:
        return _settle(binding, found)
    return found[0] if found else None


def _settle(binding: Binding, rows: list[Row]) -> Row:
    """Of spans that no filter tells apart, the later start wins, as it does where they overlap."""
    are_spans = all(row.end is not None for row in rows)
    if not are_spans or _filters_that_differ(binding, rows):
        raise _ambiguity(binding, rows)
    return max(rows, key=lambda row: row.timestamp)


def _emitted_at(binding: Binding, t: float, history: History, events: Sequence[Row]) -> list[Row]:
    # A custom style lives in one column only, so looking in both finds it wherever that is.
    column = STYLES.get(binding.style)
    found: list[Row] = []
    if events and column != PERSISTENT:
        found += binding.select(events)
    if column != EVENTS:
        matches = history.matches(binding)
        first = bisect_left(matches.times, t, key=lambda time: time + TOLERANCE)
        stop = bisect_right(matches.times, t, key=lambda time: time - TOLERANCE)
        found += matches.rows[first:stop]
    return found


def _active_at(t: float, matches: Matches) -> list[Row]:
    """The rows that started last, at or before `t`, unless they have ended."""
    started = bisect_right(matches.times, t)
    if not started:
        return []
    latest_time = matches.times[started - 1]
    first = bisect_left(matches.times, latest_time)
    return [row for row in matches.rows[first:started] if not row.has_ended(t)]


def _nth_from_active(t: float, matches: Matches, steps: int) -> list[Row]:
    active = bisect_right(matches.times, t) - 1
    position = active + steps
    if steps < 0 and active >= 0 and matches.rows[active].has_ended(t):
        position += 1  # in a gap, the first step back is the span that has just ended
    if position < 0:
        return []
    return matches.rows[position : position + 1]


def _ambiguity(binding: Binding, rows: list[Row]) -> RecipeError | EpisodeError:
    """If a filter would settle it, the recipe is at fault, and leaving the episode out would only hide that."""
    message = (
        f"the binding {binding.name!r} = {binding.expression} ({os.path.basename(binding.place)}) is ambiguous: "
        f"{len(rows)} rows match."
    )
    filters = _filters_that_differ(binding, rows)
    if filters:
        return RecipeError(f"{message} Define it under `bindings` with {filters}.", "ambiguous binding")
    way_out = "No filter tells them apart: remove one from the dataset, or move them apart in time."
    return EpisodeError(f"{message} {way_out}", "ambiguous binding")


def _filters_that_differ(binding: Binding, rows: list[Row]) -> str | None:
    """The values of the first filter that the binding lacks and in which the rows differ."""
    values_by_filter: Mapping[str, Set[str | None]] = {
        "camera": {row.camera for row in rows},
        "role": {row.role for row in rows},
        "style": {row.style for row in rows},
        "tool_name": {name for row in rows for name in row.tool_names},
    }
    for key, values in values_by_filter.items():
        if len(values) > 1 and getattr(binding, key) is None:
            named_values = sorted(value for value in values if value)
            return " or ".join(f"{key}={value}" for value in named_values)
    return None
