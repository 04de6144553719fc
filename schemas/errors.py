"""The one error that is meant for the user."""

import difflib
from collections.abc import Iterable

from msgspec import Struct


class RobobakeError(Exception):
    """Says where something is wrong, why, and the way out. `kind` groups like errors in a report."""

    def __init__(self, message: str, kind: str = "input") -> None:
        super().__init__(message, kind)
        self.message, self.kind = message, kind

    def __str__(self) -> str:
        return str(self.args[0])

    def at(self, place: str) -> "RobobakeError":
        """The same error, with a place that only the caller knows."""
        return RobobakeError(f"{place}: {self.message}", self.kind)


class Problem(Struct, frozen=True):
    """An error that was noted instead of raised, so that all of them can be shown at once."""

    kind: str
    message: str
    episode: int | None = None

    @classmethod
    def of(cls, error: RobobakeError, episode: int | None = None) -> "Problem":
        return cls(error.kind, error.message, episode)


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` is probably a misspelling of."""
    spellings = {choice.lower(): choice for choice in valid}
    matches = difflib.get_close_matches(name.lower()[:200], spellings, n=1)
    return spellings[matches[0]] if matches else None


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """A sentence about a name that is not one of the valid ones."""
    choices = list(valid)
    if match := nearest(name, choices):
        return f"unknown {what} {name!r}. Did you mean {match!r}?"
    return f"unknown {what} {name!r}. " + (f"Choose from: {', '.join(choices)}." if choices else "There are none.")
