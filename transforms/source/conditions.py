"""Finding the columns that `--where` and `--drop-idle` name, as a dataset is opened."""

import contextlib
from collections.abc import Collection, Mapping

from msgspec import structs

from robobake.schemas.conditions import BoundCondition, Condition, Idle
from robobake.schemas.dataset import Feature, matching_keys
from robobake.schemas.errors import EpisodeError, RobobakeError, unknown
from robobake.transforms.source.dataset import Source
from robobake.transforms.source.meta.episode_table import EpisodeTable
from robobake.transforms.source.rows.parquet import open_parquet
from robobake.transforms.source.selection import full_key


def with_conditions(source: Source, table: EpisodeTable) -> Source:
    """The source, ready to read the columns by which frames are chosen, whether or not they are features."""
    dataset = source.dataset
    idle = resolve_idle(source.settings.drop_idle, dataset.info.features)
    watched = [idle.feature] if idle and idle.feature not in dataset.arrays else []
    frame_columns = _frame_columns(source) if source.settings.where else []
    bound = tuple(_bind(condition, frame_columns, dataset.marks, table) for condition in source.settings.where)
    watched += [one.column for one in bound if one.place == "frames"]

    episodes = source.episodes
    compared = [one.column for one in bound if one.place == "episodes"]
    if compared:
        episodes = [
            structs.replace(episode, values={name: table.records[episode.index].get(name) for name in compared})
            for episode in episodes
        ]
    return structs.replace(
        source,
        dataset=structs.replace(dataset, conditions=bound, watched=tuple(watched)),
        settings=structs.replace(source.settings, drop_idle=idle),
        episodes=episodes,
    )


def resolve_idle(idle: Idle | None, features: Mapping[str, Feature]) -> Idle | None:
    """With the full key of its feature."""
    if idle is None:
        return None
    numeric = [name for name, feature in features.items() if not feature.is_camera and not feature.is_text]
    return Idle(idle.threshold, full_key("--drop-idle", idle.feature, numeric))


def _frame_columns(source: Source) -> list[str]:
    """Those that are declared, and those that the first data file has besides."""
    names = [name for name, feature in source.dataset.info.features.items() if not feature.is_camera]
    for file in source.data_files[:1]:
        with contextlib.suppress(EpisodeError):  # it is reported with its episodes
            names += open_parquet(source.dataset.store, file).schema_arrow.names
    return list(dict.fromkeys(names))


def _bind(
    condition: Condition, frame_columns: list[str], marks: Collection[str], table: EpisodeTable
) -> BoundCondition:
    name = condition.column
    if name in frame_columns:
        return BoundCondition(condition, name, "frames")
    if name in marks:
        return BoundCondition(condition, name, "marks")
    if any(name in record for record in table.records.values()):
        return BoundCondition(condition, name, "episodes")
    per_frame = [*frame_columns, *marks]
    if not matching_keys(name, per_frame):
        of_episodes = sorted(column for column in table.other_columns if not column.startswith("stats/"))
        raise RobobakeError(f"--where {condition}: " + unknown("column", name, [*per_frame, *of_episodes]))
    column = full_key("--where", name, per_frame)
    return BoundCondition(condition, column, "frames" if column in frame_columns else "marks")
