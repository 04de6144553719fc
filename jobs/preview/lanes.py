"""A timeline's entries laid out in lanes. Positions are in percent of the timeline."""

from msgspec import Struct

from robobake.schemas.findings import Entry, Timeline

_LANGUAGE_COLUMNS = "the language columns"
_CHARACTERS_ACROSS = 135  # about as many as fit across the whole timeline
_CHARACTERS_OF_PADDING = 2


class Placed(Struct, frozen=True):
    """An entry in its lane."""

    entry: Entry
    left: float
    width: float
    end: float  # in seconds
    number: int | None  # stands in for a text that does not fit


class Lane(Struct, frozen=True):
    """The entries of one style, or of one kind of event."""

    name: str
    origins: list[str]
    entries: list[Placed]
    key: list[str]  # the texts that do not fit, numbered from 1


def origin_of(entry: Entry) -> str:
    """Where an annotation came from, in words."""
    return entry.origin or _LANGUAGE_COLUMNS


def lanes_of(timeline: Timeline) -> list[Lane]:
    """Subtasks first, then the other lasting rows, then events."""
    entries_by_lane: dict[str, list[Entry]] = {}
    for entry in sorted(timeline.entries, key=lambda entry: (not entry.lasting, entry.lane != "subtask", entry.lane)):
        entries_by_lane.setdefault(entry.lane, []).append(entry)
    return [_lane(name, entries, timeline.duration) for name, entries in entries_by_lane.items()]


def _lane(name: str, entries: list[Entry], duration: float) -> Lane:
    next_starts = [entry.time for entry in entries[1:]] + [duration]
    numbers: dict[str, int] = {}
    placed = []
    for entry, next_start in zip(entries, next_starts):
        end = next_start if entry.end is None else entry.end
        left = _percent(entry.time, duration)
        width = _percent(end, duration) - left
        room = width / 100 * _CHARACTERS_ACROSS - _CHARACTERS_OF_PADDING
        number = None
        if entry.lasting and len(entry.text) > room:
            number = numbers.setdefault(entry.text, len(numbers) + 1)
        placed.append(Placed(entry, left, width, end, number))
    return Lane(name, list(dict.fromkeys(map(origin_of, entries))), placed, key=list(numbers))


def _percent(time: float, duration: float) -> float:
    percent = 100 * time / (duration or 1)
    return min(max(percent, 0), 100)
