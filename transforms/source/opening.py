"""Opening a dataset. This is where the layouts end: after it, an episode is an `Episode`."""

import math
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta, Struct, structs

from robobake.schemas.dataset import Clip, Episode, Feature, File, Info, Statistics
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import digest
from robobake.schemas.settings import Settings
from robobake.storage import Location, StorageOptions, Store, open_store
from robobake.transforms.source.embedded import holds_depth
from robobake.transforms.source.metadata import Metadata, PathTemplate, Record, typed
from robobake.transforms.source.selection import assign_splits, choose_episodes, resolve_settings

_DEFAULT_PATHS = {
    (3, "data_path"): "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    (3, "video_path"): "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    (2, "data_path"): "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    (2, "video_path"): "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
}


class Dataset(Struct, frozen=True):
    """What every worker needs to know."""

    store: Store
    info: Info
    features: dict[str, Feature]  # those that the settings choose
    tasks: dict[int, str]
    subtasks: dict[int, str] | None
    frames: int  # in the chosen episodes, as listed
    absent_cameras: frozenset[str]

    @property
    def cameras(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if feature.is_camera}

    @property
    def arrays(self) -> dict[str, Feature]:
        return {name: it for name, it in self.features.items() if not it.is_camera and not it.is_text}


class Source(Struct, frozen=True):
    """A dataset with the parts that grow with it, which only a few steps need."""

    dataset: Dataset
    settings: Settings  # with every default and short name resolved
    episodes: list[Episode]
    data_files: list[File]
    files: list[File]  # all that the build reads
    folders: list[str]  # where they are
    statistics: Statistics

    @property
    def identity(self) -> str:
        return digest(self.files)

    def changed_files(self) -> list[str]:
        store = self.dataset.store
        now = {path: file for folder in self.folders for path, file in store.list(folder).items()}
        return [file.path for file in self.files if file.path not in now or store.identify(now[file.path]) != file]


def open_source(
    location: Location, settings: Settings | None = None, storage_options: StorageOptions | None = None
) -> Source:
    """Read a dataset's metadata and list its files. No frame is read."""
    store = open_store(location, storage_options)
    meta = Metadata(store)
    info = meta.info()
    version = int(info.codebase_version.lstrip("v")[0])
    data_path, video_path = (
        PathTemplate(getattr(info, key) or _DEFAULT_PATHS[version, key], key) for key in ("data_path", "video_path")
    )
    folder_name = os.path.basename(store.show("")).partition("@")[0]
    settings = resolve_settings(settings or Settings(), info, folder_name)
    chosen = {*(settings.cameras or ()), *(settings.features or ())}
    features = {name: feature for name, feature in info.features.items() if name in chosen}
    videos = [name for name, feature in features.items() if feature.dtype == "video"]

    if (tasks := meta.labels("task", version == 3)) is None:
        raise RobobakeError(f"{store} has no meta/tasks.parquet or meta/tasks.jsonl. Fetch or restore it.", "metadata")
    records = meta.episodes(version == 3)
    numbers = choose_episodes(list(records), settings)
    splits = assign_splits(numbers, info, settings)

    folders = sorted({data_path.folder, *([video_path.folder] if videos else [])})
    listing = {path: file for folder in folders for path, file in store.list(folder).items()}
    places = {
        number: {"episode_index": number, "episode_chunk": number // (info.chunks_size or 1000)} for number in records
    }
    lengths = {n: typed(it.get("length") or 0, int, f"The length of episode {n}") for n, it in records.items()}
    clips = {camera: _clips(camera, video_path, records, places, lengths) for camera in videos}

    # The episode table's pointers to data files are often stale, so any file may hold any episode.
    data_paths = {path for path in listing if data_path.matches(path)}
    if settings.episodes and version == 2 and data_path.per_episode:
        data_paths &= {data_path.fill(places[number]) for number in numbers}
    paths = data_paths | {clips[camera][number].path for camera in videos for number in numbers}
    files = {path: store.identify(listing[path]) for path in sorted(paths) if path in listing}
    data_files = [files[path] for path in sorted(data_paths)]

    def episode(number: int) -> Episode:
        own = {camera: clips[camera][number] for camera in videos}
        own = {camera: structs.replace(clip, file=files.get(clip.path)) for camera, clip in own.items()}
        return Episode(number, lengths[number], own, splits[number])

    dataset = Dataset(
        store=store,
        info=info,
        features={name: _with_depth_mark(name, feature, store, data_files) for name, feature in features.items()},
        tasks=tasks,
        subtasks=meta.labels("subtask", True),
        frames=sum(lengths[number] for number in numbers),
        absent_cameras=frozenset(it for it in videos if not any(clip.path in listing for clip in clips[it].values())),
    )
    statistics = meta.statistics()
    episodes = [episode(number) for number in numbers]
    return Source(
        dataset, settings, episodes, data_files, [*meta.used, *files.values()], ["meta", *folders], statistics
    )


class _VideoPointer(Struct):
    chunk_index: int | None = None
    file_index: int | None = None
    from_timestamp: Annotated[float, Meta(ge=-1, le=1e9)] | None = None
    to_timestamp: float | None = None


def _clips(
    camera: str,
    template: PathTemplate,
    records: Mapping[int, Record],
    places: Mapping[int, Mapping[str, int]],
    lengths: Mapping[int, int],
) -> dict[int, Clip]:
    by_path: dict[str, dict[int, _VideoPointer]] = defaultdict(dict)
    for number, record in records.items():
        given = {key: record.get(f"videos/{camera}/{key}") for key in _VideoPointer.__struct_fields__}
        pointer = typed(given, _VideoPointer, f"The episode table's entry for episode {number}, {camera}")
        numbers = {key: value for key, value in structs.asdict(pointer).items() if value is not None}
        by_path[template.fill({**places[number], **numbers, "video_key": camera})][number] = pointer
    clips = {}
    for path, pointers in by_path.items():
        if len(pointers) > 1 and any(pointer.from_timestamp is None for pointer in pointers.values()):
            message = f"Several episodes share {path}, but the episode table lacks their from_timestamp. Restore it."
            raise RobobakeError(message, "metadata")
        by_start: dict[float, list[int]] = defaultdict(list)
        for number, pointer in pointers.items():
            by_start[pointer.from_timestamp or 0.0].append(number)
        starts = [*sorted(by_start), math.inf]
        frames = max(1, sum(lengths[number] for number in pointers))
        for number, pointer in pointers.items():
            start, end = pointer.from_timestamp or 0.0, pointer.to_timestamp or math.nan
            following = starts[bisect_right(starts, start)]
            end = min(end, following) if end > start else following
            twins = (it for it in by_start[start] if lengths[it] and lengths[it] != lengths[number])
            clips[number] = Clip(path, start, end, frames_in_file=frames, overlaps=next(twins, None))
    return clips


def _with_depth_mark(name: str, feature: Feature, store: Store, data_files: Iterable[File]) -> Feature:
    """Older datasets hold 16-bit pictures without saying that they are depth."""
    colour = len(feature.shape) == 3 and 3 in (feature.shape[0], feature.shape[2])
    if feature.dtype == "image" and not colour and not feature.is_depth and holds_depth(store, data_files, name):
        return structs.replace(feature, info=(feature.info or {}) | {"is_depth_map": True})
    return feature
