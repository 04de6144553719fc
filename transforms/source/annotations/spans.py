"""Spans of frames, and what is left of those that overlap."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

import numpy as np
from msgspec import Struct, structs

from robobake.schemas.language import STYLES

T = TypeVar("T")

TASK = "task"  # the style of a span that replaces its frames' task, and is no row
SPEECH = "speech"  # stands for the style of a `say` call, which has none
REPHRASING = "task_aug"
KNOWN_STYLES = (*filter(None, STYLES), TASK, SPEECH)

_USER_STYLES = (REPHRASING, "interjection")
_UNCOVERED = -1


class Span(Struct, frozen=True, gc=False):
    """A text that holds from frame `start` up to frame `end`, which is left out. Both count the rows, from 0."""

    start: int
    end: int
    text: str
    style: str = "subtask"
    role: str | None = None  # if it is not the style's usual one
    origin: str | None = None  # if it is not the reader's name


def usual_role(style: str) -> str:
    """Who says a row of this style, unless the annotation names somebody else."""
    return "user" if style in _USER_STYLES else "assistant"


def runs(values: Iterable[T]) -> Iterator[tuple[int, int, T]]:
    """The start, the end and the value of each run of equal values."""
    start = 0
    for value, run in groupby(values):
        end = start + len(list(run))
        yield start, end, value
        start = end


def without_overlaps(spans: Sequence[Span], length: int) -> list[Span]:
    """The pieces that show on an episode's frames, in order.

    The later start wins, and of equal starts the span that is listed later. A span goes on after one inside it ends.
    """
    if _follow_each_other(spans, length):
        return list(spans)
    ordered = sorted((span for span in spans if span.end > 0), key=lambda span: span.start)
    winners = np.full(length, _UNCOVERED)
    for number, span in enumerate(ordered):
        winners[min(max(span.start, 0), length) : min(span.end, length)] = number
    pieces = (run for run in runs(winners.tolist()) if run[2] != _UNCOVERED)
    return [structs.replace(ordered[number], start=start, end=end) for start, end, number in pieces]


def _follow_each_other(spans: Sequence[Span], length: int) -> bool:
    first_free = 0
    for span in spans:
        if not first_free <= span.start < span.end:
            return False
        first_free = span.end
    return first_free <= length
