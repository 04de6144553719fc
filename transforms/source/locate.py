"""Finding each episode's rows from the data files' own `episode_index` column."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.parquet as pq
from msgspec import Struct

from robobake.schemas.dataset import Episode, File
from robobake.schemas.errors import (
    EpisodeError,
    Problem,
    RobobakeError,
)
from robobake.transforms.source.columns import whole_numbers
from robobake.transforms.source.opening import Dataset, Source
from robobake.transforms.source.parquet import cached_parquet, reading

NO_EPISODE = -1  # the key of problems that belong to a file
_FILES_PER_SEARCH = 64
_BYTES_PER_SEARCH = 64 << 20
_EPISODES_PER_SEARCH = 10_000
_ROWS_PER_BATCH = 8192
_ARRAY_BYTES_PER_BATCH = 64 << 20


class RowGroupRef(Struct, frozen=True):
    """A row group that holds some of an episode. Pieces of one `batch` are neighbours, best read together."""

    file: File
    row_group: int
    batch: str


class Search(Struct, frozen=True):
    """One task's worth of places that say something about episodes."""

    listed: Sequence[Episode] = ()
    data_files: Sequence[File] = ()


def searches(source: Source) -> Iterator[Search]:
    files: list[File] = []
    for file in source.data_files:
        files.append(file)
        if len(files) == _FILES_PER_SEARCH or sum(each.size for each in files) >= _BYTES_PER_SEARCH:
            yield Search(data_files=files)
            files = []
    if files:
        yield Search(data_files=files)
    for first in range(0, len(source.episodes), _EPISODES_PER_SEARCH):
        yield Search(listed=source.episodes[first : first + _EPISODES_PER_SEARCH])


def search(dataset: Dataset, where: Search) -> list[tuple[int, Episode | RowGroupRef | Problem]]:
    """All that is found, keyed by episode."""
    return [*((episode.index, episode) for episode in where.listed), *_locate(dataset, where.data_files)]


def _locate(dataset: Dataset, files: Sequence[File]) -> list[tuple[int, RowGroupRef | Problem]]:
    """Key each row group by the episodes in it."""
    row_bytes = sum(feature.row_bytes for feature in dataset.arrays.values())
    batch_rows = min(_ROWS_PER_BATCH, _ARRAY_BYTES_PER_BATCH // (row_bytes + 1) + 1)
    found: list[tuple[int, RowGroupRef | Problem]] = []
    rows = 0
    for file in files:
        try:
            parquet = cached_parquet(dataset.store, file)
            with reading(dataset.store, file):
                for row_group, count, episodes in _episodes_in(parquet, file):
                    piece = RowGroupRef(file, row_group, f"{files[0].path}:{rows // batch_rows}")
                    found += [(episode, piece) for episode in episodes]
                    rows += count
        except EpisodeError as error:
            found.append((NO_EPISODE, Problem.of(error)))
    return found


def _episodes_in(parquet: pq.ParquetFile, file: File) -> Iterator[tuple[int, int, list[int]]]:
    leaves = [column.path for column in parquet.schema]
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        if not group.num_rows:
            continue
        known = group.column(leaves.index("episode_index")).statistics if "episode_index" in leaves else None
        if known and known.has_min_max and not known.null_count and type(known.min) is int and known.min == known.max:
            yield number, group.num_rows, [known.min]
            continue
        try:
            episodes = whole_numbers(
                parquet.read_row_group(number, ["episode_index"], use_threads=False), "episode_index"
            )
        except RobobakeError as error:
            raise error.at(file.path) from None
        yield number, group.num_rows, np.unique(episodes).tolist()
