"""Whether a job may write to its folder, given what is there, and whether it needs to."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import structs

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError, Problem, RobobakeError
from robobake.schemas.manifest import Shard, shard_path
from robobake.schemas.sample import key_prefix
from robobake.transforms.job import Job
from robobake.transforms.output.companions import broken_companions, wids_path
from robobake.transforms.output.existing import ExistingBuild
from robobake.transforms.output.folder import CLAIM, Claim
from robobake.transforms.output.integrity import looks_untouched
from robobake.transforms.output.options import BuildOptions, different_build, refuse_other_options
from robobake.transforms.render.episode import EpisodeSummary
from robobake.transforms.shards.changes import Changes, HeldEpisode, have_an_episode_in_common
from robobake.transforms.shards.dealing import DealtPart
from robobake.transforms.source import Source
from robobake.transforms.source.opening import folder_name


def is_plainly_built(job: Job, source: Source, existing: ExistingBuild) -> bool:
    """Whether there is nothing to do, as far as can be told without reading a row or a shard."""
    if job.edit or not existing.is_announced:
        return False
    manifest = existing.manifest
    if manifest.format_version == 1:
        return job.mode == "build" and _is_same_version1_build(job, source, existing)
    state = existing.state
    if state is None or state.request != job.folder.request or state.damage:
        return False
    if job.mode == "overwrite" and not state.is_fresh:
        return False
    listing = existing.list_files()
    if not all(looks_untouched(file, listing.get(file.path), existing.witness) for file in manifest.files):
        return False
    return not broken_companions(existing.store, manifest)


def check_options(job: Job, existing: ExistingBuild | None) -> None:
    """`build` changes no build, finished or not, that has another recipe or other settings."""
    if job.mode != "build":
        return
    store = job.folder.store
    if existing:
        refuse_other_options(store, BuildOptions.of(existing.manifest), job.options, is_finished=True)
    claim = job.folder.read_claim()
    if claim and not claim.is_given_up:
        refuse_other_options(store, claim.options, job.options, is_finished=False)


def check_changes(job: Job, existing: ExistingBuild, changes: Changes) -> None:
    """Nor does it change one that was made from other data."""
    differences = changes.describe()
    if existing.manifest.source.metadata != job.metadata:
        differences.append("the dataset's tasks, statistics or other metadata differ")
    if job.mode == "build" and differences:
        raise different_build(existing.store, differences, "update", is_finished=True)


def check_update(
    job: Job, held: Mapping[int, HeldEpisode], episodes: Sequence[EpisodeSummary], skipped: Sequence[Problem]
) -> None:
    """An update removes what the dataset lacks, so make sure that it is the right dataset, and all there."""
    way_out = "`robobake build --overwrite` replaces the build, and reuses its pictures where they fit."
    for problem in skipped:
        if problem.fault == "missing data" and problem.episode in held:
            raise RobobakeError(
                f"{problem.message}\n{job.folder.store} holds that episode, and an update drops none whose files "
                f"may only be away for a moment. If they are gone for good, {way_out}"
            )
    source = job.dataset.store
    has_its_name = key_prefix(folder_name(source)) == job.settings.name
    if not has_its_name and not have_an_episode_in_common(held, episodes):
        raise RobobakeError(
            f"{source} has no episode in common with the build in {job.folder.store}, so it seems to be another "
            f"dataset. If that is meant, {way_out}"
        )


def check_names_are_free(existing: ExistingBuild, parts: Sequence[DealtPart], listing: Mapping[str, File]) -> None:
    """A file that the manifest does not list is the user's, and is never written over."""
    if not existing.is_announced:
        return
    manifest = existing.manifest
    listed = {shard.path for shard in manifest.shards}
    new_shards = [shard_path(part.split, number) for part in parts for number in part.shards]
    in_the_way = [
        path
        for shard in (Shard(path, 0, 0, "") for path in new_shards if path not in listed)
        for path in (shard.path, shard.index_path, shard.table_path)
        if path in listing
    ]
    new_splits = sorted({part.split for part in parts} - manifest.splits.keys())
    in_the_way += [wids_path(split) for split in new_splits if existing.store.stat(wids_path(split))]
    if in_the_way:
        raise RobobakeError(
            f"{existing.store.show(in_the_way[0])} is not part of the build, and a new file needs its name. "
            "Move it away."
        )


def check_room(job: Job, needed_bytes: float, keeps_old_build: bool) -> None:
    """Refuse a build that plainly cannot fit, before anything is decoded."""
    store = job.folder.store
    room = store.free_bytes()
    if needed_bytes <= room:
        return
    shortage = f"at least {needed_bytes / 1e6:,.0f} MB while it runs, and {store} has room for {room / 1e6:,.0f} MB."
    way_out = "Free some space, or make it smaller with --max-side, --stride or --quality."
    if keeps_old_build:
        raise EnvironmentalError(
            f"The old build stays whole until the new one is ready, and there is no room for both. The new one needs "
            f"{shortage} {way_out} Or build on another disk, with --reuse-images."
        )
    raise EnvironmentalError(f"This build needs {shortage} {way_out}")


def take_claim(job: Job, rows: str) -> None:
    """From here on, any other build of the folder stops at its next task."""
    folder = job.folder
    held = folder.read_claim()
    if job.mode == "build" and held and not held.is_given_up and held.rows != rows:
        raise different_build(folder.store, ["the dataset's rows have changed since it began"], None, is_finished=False)
    claim = Claim(folder.request, job.options, rows)
    if held != claim:
        folder.write_record(CLAIM, claim)


def _is_same_version1_build(job: Job, source: Source, existing: ExistingBuild) -> bool:
    """That format knew its source by the files' sizes and times, and lists no checksums but the shards'."""
    manifest = existing.manifest
    held = structs.replace(BuildOptions.of(manifest), libraries=job.options.libraries)
    if msgspec.json.encode(held) != msgspec.json.encode(job.options) or manifest.source.identity != source.stamp:
        return False
    listing = existing.list_files()
    return all(file.path in listing and listing[file.path].size == file.size for file in manifest.files)
