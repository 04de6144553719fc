"""The errors that are meant for the user. An error's type says whose fault it is, and so what a build does about it.

RobobakeError               the command, or the dataset as a whole: stop
    RecipeError             stop, whichever episode showed it
    EpisodeError            stop, or go on without the episode under --skip-bad-episodes
        MissingDataError    the same, but an update never drops an episode for it
    EnvironmentalError      stop, and keep all finished work for the next run
        UnreadableFileError     first try the task again
        SourceChangedError      go on if the file was only touched
        DamageFoundError        go on with another pass
"""

import difflib
from collections.abc import Iterable
from typing import ClassVar, Literal, Self

from msgspec import Struct

Fault = Literal["input", "recipe", "episode", "missing data", "environment"]

_LONGEST_NAME_COMPARED = 200


class RobobakeError(Exception):
    """Says where something is wrong, why, and the way out. `kind` only groups like errors in a report."""

    fault: ClassVar[Fault] = "input"

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message, kind)
        self.message = message
        self.kind = kind or self.fault

    def __str__(self) -> str:
        return str(self.args[0])

    def at(self, place: str) -> Self:
        """The same error, with a place that only the caller knows."""
        return type(self)(f"{place}: {self.message}", self.kind)


class RecipeError(RobobakeError):
    """The recipe is wrong, or does not suit the dataset."""

    fault = "recipe"


class EpisodeError(RobobakeError):
    """Some episodes' data is wrong, and the others may be sound."""

    fault: ClassVar[Fault] = "episode"


class MissingDataError(EpisodeError):
    """An episode's rows or video are not there, which may be only for the moment."""

    fault = "missing data"


class EnvironmentalError(RobobakeError):
    """A disk, a store, a runner or another program is at fault, so the same command may well succeed later."""

    fault = "environment"


class UnreadableFileError(EnvironmentalError):
    """A file of the dataset was listed, but cannot be read just now."""


class SourceChangedError(EnvironmentalError):
    """A file of the dataset is no longer as it was when the build began."""


class DamageFoundError(EnvironmentalError):
    """Decoding has shown episodes to be bad, so their parts must be laid out again without them."""


class Problem(Struct, frozen=True):
    """An error that was noted instead of raised, so that all of them can be shown at once."""

    kind: str
    message: str
    episode: int | None = None
    fault: Fault = "episode"

    @classmethod
    def of(cls, error: RobobakeError, episode: int | None = None) -> "Problem":
        """Note an error, against the episode that showed it."""
        return cls(error.kind, error.message, episode, error.fault)

    @property
    def can_be_skipped(self) -> bool:
        """Whether leaving episodes out would be a way round it."""
        return self.fault in ("episode", "missing data")


def error_types(base: type[RobobakeError] = RobobakeError) -> dict[str, type[RobobakeError]]:
    """Every type of error by its name, which is all that a cluster reports of it."""
    types = {base.__name__: base}
    for subclass in base.__subclasses__():
        types |= error_types(subclass)
    return types


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` is probably a misspelling of."""
    spellings = {choice.lower(): choice for choice in valid}
    matches = difflib.get_close_matches(name.lower()[:_LONGEST_NAME_COMPARED], spellings, n=1)
    return spellings[matches[0]] if matches else None


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """A sentence about a name that is not one of the valid ones."""
    choices = list(valid)
    match = nearest(name, choices)
    if match:
        return f"unknown {what} {name!r}. Did you mean {match!r}?"
    if choices:
        return f"unknown {what} {name!r}. Choose from: {', '.join(choices)}."
    return f"unknown {what} {name!r}. There are none."
