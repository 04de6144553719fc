"""The interface that every source of annotations implements."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from robobake.schemas.language import Row
from robobake.transforms.source.annotations.episode_view import EpisodeView
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.spans import Span
from robobake.transforms.source.rows.columns import Floats

SUCCESS = "success"  # the mark that is 1 on a good frame, and 0 on a failed one


class Annotations(Struct, frozen=True):
    """What one reader says of one episode."""

    spans: Sequence[Span] = ()
    events: Sequence[tuple[int, Row]] = ()  # each with its frame
    marks: dict[str, Floats] = {}  # a number for each frame, or NaN


class Reader(Struct, frozen=True):
    """Reads annotations, an episode at a time. It is sent with every task, so it holds only small facts."""

    name: ClassVar[str]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the data files that it reads."""
        return ()

    @property
    def marks(self) -> tuple[str, ...]:
        """The names of the marks that it may give."""
        return ()

    @property
    def doubtful_styles(self) -> Mapping[str, str]:
        """Styles that are mistakes unless the recipe names them, each with the place where it is first used."""
        return {}

    def read(self, episode: EpisodeView) -> Annotations:
        """Raises `EpisodeError` if what is stored makes no sense."""
        raise NotImplementedError


class Found(Struct, frozen=True):
    """A reader, with what it will be handed as `EpisodeView.entry` for each episode."""

    reader: Reader
    entries: Mapping[int, Any] = {}


class Form(Reader, frozen=True):
    """A publisher's way of storing annotations. Nobody asked for it, so its errors are only notes."""

    episode_keys: ClassVar[tuple[str, ...]] = ()  # the columns of the episode table that `find` looks at

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """None if the dataset lacks this form. Raises `RobobakeError` if it is damaged as a whole."""
        raise NotImplementedError
