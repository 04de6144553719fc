"""LeRobot's score files, `scores/NAME.parquet`: numbers for some frames, from a reward model."""

import re
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError, RobobakeError
from robobake.schemas.packing import Array
from robobake.storage import Store
from robobake.transforms.source.annotations.episode_view import EpisodeView, damaged
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found
from robobake.transforms.source.open_files import Shelf
from robobake.transforms.source.rows.columns import Floats, whole_numbers
from robobake.transforms.source.rows.parquet import open_parquet, reading

_FOLDER = "scores"
_SCORE_FILE = re.compile(rf"{_FOLDER}/[^./][^/]*\.parquet")  # unfinished work is hidden
_KEYS = ("index", "episode_index", "frame_index")
_TAG = "lerobot.scores."
_MOST_FILES_OPEN = 16


class _ScoreFile(Struct, frozen=True):
    file: File
    columns: tuple[str, ...]


class _Scored(Struct):
    """What a score file says of the dataset that it was made for."""

    total_episodes: int = 0


class _OpenScores:
    """A score file, of which only the row groups that hold the latest episode are in memory."""

    def __init__(self, store: Store, scores: _ScoreFile) -> None:
        self._store = store
        self._scores = scores
        self._parquet = open_parquet(store, scores.file)
        self._extents = list(_episode_extents(self._parquet))
        self._loaded_groups: list[int] | None = None
        self._loaded: dict[str, Array] = {}

    def rows_of(self, episode: int) -> dict[str, Array]:
        groups = [number for number, (first, last) in enumerate(self._extents) if first <= episode <= last]
        if groups != self._loaded_groups:
            self._loaded = self._load(groups)
            self._loaded_groups = groups
        start, stop = self._loaded["episode_index"].searchsorted([episode, episode + 1]).tolist()
        return {name: values[start:stop] for name, values in self._loaded.items()}

    def _load(self, groups: list[int]) -> dict[str, Array]:
        if not groups:
            return {name: np.zeros(0, np.int64) for name in (*_KEYS, *self._scores.columns)}
        with reading(self._store, self._scores.file):
            table = self._parquet.read_row_groups(groups, [*_KEYS, *self._scores.columns], use_threads=False)
            table = table.sort_by("episode_index")
            keys = {name: whole_numbers(table, name) for name in _KEYS}
            return keys | {name: table[name].cast(pa.float64(), safe=False).to_numpy() for name in self._scores.columns}


_OPEN: Shelf[_OpenScores] = Shelf(_MOST_FILES_OPEN)


class Scores(Form, frozen=True):
    """Each numeric column becomes a mark of the same name."""

    name = "scores"
    files: tuple[_ScoreFile, ...]

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By each file's footer. One that cannot be used does not keep the others from being read."""
        folder = evidence.folder(_FOLDER)
        files = []
        for path in sorted(filter(_SCORE_FILE.fullmatch, folder.listing)):
            try:
                file = folder.use(path)
                columns = _score_columns(evidence, file)
            except EnvironmentalError:
                raise
            except RobobakeError as error:
                evidence.notes.append(f"A score file was not read: {error}")
                continue
            if columns:
                files.append(_ScoreFile(file, columns))
        return Found(cls(tuple(files))) if files else None

    @property
    def marks(self) -> tuple[str, ...]:
        """The columns of all the files."""
        return tuple(column for scores in self.files for column in scores.columns)

    def read(self, episode: EpisodeView) -> Annotations:
        """A frame without a row has no value."""
        marks: dict[str, Floats] = {}
        for scores in self.files:
            marks = _marks_of(episode, scores) | marks
        return Annotations(marks=marks)


def _marks_of(episode: EpisodeView, scores: _ScoreFile) -> dict[str, Floats]:
    store = episode.dataset.store
    frames = episode.frames
    opened = episode.open_files.on(_OPEN).get((store, scores.file), lambda: _OpenScores(store, scores))
    rows = opened.rows_of(episode.index)
    if not len(rows["index"]):
        return {}
    positions = frames.frame_index.searchsorted(rows["frame_index"]).clip(max=episode.length - 1)
    if (frames.frame_index[positions] != rows["frame_index"]).any() or (frames.index[positions] != rows["index"]).any():
        raise damaged(f"the rows of {scores.file.path} no longer match the frames. Score the dataset again")
    marks = {}
    for column in scores.columns:
        marks[column] = np.full(episode.length, np.nan)
        marks[column][positions] = rows[column]
    return marks


def _score_columns(evidence: Evidence, file: File) -> tuple[str, ...]:
    """There are none in a parquet file of another kind."""
    schema = open_parquet(evidence.store, file).schema_arrow
    tags = {key.decode(errors="replace"): value for key, value in (schema.metadata or {}).items()}
    if tags.get(f"{_TAG}format") != b"lerobot.scores":
        return ()
    if tags.get(f"{_TAG}schema_version") != b"1" or not _has_keys(schema):
        raise damaged(f"{file.path} is not in version 1 of LeRobot's format for scores.")
    try:
        scored = msgspec.json.decode(tags.get(f"{_TAG}dataset", b"{}"), type=_Scored)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise damaged(f"{file.path} does not say which dataset it is for. Score the dataset again.") from None
    if scored.total_episodes > len(evidence.records):  # deleting an episode gives its number to the next
        raise damaged(f"{file.path} was made when the dataset had more episodes. Score the dataset again.")
    return tuple(field.name for field in schema if field.name not in _KEYS and _is_number(field.type))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _episode_extents(parquet: pq.ParquetFile) -> Iterator[tuple[float, float]]:
    """The first and last episode that each row group may hold."""
    leaves = [leaf.path for leaf in parquet.schema]
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        statistics = group.column(leaves.index("episode_index")).statistics
        if group.num_rows and statistics and statistics.has_min_max:
            yield statistics.min, statistics.max
        else:
            yield (0, np.inf) if group.num_rows else (0, -1)


def _has_keys(schema: pa.Schema) -> bool:
    return all(schema.get_field_index(key) >= 0 and pa.types.is_integer(schema.field(key).type) for key in _KEYS)
