"""The turning point of a build: everything is checked, so the parts are dealt and the output folder is claimed."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import Problem
from robobake.schemas.findings import Counts, Findings
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import Part, shard_path
from robobake.schemas.part import PARTS
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.output.existing import read_existing_build
from robobake.transforms.output.sizes import SampleSize
from robobake.transforms.output.staged_parts import PartContents, StagedPart, list_staged_parts
from robobake.transforms.output.state import Damage
from robobake.transforms.render.batches import BatchSummary
from robobake.transforms.render.examples import Example
from robobake.transforms.render.summary import DatasetSummary, estimate_bytes, refusal, summarise
from robobake.transforms.shards import admission
from robobake.transforms.shards.changes import as_held, compare, keep_sides
from robobake.transforms.shards.dealing import DealtPart, deal_afresh, deal_around
from robobake.transforms.shards.earlier import EarlierBuild
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.progress import stage_totals
from robobake.transforms.shards.reuse import Holders
from robobake.transforms.shards.work import EncodeTask, PartWork, cut_into_tasks, stage_work
from robobake.transforms.source.dataset import list_folders
from robobake.transforms.source.open_files import OpenFiles

_BLOCK_BYTES = 32_000_000
_LEAST_SHARE_OF_ESTIMATE = 0.2  # plain scenes compress far better than the estimate


class PlannedPart(Struct, frozen=True):
    """A part of the new build."""

    outline: Part
    layout: PartLayout
    kept: Part | None  # the finished part that it is, if it needs no work


class BuildPlan(Struct, frozen=True):
    """What the manifest and the state will say, once the parts exist."""

    findings: Findings
    skipped: list[Problem]
    examples: dict[str, list[tuple[str, int]]]
    parts: list[PlannedPart]
    is_fresh: bool
    stamps: dict[int, int]
    damage: list[Damage]

    @property
    def parts_to_write(self) -> list[PartLayout]:
        """Each has a `PartWork` staged."""
        return [part.layout for part in self.parts if part.kept is None]


# Stands for the plan of a job whose twin has finished the build, so that the job still reaches its last step.
NO_PLAN = BuildPlan(Findings(Counts(), [], [], []), [], {}, parts=[], is_fresh=False, stamps={}, damage=[])


def plan_build(job: Job, batches: Sequence[BatchSummary], open_files: OpenFiles) -> BuildPlan:
    """Stop at any problem. Otherwise decide what to keep and what to write, and stage the work of each part."""
    folder = job.folder
    if folder.is_settled() or folder.has_newer_build():
        raise folder.taken_over()
    summary = summarise(job, batches)
    if summary.problems:
        raise refusal(summary.problems)
    existing = read_existing_build(folder.store)
    admission.check_options(job, existing)
    earlier = EarlierBuild(existing) if existing else None

    fresh = deal_afresh(summary.episodes, job.settings, job.sample_size)
    dealt = _follow(job, earlier, summary) if earlier and job.mode != "overwrite" else fresh
    layouts = [lay_out(job, part) for part in dealt]
    staged = list_staged_parts(folder.store)
    planned, unfinished = _find_finished_work(job, earlier, dealt, layouts, staged)

    staged_bytes = sum(file.size for files in staged.values() for file in files.values())
    admission.check_room(job, _least_bytes(job, earlier, unfinished) - staged_bytes, keeps_old_build=bool(earlier))
    admission.take_claim(job, rows=digest([episode.contents.rows for episode in summary.episodes]))
    _stage_work(job, earlier, unfinished, staged)
    return BuildPlan(
        findings=summary.findings,
        skipped=summary.skipped,
        examples={name: [_place(one, dealt, layouts) for one in found] for name, found in summary.examples.items()},
        parts=planned,
        is_fresh=[part.outline for part in dealt] == [part.outline for part in fresh],
        stamps={episode.index: episode.stamp for episode in summary.sound_episodes if episode.stamp},
        damage=[episode.damage for episode in summary.episodes if episode.damage],
    )


def trial_tasks(job: Job, summary: DatasetSummary) -> Iterator[EncodeTask]:
    """The tasks of a build from nothing, for `check --deep`, which only decodes."""
    if summary.findings.counts.samples:
        for part in deal_afresh(summary.episodes, job.settings, job.sample_size):
            yield from cut_into_tasks(job, PartWork(lay_out(job, part), part.episodes))


def lay_out(job: Job, part: DealtPart) -> PartLayout:
    """Name a part by all that decides its files, and cut its shards into blocks."""
    episodes = [(episode.contents, episode.stamp) for episode in part.episodes]
    name = digest([job.part_options, job.encoding, LIBRARIES, part.split, part.number, len(part.shards), episodes])
    blocks_per_shard = 1
    if part.shards:
        by_size = math.ceil(estimate_bytes(part.episodes, job.sample_size) / len(part.shards) / _BLOCK_BYTES)
        blocks_per_shard = min(by_size, part.samples // len(part.shards))
    seed = job.settings.seed if job.settings.shuffle else None
    return PartLayout(StagedPart(name), part.split, part.number, part.samples, len(part.shards), blocks_per_shard, seed)


def _follow(job: Job, earlier: EarlierBuild, summary: DatasetSummary) -> list[DealtPart]:
    """Deal the episodes so as to disturb the earlier build as little as can be."""
    episodes = keep_sides(summary.episodes, earlier.episodes) if job.settings.val else summary.episodes
    now = {
        episode.index: as_held(episode, earlier.episodes.get(episode.index))
        for episode in episodes
        if not episode.damage
    }
    admission.check_changes(job, earlier.build, compare(earlier.episodes, now))
    if job.mode == "update":
        admission.check_update(job, earlier.episodes, episodes, summary.skipped)
    if earlier.build.manifest.format_version == 1:  # its one part may be of any size, and none of it can stay
        return deal_afresh(episodes, job.settings, job.sample_size)
    return deal_around(earlier.build.manifest, episodes, job.settings, job.sample_size)


def _find_finished_work(
    job: Job,
    earlier: EarlierBuild | None,
    dealt: Sequence[DealtPart],
    layouts: Sequence[PartLayout],
    staged: Mapping[StagedPart, dict[str, File]],
) -> tuple[list[PlannedPart], list[PartWork]]:
    """Each part, and for those that are not in place and intact, the shards that are written already."""
    store = job.folder.store
    listing: dict[str, File] = {}
    if earlier:
        listing = list_folders(store, [PARTS, *(part.split for part in dealt)])
        admission.check_names_are_free(earlier.build, dealt, listing)
    planned = []
    unfinished = []
    for part, layout in zip(dealt, layouts):
        kept, written = earlier.finished_work(job, part, listing) if earlier else (None, {})
        planned.append(PlannedPart(part.outline, layout, kept))
        if kept is None:
            written |= layout.staged.written_shards(store, staged.get(layout.staged, {}))
            unfinished.append(PartWork(layout, part.episodes, written))
    return planned, unfinished


def _least_bytes(job: Job, earlier: EarlierBuild | None, unfinished: Sequence[PartWork]) -> float:
    """A low estimate of the disk that is needed: the new shards, and the staged pictures of one part."""
    size = job.sample_size
    measured_share = earlier.least_share_of_estimate(job) if earlier else None
    picture_bytes = size.pictures * (measured_share or _LEAST_SHARE_OF_ESTIMATE)
    shard_bytes = 0.0
    staged_bytes = 0.0
    for work in unfinished:
        share = 1 - len(work.written) / max(work.layout.shards, 1)
        pictures = share * work.layout.samples * picture_bytes
        shard_bytes += pictures + share * estimate_bytes(work.episodes, SampleSize(0, size.arrays))
        if not (earlier or job.old):  # or else they may all be borrowed
            staged_bytes = max(staged_bytes, pictures)
    return shard_bytes + staged_bytes


def _stage_work(
    job: Job, earlier: EarlierBuild | None, unfinished: Sequence[PartWork], staged: Mapping[StagedPart, dict[str, File]]
) -> None:
    """Tell each part's tasks where to find pictures, and later runs what the part is for."""
    folder = job.folder
    holders = Holders(job)
    if earlier:
        holders.add_build("out", earlier.build, earlier.records)
    old = read_existing_build(job.old) if job.old else None
    if old:
        holders.add_build("old", old, [old.record_of(part) for part in old.manifest.parts])
    for other_layout in sorted(staged.keys() - {work.layout.staged for work in unfinished}, key=lambda part: part.name):
        holders.add_staged(other_layout, staged[other_layout])
    holders_path = holders.stage()

    # Staged work of another layout can go when the one part that draws on it is finished.
    writer_of = {episode.index: work.layout.staged for work in unfinished for episode in work.episodes}
    only_user = {}
    for other_layout, episodes in holders.staged_episodes.items():
        users = {writer_of[episode] for episode in episodes if episode in writer_of}
        if len(users) == 1:
            only_user[other_layout] = users.pop()
    for work in unfinished:
        part = work.layout.staged
        contents = PartContents([episode.index for episode in work.episodes], job.members, job.encoding)
        folder.write_record(part.path("contents"), contents)
        replaces = [other_layout for other_layout, user in only_user.items() if user == part]
        held_at = holders.held_at(work.episodes)
        stage_work(folder, PartWork(work.layout, work.episodes, work.written, holders_path, held_at, replaces))
    stage_totals(folder, [work.layout for work in unfinished])


def _place(example: Example, dealt: Sequence[DealtPart], layouts: Sequence[PartLayout]) -> tuple[str, int]:
    """The path of an example's shard, and its number in it."""
    wanted = example.located.episode.index
    for part, layout in zip(dealt, layouts):
        before = bisect_left(part.episodes, wanted, key=lambda episode: episode.index)
        if before < len(part.episodes) and part.episodes[before].index == wanted:
            unshuffled = sum(episode.samples for episode in part.episodes[:before]) + example.sample
            positions = layout.positions(unshuffled, unshuffled + 1)
            shard = int(layout.shards_of(positions)[0])
            return shard_path(part.split, part.shards[shard]), int(positions[0]) - layout.first_position(shard)
    raise AssertionError(f"episode {wanted} is in no part")
