"""What a reader can look at while an episode is rendered."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from robobake.schemas.errors import EpisodeError
from robobake.schemas.findings import Counts
from robobake.transforms.source.annotations.spans import Span, runs
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.frames import Frames
from robobake.transforms.source.rows.labels import task_table
from robobake.transforms.source.rows.plain_values import ABSENT

T = TypeVar("T")

_BEYOND_ANY_FRAME = 2**53


def damaged(reason: str) -> EpisodeError:
    """The error for annotations that make no sense. A note may repeat it, so it quotes none of their text."""
    return EpisodeError(reason, "annotation")


def checked(value: object, shape: type[T]) -> T:
    """A stored value as the type that it should have. Whole numbers may be stored as floats."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        # Without its positions, the same fault is one note however many episodes have it.
        raise damaged(re.sub(r"\[\d+\]", "[]", str(error))) from None


class EpisodeView(Struct, frozen=True):
    """One episode, for one reader."""

    dataset: Dataset
    index: int
    frames: Frames
    entry: Any  # what the reader found for this episode when the dataset was opened, or None
    open_files: OpenFiles
    counts: Counts  # for remarks

    @property
    def length(self) -> int:
        """The number of frames."""
        return len(self.frames.index)

    def position(self, frame: int) -> int:
        """Where the frame with this number is, counting from 0. Frames that are missing keep their numbers."""
        frame_index = self.frames.frame_index
        first = int(frame_index[0])
        if int(frame_index[-1]) - first == self.length - 1:
            return frame
        return int(frame_index.searchsorted(first + min(max(frame, 0), _BEYOND_ANY_FRAME)))

    def subtask(self, start: int, end: int, text: str | None) -> Span:
        """The span of a subtask that is stored with its frames' numbers."""
        return Span(self.position(start), self.position(end), text or "")

    def column_runs(self, column: str) -> list[tuple[int, int, Any]]:
        """The start, end and value of each run in one of the reader's `columns`."""
        found = list(runs(self.frames.annotation_columns[column]))
        if any(value is ABSENT for _, _, value in found):
            raise damaged(f"the column {column!r} is missing")
        return found

    def text_runs(self, column: str) -> list[tuple[int, int, str]]:
        """The same for a column of text, or of indices into the task table. No value is the empty text."""
        return [(start, end, self._text(column, value)) for start, end, value in self.column_runs(column)]

    def _text(self, column: str, value: Any) -> str:
        if isinstance(value, str):
            return value if value.strip() else ""
        if value is None:
            return ""
        if type(value) not in (int, float):
            raise damaged(f"the column {column!r} holds neither text nor indices")
        if not value >= 0:  # pandas stores a missing index as NaN
            return ""
        text = task_table(self.dataset, self.open_files).get(value)
        if text is None:
            raise damaged(f"the column {column!r} holds an index that is not in the task table")
        return text if text.strip() else ""
