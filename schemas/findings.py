"""What rendering learns about a dataset and a recipe. `check`, `preview` and a build's summary all show it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

FALLBACK = "(task fallback)"
MESSAGES = "(messages)"  # stands for the branch of a recipe that is not a blend


class Counts(Struct):
    """Totals that add up over episodes."""

    episodes: int = 0
    frames: int = 0
    annotated_frames: int = 0
    matched_frames: int = 0  # those for which the recipe rendered something
    samples: int = 0
    fallbacks: int = 0
    branches: dict[str, int] = {}
    left_out: dict[str, int] = {}  # frames, by reason
    persistent_rows: dict[str, int] = {}  # by style
    event_rows: dict[str, int] = {}
    events_available: dict[str, int] = {}  # frames, by kind of event
    events_used: dict[str, int] = {}
    rephrasings_available: int = 0
    rephrasings_used: int = 0
    empty_targets: dict[str, int] = {}  # samples, by turn
    absolute_coordinates: int = 0  # samples with points or boxes that are not fractions of the picture

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        """Add counts up. Keys come out sorted, so the result does not depend on the order of work."""
        sums: dict[str, Any] = {name: getattr(cls(), name) for name in cls.__struct_fields__}
        for part in parts:
            for name, so_far in sums.items():
                if isinstance(so_far, dict):
                    for key, count in getattr(part, name).items():
                        add(so_far, key, count)
                else:
                    sums[name] += getattr(part, name)
        sums |= {name: dict(sorted(it.items())) for name, it in sums.items() if isinstance(it, dict)}
        return cls(**sums)


def add(counts: dict[str, int], key: str, count: int = 1) -> None:
    if count:
        counts[key] = counts.get(key, 0) + count


class Share(Struct, frozen=True):
    """A line of the mix. A routed branch and the fallback have no intended share."""

    branch: str
    samples: int
    actual: float
    intended: float | None
    routed: bool = False


class Entry(Struct, frozen=True):
    """A row on a timeline."""

    time: float
    lane: str
    text: str
    lasting: bool


class Timeline(Struct, frozen=True):
    episode: int
    task: str
    duration: float
    entries: list[Entry]


class Findings(Struct, frozen=True):
    counts: Counts
    mix: list[Share]
    notes: list[str]  # what goes unused or looks wrong, and what to do about it
    timelines: list[Timeline]
