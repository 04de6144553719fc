"""The manifest of a build whose parts are finished."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, structs
from PIL import Image

from robobake.schemas.dataset import MEASURES, Feature, Statistics
from robobake.schemas.hashing import digest
from robobake.schemas.language import DEFAULT_TOOLS
from robobake.schemas.manifest import Manifest, Origin, Part, PartFiles, Shard, Split, main_split, shard_path
from robobake.schemas.packing import Array
from robobake.schemas.part import PARTS, PartRecord, columns_dtype
from robobake.schemas.table import parse_table
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.pictures.depth import statistics_in_millimetres
from robobake.transforms.render.imports import with_staged_tasks
from robobake.transforms.render.oddities import outside_range
from robobake.transforms.render.statistics import Distribution, RunningDistribution, of_pictures
from robobake.transforms.shards.columns import array_fields, measured_features, read_columns, read_distributions
from robobake.transforms.shards.marks import FinishedPart
from robobake.transforms.shards.planning import BuildPlan
from robobake.transforms.source import Source

_PICTURES_FOR_STATISTICS = 100
_SHARDS_FOR_STATISTICS = 10
_VALUES_FOR_EXACT_QUANTILES = 1 << 22


class ReadyPart(Struct, frozen=True):
    """A part that can be published."""

    outline: Part
    now: FinishedPart  # where its files are
    record: PartRecord

    @property
    def published(self) -> FinishedPart:
        """Where its files will be."""
        part = self.outline
        shards = [
            structs.replace(shard, path=shard_path(part.split, number))
            for shard, number in zip(self.now.shards, part.shards)
        ]
        stem = f"{PARTS}/{part.split}-{part.number:06d}"
        files = PartFiles(
            record=structs.replace(self.now.files.record, path=f"{stem}.json"),
            columns=structs.replace(self.now.files.columns, path=f"{stem}.columns.npy"),
            statistics=structs.replace(self.now.files.statistics, path=f"{stem}.statistics.msgpack"),
        )
        return FinishedPart(shards, files)


def describe_build(job: Job, source: Source, plan: BuildPlan, parts: Sequence[ReadyPart]) -> Manifest:
    """It depends on the content of the source, and on no file's name or time."""
    dataset = job.dataset
    splits = _splits(parts)
    main = next(iter(splits))
    main_parts = [part for part in parts if part.outline.split == main]
    contradicted = [name for name in dataset.ranges if outside_range(name) in plan.findings.counts.remarks]
    stated = {name: measures for name, measures in source.statistics.items() if name not in contradicted}
    lacking = [name for name in dataset.features if not stated.get(name, {}).keys() >= set(MEASURES)]
    features = dict(dataset.features)
    computed = _array_statistics(job, main_parts, sorted(name for name in lacking if name in measured_features(job)))
    main_shards = [shard for part in main_parts for shard in part.now.shards]
    for camera, pictures in _some_pictures(job, main_shards, lacking).items():
        features[camera] = _as_written(features[camera], pictures[0])
        if camera in lacking:
            computed[camera] = of_pictures(pictures)

    records = [episode for part in parts for episode in part.record.episodes]
    episodes = sorted((episode.index, episode.contents.rows, episode.pictures) for episode in records)
    episode_samples = dict(sorted((episode.index, episode.samples) for episode in records if episode.samples))
    origin = Origin(
        name=str(job.settings.name),
        identity=digest([job.metadata, episodes]),
        revision=dataset.store.revision,
        codebase_version=dataset.info.codebase_version,
        fps=dataset.info.fps,
        robot_type=dataset.info.robot_type,
        metadata=job.metadata,
    )
    return Manifest(
        fingerprint=digest([origin.identity, splits]),
        libraries=LIBRARIES,
        source=origin,
        recipe=job.recipe.definition,
        settings=job.settings,
        edited_by=job.options.edited_by,
        features=features,
        members=job.members,
        splits=splits,
        parts=[structs.replace(part.outline, files=part.published.files) for part in parts],
        episode_samples=episode_samples,
        episode_tasks={episode: task for episode, task in source.first_tasks.items() if episode in episode_samples},
        findings=plan.findings,
        skipped_episodes=plan.skipped,
        examples=plan.examples,
        tasks=with_staged_tasks(job.folder, source.tasks) if dataset.readers else source.tasks,
        tools=dataset.info.tools or DEFAULT_TOOLS,
        stats=_completed(statistics_in_millimetres(stated, dataset.cameras), computed),
        computed_stats=sorted(computed),
    )


def _completed(stated: Statistics, computed: Statistics) -> Statistics:
    """The dataset's own measures stay, and the computed ones fill the gaps."""
    return stated | {name: measures | stated.get(name, {}) for name, measures in computed.items()}


def _splits(parts: Sequence[ReadyPart]) -> dict[str, Split]:
    """Those that have samples, with the main one first."""
    splits = {}
    for name in sorted({part.outline.split for part in parts if part.outline.samples}):
        members = [part for part in parts if part.outline.split == name]
        shards = [shard for part in members for shard in part.published.shards]
        episodes = [episode.index for part in members for episode in part.record.episodes if episode.samples]
        shards.sort(key=lambda shard: (len(shard.path), shard.path))
        splits[name] = Split(sum(shard.samples for shard in shards), sorted(episodes), shards)
    main = main_split({name: split.samples for name, split in splits.items()})
    return {main: splits[main]} | splits


def _array_statistics(job: Job, parts: Sequence[ReadyPart], features: Sequence[str]) -> Statistics:
    """Merge the parts' own. Merged quantiles are approximate, so a small build's are measured again as a whole."""
    running = {feature: RunningDistribution() for feature in features}
    for part in parts if features else ():
        distributions = read_distributions(job.folder.store, part.now.files.statistics)
        for feature in features:
            running[feature].add(distributions[feature])
    totals = {feature: distribution.total() for feature, distribution in running.items()}
    small = [
        feature
        for feature, total in totals.items()
        if total.is_merged and total.count * len(total.mean) <= _VALUES_FOR_EXACT_QUANTILES
    ]
    for feature, chunks in _read_features(job, parts, small).items():
        totals[feature] = Distribution.of(np.concatenate(chunks))
    return {feature: total.in_lerobots_form() for feature, total in totals.items()}


def _read_features(job: Job, parts: Sequence[ReadyPart], features: Sequence[str]) -> dict[str, list[Array]]:
    dtype = columns_dtype(job.members, job.dataset.features)
    fields = array_fields(job)
    chunks: dict[str, list[Array]] = {feature: [] for feature in features}
    for part in parts if features else ():
        for records in read_columns(job.folder.store, part.now.files.columns, dtype, part.record.counts.frames):
            for feature in features:
                chunks[feature].append(records[fields[feature]].copy())
    return chunks


def _some_pictures(job: Job, shards: Sequence[Shard], lacking_statistics: Sequence[str]) -> dict[str, list[Array]]:
    """One picture of each camera, or for statistics a hundred from all over the split."""
    store = job.folder.store
    members = [member for member in job.members if member.is_picture]
    columns = {member.feature: number for number, member in enumerate(members)}
    found: dict[str, list[Array]] = {camera: [] for camera in columns}
    if not columns:
        return found
    wanted = _PICTURES_FOR_STATISTICS if columns.keys() & set(lacking_statistics) else 1
    visited = _evenly_spaced(shards, at_most=min(wanted, _SHARDS_FOR_STATISTICS))
    for shard in visited:
        pictures = parse_table(store.read(shard.table_path))["pictures"]
        for sample in _evenly_spaced(pictures, at_most=max(1, wanted // len(visited))):
            for camera, column in columns.items():
                if camera in lacking_statistics or not found[camera]:
                    start = int(sample[column]["offset"])
                    data = store.read(shard.path, start, start + int(sample[column]["size"]))
                    found[camera].append(np.asarray(Image.open(io.BytesIO(data))))
    return found


def _evenly_spaced(items: Any, at_most: int) -> Any:
    return items[:: math.ceil(len(items) / at_most)]


def _as_written(camera: Feature, picture: Array) -> Feature:
    """The declared shape may be stale, or the pictures resized, so they speak for themselves."""
    height, width = picture.shape[:2]
    channels = picture.shape[2] if picture.ndim == 3 else 1
    details = {"is_depth_map": True, "depth_unit": "mm"} if camera.is_depth else None
    return Feature(camera.dtype, (height, width, channels), ["height", "width", "channels"], details)
