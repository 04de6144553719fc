"""The last step: write what readers need beside the shards, then the manifest, then remove the staged files."""

import io
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import (
    EnvironmentalError,
    SourceChangedError,
)
from robobake.schemas.language import DEFAULT_TOOLS
from robobake.schemas.manifest import MANIFEST, Manifest, Origin, Shard, Split
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.output import catalogue
from robobake.transforms.output.companions import companion_files, wids_index
from robobake.transforms.output.folder import STAGING
from robobake.transforms.render.statistics import of_pictures
from robobake.transforms.shards.assembly import Receipt
from robobake.transforms.shards.planning import BuildPlan
from robobake.transforms.source import Source

_PICTURES_FOR_STATISTICS = 100


def publish(job: Job, source: Source, plan: BuildPlan, receipts: list[Receipt]) -> Manifest:
    folder = job.folder
    if done := folder.inspect():  # a runner may repeat this step after it has succeeded
        folder.store.remove_folder(STAGING)
        return done
    job.check_no_new_damage()
    if changed := source.changed_files():
        raise SourceChangedError(
            f"{changed[0]} changed during the build. Run the command again to start afresh.", "changed source"
        )
    files = folder.store.list()
    shards = {
        receipt.shard.path: receipt.shard for receipt in receipts if files.get(receipt.shard.path) == receipt.file
    }
    if len(shards) < sum(split.shards for split in plan.splits):
        raise EnvironmentalError(f"Shards in {folder.store} changed during the build. Run the command again.")
    splits = {
        it.name: Split(it.samples, plan.episodes[it.name], [shards[it.path(number)] for number in range(it.shards)])
        for it in sorted(plan.splits, key=lambda split: split.name != "train")
    }
    manifest = _manifest(job, source, plan, splits)
    companions = companion_files(manifest)
    own = {path for it in manifest.shards for path in (it.path, it.index_path, catalogue.catalogue_path(it.path))}
    folder.check_claim()
    folder.remove_published(keep=own)
    for path, data in companions.items():
        folder.write(path, data)
    document = msgspec.to_builtins(manifest) | wids_index(next(iter(splits.values())))
    folder.check_claim()
    folder.write(MANIFEST, msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")
    folder.confirm_write(MANIFEST)
    folder.store.remove_folder(STAGING)
    return manifest


def _manifest(job: Job, source: Source, plan: BuildPlan, splits: dict[str, Split]) -> Manifest:
    dataset, info = job.dataset, job.dataset.info
    features, computed = dict(dataset.features), dict(plan.statistics)
    if dataset.cameras:
        for camera, pictures in _some_pictures(job, next(iter(splits.values())).shards).items():
            # The declared shape may be stale or resized, so the pictures speak for themselves.
            shape = (*pictures[0].shape, 1)[:3]
            depth = {"is_depth_map": True, "depth_unit": "mm"} if features[camera].is_depth else None
            features[camera] = Feature(features[camera].dtype, shape, ["height", "width", "channels"], depth)
            if camera in job.without_statistics:
                computed[camera] = of_pictures(pictures)
    return Manifest(
        fingerprint=job.folder.fingerprint,
        libraries=LIBRARIES,
        source=Origin(
            str(job.settings.name),
            source.identity,
            dataset.store.revision,
            info.codebase_version,
            info.fps,
            info.robot_type,
        ),
        recipe=job.recipe.definition,
        settings=job.settings,
        features=features,
        members=job.members,
        splits=splits,
        findings=plan.findings,
        skipped_episodes=plan.skipped,
        examples=plan.examples,
        tasks=dataset.tasks,
        tools=info.tools or DEFAULT_TOOLS,
        stats=_in_millimetres(source.statistics, dataset.cameras) | computed,
        computed_stats=sorted(computed),
    )


def _some_pictures(job: Job, shards: list[Shard]) -> dict[str, list[NDArray[Any]]]:
    """One picture of each camera, or for statistics a hundred from all over the split."""
    members = [member for member in job.members if member.is_picture]
    wanted = _PICTURES_FOR_STATISTICS if job.without_statistics & job.dataset.cameras.keys() else 1
    visited = shards[:: -(-len(shards) // min(wanted, 10))]
    found: dict[str, list[NDArray[Any]]] = {camera: [] for camera in job.dataset.cameras}
    columns = {member.feature: number for number, member in enumerate(members)}
    for shard in visited:
        entries = catalogue.read_entries(job.folder.store, shard.path).reshape(-1, len(members))
        for sample in entries[:: -(-len(entries) * len(visited) // wanted)]:
            for camera, number in columns.items():
                if not found[camera] or camera in job.without_statistics:
                    start, size = int(sample[number]["offset"]), int(sample[number]["size"])
                    data = job.folder.store.read(shard.path, start, start + size)
                    found[camera].append(np.asarray(Image.open(io.BytesIO(data))))
    return found


def _in_millimetres(statistics: Statistics, cameras: dict[str, Feature]) -> Statistics:
    """Depth's statistics are in the unit that was recorded, and must match the pictures."""

    def scale(value: Any) -> Any:
        return (
            [scale(it) for it in value]
            if isinstance(value, list)
            else value * 1000
            if isinstance(value, float | int)
            else value
        )

    return {
        name: {key: it if key == "count" else scale(it) for key, it in own.items()}
        if name in cameras and cameras[name].is_depth and cameras[name].detail("depth_unit") == "m"
        else own
        for name, own in statistics.items()
    }
