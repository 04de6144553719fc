"""Finding each episode's rows from the data files' own `episode_index` column."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow.parquet as pq
from msgspec import Struct

from robobake.schemas.dataset import Episode, File
from robobake.schemas.errors import EpisodeError, Problem
from robobake.schemas.settings import Settings
from robobake.transforms.source.dataset import Dataset, Source
from robobake.transforms.source.meta.path_templates import Layout
from robobake.transforms.source.rows.columns import whole_numbers
from robobake.transforms.source.rows.parquet import open_parquet, reading

_NO_EPISODE = -1  # the key of problems that belong to a file
_NO_BATCH = ""  # the batch of what has no rows to read
_FILES_PER_SEARCH = 64
_BYTES_PER_SEARCH = 64 << 20
_EPISODES_PER_SEARCH = 10_000
_ROWS_PER_BATCH = 8192
_ARRAY_BYTES_PER_BATCH = 64 << 20


class RowGroupRef(Struct, frozen=True, gc=False):
    """A row group that holds some of an episode's rows. Those of one `batch` are neighbours, best read together."""

    file: File
    number: int
    rows: int  # of this episode
    batch: str


class Clues(Struct):
    """What one search found out about one episode, or about a file."""

    listed: Episode | None = None
    row_groups: list[RowGroupRef] = []
    problems: list[Problem] = []
    misnamed: list[str] = []  # how the files that bear its number, or hold its rows, disagree with their names


class LocatedEpisode(Struct, frozen=True):
    """An episode with the row groups that hold it, in the order of the files."""

    episode: Episode
    row_groups: list[RowGroupRef]
    misnamed: Problem | None = None  # why its rows cannot be paired with what else bears its number

    @property
    def files(self) -> set[File]:
        """Its data files and videos."""
        videos = {clip.file for clip in self.episode.clips.values() if clip.file}
        return videos | {row_group.file for row_group in self.row_groups}


class Batch(Struct):
    """Episodes that are rendered by one task, and problems that have no episode to go with."""

    episodes: list[LocatedEpisode] = []
    problems: list[Problem] = []


class Search(Struct, frozen=True):
    """One task's worth of places that say something about episodes."""

    listed: Sequence[Episode] = ()
    data_files: Sequence[File] = ()


def rows_per_batch(dataset: Dataset, settings: Settings) -> int:
    """How many rows a task renders, and holds in memory at once."""
    row_bytes = sum(feature.row_bytes for feature in dataset.arrays.values())
    return min(_ROWS_PER_BATCH, _ARRAY_BYTES_PER_BATCH // (row_bytes + 1) + 1, settings.part_samples)


def searches(source: Source) -> Iterator[Search]:
    """Between them, they cover the data files and the episode table."""
    files: list[File] = []
    size = 0
    for file in source.data_files:
        files.append(file)
        size += file.size
        if len(files) == _FILES_PER_SEARCH or size >= _BYTES_PER_SEARCH:
            yield Search(data_files=files)
            files = []
            size = 0
    if files:
        yield Search(data_files=files)
    for first in range(0, len(source.episodes), _EPISODES_PER_SEARCH):
        yield Search(listed=source.episodes[first : first + _EPISODES_PER_SEARCH])


def search(dataset: Dataset, settings: Settings, where: Search) -> dict[int, Clues]:
    """All that is found, by episode."""
    found = {episode.index: Clues(listed=episode) for episode in where.listed}
    batch_rows = rows_per_batch(dataset, settings)
    rows_so_far = 0
    template = Layout(dataset.info).data_path
    for file in where.data_files:
        held: set[int] = set()
        try:
            for number, rows_by_episode in _row_groups(dataset, file):
                batch = f"{where.data_files[0].path}:{rows_so_far // batch_rows}"
                held.update(rows_by_episode)
                for episode, rows in rows_by_episode.items():
                    found.setdefault(episode, Clues()).row_groups.append(RowGroupRef(file, number, rows, batch))
                    rows_so_far += rows
        except EpisodeError as error:
            found.setdefault(_NO_EPISODE, Clues()).problems.append(Problem.of(error))
        named = template.episode_of(file.path)
        if held and named is not None and named not in held:
            disagreement = f"{file.path} is named for episode {named}, but its rows say episode_index {min(held)}"
            for episode in (named, *held):
                found.setdefault(episode, Clues()).misnamed.append(disagreement)
    return found


def join_clues(settings: Settings, number: int, found: Iterable[Clues]) -> Iterator[tuple[str, Batch]]:
    """Join all that was found about one episode, and key it by the batch that it is best read with."""
    joined = Clues()
    for clues in found:
        joined.listed = joined.listed or clues.listed
        joined.row_groups += clues.row_groups
        joined.problems += clues.problems
        joined.misnamed += clues.misnamed
    row_groups = sorted(joined.row_groups, key=lambda row_group: (row_group.file.path, row_group.number))
    misnamed = _misnamed(number, joined.misnamed)
    if joined.listed and misnamed and not row_groups:
        joined.problems.append(misnamed)
    elif joined.listed:
        batch = row_groups[0].batch if row_groups else _NO_BATCH
        yield batch, Batch(episodes=[LocatedEpisode(joined.listed, row_groups, misnamed)])
    elif row_groups and settings.episodes is None and not settings.excludes(number):
        message = (
            f"Episode {number} has rows in {row_groups[0].file.path}, but the episode table under meta/ does not "
            "list it. Restore the table, or choose the listed episodes with --episodes."
        )
        joined.problems.append(misnamed or Problem("unlisted episode", message, number))
    if joined.problems:
        yield _NO_BATCH, Batch(problems=joined.problems)


def join_batches(batches: Iterable[Batch]) -> Batch:
    """Those with one key, as one."""
    joined = Batch()
    for batch in batches:
        joined.episodes += batch.episodes
        joined.problems += batch.problems
    return joined


def _misnamed(episode: int, disagreements: list[str]) -> Problem | None:
    """A video is found by the number in its name, and rows by their own, so one of the two would be another's."""
    if not disagreements:
        return None
    message = (
        f"Episode {episode}: file names and rows disagree, as renumbering by hand leaves them: "
        f"{'; '.join(sorted(disagreements)[:2])}. Correct episode_index in the rows, or restore the files' names."
    )
    return Problem("misnamed file", message, episode)


def _row_groups(dataset: Dataset, file: File) -> Iterator[tuple[int, dict[int, int]]]:
    """Each row group's number, with how many rows it has of each episode."""
    parquet = open_parquet(dataset.store, file)
    with reading(dataset.store, file):
        leaves = [leaf.path for leaf in parquet.schema]
        for number in range(parquet.num_row_groups):
            row_group = parquet.metadata.row_group(number)
            if not row_group.num_rows:
                continue
            only = _only_episode(row_group, leaves)
            if only is None:
                yield number, _count_rows(parquet, file, number)
            else:
                yield number, {only: row_group.num_rows}


def _only_episode(row_group: pq.RowGroupMetaData, leaves: list[str]) -> int | None:
    """The episode of every row, if the footer shows that there is just one."""
    if "episode_index" not in leaves:
        return None
    statistics = row_group.column(leaves.index("episode_index")).statistics
    if not statistics or not statistics.has_min_max or statistics.null_count:
        return None
    lowest = statistics.min
    return lowest if type(lowest) is int and lowest == statistics.max else None


def _count_rows(parquet: pq.ParquetFile, file: File, row_group: int) -> dict[int, int]:
    rows: Counter[int] = Counter()
    try:
        if "episode_index" not in parquet.schema_arrow.names:
            raise EpisodeError("the column 'episode_index' is missing. Restore it.", "column")
        for table in parquet.iter_batches(row_groups=[row_group], columns=["episode_index"], use_threads=False):
            episodes, counts = np.unique(whole_numbers(table, "episode_index"), return_counts=True)
            rows.update(dict(zip(episodes.tolist(), counts.tolist())))
    except EpisodeError as error:
        raise error.at(file.path) from None
    return rows
