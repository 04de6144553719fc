"""RoboCOIN: several slots on each frame, which point into a table of subtasks under `annotations/`."""

import re

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.transforms.source.annotations.episode_view import EpisodeView, checked, damaged
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found
from robobake.transforms.source.annotations.spans import Span
from robobake.transforms.source.meta.meta_files import read_again
from robobake.transforms.source.open_files import Shelf

_COLUMN = "subtask_annotation"
_FOLDER = "annotations"
_TABLE = f"{_FOLDER}/subtask_annotations.jsonl"
_NO_SUBTASK = "null"
# The publisher's writer does not escape quotes, so such a line is no JSON.
_UNESCAPED_LINE = re.compile(rb'\s*\{\s*"subtask_index":\s*(\d{1,18}),\s*"subtask":\s*"(.*)"\s*\}\s*')

_TABLES: Shelf[dict[int, str]] = Shelf(1)


class _Line(Struct):
    subtask_index: int
    subtask: str | None


class RoboCoin(Form, frozen=True):
    """A frame's subtask is the texts of its slots, joined by a space."""

    name = "robocoin"
    table: File

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By the column, unless it holds its own text."""
        if _COLUMN not in evidence.features or not evidence.features[_COLUMN].dtype.startswith(("int", "uint")):
            return None
        folder = evidence.folder(_FOLDER)
        if _TABLE not in folder.listing:
            raise damaged(f"{_TABLE} is missing. Fetch it")
        _parse_table(folder.read_bytes(_TABLE))
        return Found(cls(folder.use(_TABLE)))

    @property
    def columns(self) -> tuple[str, ...]:
        """The slots."""
        return (_COLUMN,)

    def read(self, episode: EpisodeView) -> Annotations:
        """Unused slots point to the entry `null`."""
        store = episode.dataset.store
        texts = episode.open_files.on(_TABLES).get(
            (store, self.table), lambda: _parse_table(read_again(store, self.table))
        )
        spans = []
        for start, end, value in episode.column_runs(_COLUMN):
            slots = checked(value if isinstance(value, list) else [value], list[int | None])
            filled = dict.fromkeys(slot for slot in slots if slot is not None)
            if not filled.keys() <= texts.keys():
                raise damaged(f"{_COLUMN} holds an index that is not in {_TABLE}")
            spans.append(Span(start, end, " ".join(texts[slot] for slot in filled if texts[slot])))
        return Annotations(spans)


def _parse_table(content: bytes) -> dict[int, str]:
    texts = {}
    for number, text in enumerate(content.splitlines(), start=1):
        if text.strip():
            line = _parse_line(text, number)
            texts[line.subtask_index] = "" if line.subtask == _NO_SUBTASK else (line.subtask or "").strip()
    return texts


def _parse_line(text: bytes, number: int) -> _Line:
    try:
        try:
            return msgspec.json.decode(text, type=_Line)
        except msgspec.DecodeError:
            unescaped = _UNESCAPED_LINE.fullmatch(text)
            if unescaped is None:
                raise
            return _Line(int(unescaped[1]), unescaped[2].decode())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise damaged(f"line {number} of {_TABLE} is not a subtask with its index. Restore the file") from None
