"""Opening a dataset. This is where the layouts end: after it, an episode is an `Episode`."""

import os
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from robobake.schemas.dataset import Clip, Episode, Feature, File, Info
from robobake.schemas.settings import Settings
from robobake.storage import Location, StorageOptions, Store, open_store
from robobake.transforms.source.annotations.discovery import episode_keys, with_annotations
from robobake.transforms.source.annotations.label_files import with_label_files_read
from robobake.transforms.source.blame import changed
from robobake.transforms.source.cameras.depth_scale import has_statistics_in_no_unit, settle_depth
from robobake.transforms.source.cameras.picture_files import find_picture_files
from robobake.transforms.source.conditions import with_conditions
from robobake.transforms.source.dataset import Dataset, Source, list_folders
from robobake.transforms.source.hub_ids import refuse_bare_hub_id
from robobake.transforms.source.meta.clips import camera_clips
from robobake.transforms.source.meta.meta_files import META_FOLDER, Record, typed
from robobake.transforms.source.meta.metadata import Metadata
from robobake.transforms.source.meta.path_templates import Layout
from robobake.transforms.source.meta.stated_statistics import check_statistics
from robobake.transforms.source.reshaping import reshape_source, stored_settings
from robobake.transforms.source.rows.feature_types import settle_column_types
from robobake.transforms.source.selection import (
    assign_splits,
    choose_cameras,
    choose_episodes,
    resolve_settings,
    without_excluded,
)

_Clips = Mapping[str, Mapping[int, Clip]]  # by camera, then by episode
_Files = Mapping[str, File]  # by path

_LISTED_TASKS = "tasks"  # a column of the episode table


def open_source(
    location: Location, settings: Settings | None = None, storage_options: StorageOptions | None = None
) -> Source:
    """Read a dataset's metadata and list its files. No frame is read."""
    refuse_bare_hub_id(location)
    store = open_store(location, storage_options, as_dataset=True)
    return read_source(store, settings or Settings(), storage_options)


class SourceAddress(Struct, frozen=True):
    """Enough for a cluster's worker to open a source again, which is too large to go into a job's graph."""

    store: Store
    settings: Settings
    stamp: str

    @classmethod
    def of(cls, source: Source) -> "SourceAddress":
        """That of an open source."""
        return cls(source.dataset.store, source.settings, source.stamp)

    def open(self) -> Source:
        """The same source, or an error if its files have changed."""
        source = read_source(self.store, self.settings)
        if source.stamp != self.stamp:
            raise changed(str(self.store))
        return source


def read_source(store: Store, settings: Settings, storage_options: StorageOptions | None = None) -> Source:
    """`open_source`, for a store that is open already. `storage_options` are for the label files."""
    settings = with_label_files_read(settings, storage_options)
    return reshape_source(_read_as_stored(store, stored_settings(settings)), settings)


def _read_as_stored(store: Store, settings: Settings) -> Source:
    metadata = Metadata(
        store, {_LISTED_TASKS, *episode_keys(settings), *(condition.column for condition in settings.where)}
    )
    info = metadata.info()
    layout = Layout(info)

    # Choose the cameras and the episodes.
    settings.check()
    video_cameras = [name for name in choose_cameras(settings, info) if info.features[name].dtype == "video"]
    prefer_parquet = layout.major_version == 3
    tasks = metadata.tasks(prefer_parquet=prefer_parquet)
    records = metadata.episodes(prefer_parquet=prefer_parquet)
    named = choose_episodes(list(records), settings)
    chosen = without_excluded(named, settings)
    splits = assign_splits(chosen, info, settings)

    # Find the files that hold them.
    folders = layout.folders(with_videos=bool(video_cameras))
    listing = list_folders(store, folders)
    lengths = _episode_lengths(records)
    clips = {camera: camera_clips(camera, layout, records, lengths, listing) for camera in video_cameras}
    data_paths = _data_paths(layout, listing, settings, chosen)
    files = _identify(store, listing, data_paths | _video_paths(clips, chosen))
    data_files = [files[path] for path in sorted(data_paths)]

    # Choose the columns, now that the files can say what they are.
    column_types = settle_column_types(store, info, data_files, settings.features)
    info = column_types.info
    settings = resolve_settings(settings, info, folder_name(store))
    features = _chosen_features(info, settings)
    stored_cameras = [name for name, feature in features.items() if feature.dtype == "image"]
    pictures = find_picture_files(store, data_files, stored_cameras)
    features |= {name: structs.replace(features[name], names_files=bool(pictures.files)) for name in stored_cameras}

    subtasks = metadata.subtasks()
    with_stated = {name: feature for name, feature in features.items() if feature.is_camera or not settings.reshaping}
    stated = check_statistics(metadata.statistics(), info, with_stated)
    unitless = [name for name, feature in features.items() if has_statistics_in_no_unit(feature)]
    dataset = Dataset(
        store=store,
        info=info,
        features={name: settle_depth(name, feature, store, data_files) for name, feature in features.items()},
        task_table=tasks.file,
        subtask_table=subtasks.file if subtasks else None,
        excluded_frames=sum(lengths[episode] for episode in named if settings.excludes(episode)),
        absent_cameras=_absent_cameras(clips, listing),
        notes=(*column_types.notes, *stated.notes),
        ranges=stated.ranges,
    )
    episodes = [
        Episode(
            index=index,
            length=lengths[index],
            clips=_episode_clips(index, clips, files),
            split=splits[index],
            tasks=_listed_tasks(records[index]),
        )
        for index in chosen
    ]
    source = Source(
        dataset=dataset,
        settings=settings,
        episodes=episodes,
        data_files=data_files,
        files=[*metadata.used, *files.values(), *pictures.files],
        folders=[META_FOLDER, *folders, *pictures.folders],
        tasks=tasks.texts,
        first_tasks=_first_tasks(episodes, tasks.texts),
        statistics={name: measures for name, measures in stated.statistics.items() if name not in unitless},
    )
    return with_conditions(with_annotations(source, metadata), metadata.episode_table)


def folder_name(store: Store) -> str:
    """The dataset's name, without the revision that follows it on the Hub."""
    return os.path.basename(store.show("")).partition("@")[0]


def _chosen_features(info: Info, settings: Settings) -> dict[str, Feature]:
    names = set(settings.cameras or ()) | set(settings.features or ())
    return {name: feature for name, feature in info.features.items() if name in names}


def _episode_lengths(records: Mapping[int, Record]) -> dict[int, int]:
    lengths = {}
    for episode, record in records.items():
        lengths[episode] = typed(record.get("length") or 0, int, f"The length of episode {episode}")
    return lengths


def _listed_tasks(record: Record) -> tuple[str, ...]:
    listed = record.get(_LISTED_TASKS)
    return tuple(task for task in (listed if isinstance(listed, list) else [listed]) if isinstance(task, str))


def _first_tasks(episodes: Iterable[Episode], tasks: dict[int, str]) -> dict[int, int]:
    """The index of each episode's first listed task. LeRobot holds out episodes task by task."""
    if len(tasks) == 1:
        return {episode.index: min(tasks) for episode in episodes}
    indices = {text: index for index, text in reversed(tasks.items())}
    first_texts = {episode.index: episode.tasks[0] for episode in episodes if episode.tasks}
    return {episode: indices[text] for episode, text in first_texts.items() if text in indices}


def _data_paths(layout: Layout, listing: _Files, settings: Settings, episodes: Iterable[int]) -> set[str]:
    """The data files that may hold these episodes."""
    template = layout.data_path
    # The episode table's pointers to data files are often stale, so any file may hold any episode.
    paths = {path for path in listing if template.matches(path)}
    is_named_by_episode = layout.major_version == 2 and template.per_episode
    if (settings.episodes or settings.exclude_episodes) and is_named_by_episode:
        wanted = set(episodes)
        return {path for path in paths if template.episode_of(path) in wanted}
    return paths


def _video_paths(clips: _Clips, episodes: list[int]) -> set[str]:
    paths: set[str] = set()
    for by_episode in clips.values():
        paths.update(by_episode[episode].path for episode in episodes)
    return paths


def _identify(store: Store, listing: _Files, paths: Iterable[str]) -> dict[str, File]:
    """The files that exist, in the order of their paths. A missing video is reported later, with its episode."""
    return {path: store.identify(listing[path]) for path in sorted(paths) if path in listing}


def _absent_cameras(clips: _Clips, listing: _Files) -> frozenset[str]:
    absent = []
    for camera, by_episode in clips.items():
        if not any(clip.path in listing for clip in by_episode.values()):
            absent.append(camera)
    return frozenset(absent)


def _episode_clips(episode: int, clips: _Clips, files: _Files) -> dict[str, Clip]:
    """An episode's clip from each camera, with its file."""
    by_camera = {}
    for camera, by_episode in clips.items():
        clip = by_episode[episode]
        by_camera[camera] = structs.replace(clip, file=files.get(clip.path))
    return by_camera
