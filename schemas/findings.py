"""What rendering learns about a dataset and a recipe. `check`, `preview` and a build's summary all show it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

FALLBACK = "(task fallback)"  # stands for the branch of a frame that has only its task
MESSAGES = "(messages)"  # stands for the branch of a recipe that is not a blend


class Remark(Struct, frozen=True):
    """How often something odd was seen, and where first."""

    count: int
    episode: int
    frame: int | None = None

    def __add__(self, other: "Remark") -> "Remark":
        first = min(self, other, key=lambda remark: (remark.episode, remark.frame or 0))
        return Remark(self.count + other.count, first.episode, first.frame)


class Counts(Struct):
    """Totals that add up over episodes."""

    episodes: int = 0
    frames: int = 0
    annotated_frames: int = 0
    unannotated_frames: int = 0  # like the last, only in episodes that could be read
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
    absolute_coordinates: int = 0  # in a resized build: samples with points or boxes that are not fractions
    picture_sizes: dict[str, int] = {}  # episodes, by camera and size as written: `CAMERA WIDTHxHEIGHT`
    remarks: dict[str, Remark] = {}  # by the note's words, which follow the count

    def remark(self, words: str, episode: int, frame: int | None = None, count: int = 1) -> None:
        """Count something for a note such as `12 frames have no task. The first is episode 3, frame 7.`"""
        if count:
            seen = Remark(count, episode, frame)
            self.remarks[words] = self.remarks[words] + seen if words in self.remarks else seen

    @classmethod
    def total(cls, addends: Iterable["Counts"]) -> "Counts":
        """Add counts up. Keys come out sorted, so the result does not depend on the order of work."""
        sums: dict[str, Any] = structs.asdict(cls())
        for counts in addends:
            for name, so_far in sums.items():
                if isinstance(so_far, dict):
                    for key, count in getattr(counts, name).items():
                        so_far[key] = so_far[key] + count if key in so_far else count
                else:
                    sums[name] += getattr(counts, name)
        for name, summed in sums.items():
            if isinstance(summed, dict):
                sums[name] = dict(sorted(summed.items()))
        return cls(**sums)


def add(counts: dict[str, int], key: str, count: int = 1) -> None:
    """Raise the count under `key`. A key whose count is 0 stays out."""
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
    lasting: bool  # true of a persistent row, and false of an event
    end: float | None = None  # of a lasting row; None if it lasts until the lane's next entry, or to the end
    origin: str | None = None  # as in `Row`


class Timeline(Struct, frozen=True):
    """One episode's annotations, laid out in seconds from its start."""

    episode: int
    task: str
    duration: float
    entries: list[Entry]


class Findings(Struct, frozen=True):
    """What is reported of the chosen episodes as a whole, and kept in the manifest."""

    counts: Counts
    mix: list[Share]
    notes: list[str]  # what goes unused or looks wrong, and what to do about it
    timelines: list[Timeline]

    @property
    def has_recipe(self) -> bool:
        """Without one, the fallback is the only line of the mix."""
        return len(self.mix) > 1
