"""Finding each episode's row in the episode table, among the copies that merging and converting leave behind."""

import re
from collections.abc import Collection, Iterator
from functools import cache

from msgspec import Struct

from robobake.schemas.errors import RobobakeError
from robobake.transforms.source.meta.meta_files import MetaFiles, Record, typed

_JSON_LINES_TABLE = "meta/episodes.jsonl"
_STANDARD_TABLE = re.compile(r"meta/episodes/chunk-\d+/file-\d+\.parquet")
_ANY_TABLE = re.compile(r"meta/episodes/(\w.*/)?\w[^/]*\.parquet")  # but not a hidden one
_WANTED_COLUMNS = re.compile(r"episode_index|length|(videos/.*|meta/episodes)/(\w+_index|\w+_timestamp)")


class _Entry(Struct, frozen=True):
    """One file's row for an episode."""

    episode: int
    record: Record
    annotations: Record  # apart from the rest, since copies that differ in these alone are no error
    path: str
    is_original: bool  # the row says that it belongs in this very file


class EpisodeTable(Struct, frozen=True):
    """What is read of the table."""

    records: dict[int, Record]  # in the order of the episodes' indices
    other_columns: set[str]  # those that were passed over


def read_episode_table(files: MetaFiles, annotation_keys: Collection[str], *, prefer_parquet: bool) -> EpisodeTable:
    """Each episode's row, with any `annotation_keys`. An original wins over a copy; equals must agree."""
    other_columns: set[str] = set()

    @cache
    def is_wanted(column: str) -> bool:
        if column in annotation_keys or _WANTED_COLUMNS.fullmatch(column):
            return True
        other_columns.add(column)
        return False

    entries: dict[int, _Entry] = {}
    for path in _table_paths(files, prefer_parquet):
        for entry in _read_entries(files.read_table(path, is_wanted), path, annotation_keys):
            earlier = entries.get(entry.episode)
            entries[entry.episode] = entry if earlier is None else _more_trusted(earlier, entry)
    if not entries:
        message = f"{files.store} lists no episodes in meta/episodes. Finish its download or its recording."
        raise RobobakeError(message, "metadata")
    records = {episode: entries[episode].record | entries[episode].annotations for episode in sorted(entries)}
    return EpisodeTable(records, other_columns)


def _table_paths(files: MetaFiles, prefer_parquet: bool) -> list[str]:
    tables = sorted(path for path in files.listing if _ANY_TABLE.fullmatch(path))
    standard_tables = [path for path in tables if _STANDARD_TABLE.fullmatch(path)]
    parquet_paths = standard_tables or tables
    if prefer_parquet and parquet_paths:
        return parquet_paths
    if _JSON_LINES_TABLE in files.listing:
        return [_JSON_LINES_TABLE]
    return parquet_paths


def _read_entries(records: list[Record], path: str, annotation_keys: Collection[str]) -> Iterator[_Entry]:
    numbers_in_path = [int(digits) for digits in re.findall(r"\d+", path)]
    for record in records:
        episode = typed(record.get("episode_index"), int, f"{path}, episode_index")
        # These two are taken out, so that rows which differ only in where they belong compare equal.
        chunk_index = record.pop("meta/episodes/chunk_index", None)
        file_index = record.pop("meta/episodes/file_index", None)
        annotations = {key: record.pop(key) for key in record.keys() & annotation_keys}
        yield _Entry(episode, record, annotations, path, is_original=[chunk_index, file_index] == numbers_in_path)


def _more_trusted(earlier: _Entry, later: _Entry) -> _Entry:
    if earlier.is_original != later.is_original:
        return earlier if earlier.is_original else later
    if earlier.record != later.record:
        reason = f"{earlier.path} and {later.path} describe episode {later.episode} differently"
        raise RobobakeError(f"{reason}. Remove the stale entry.", "metadata")
    return earlier
