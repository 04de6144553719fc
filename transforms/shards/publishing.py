"""The last step: check that the source has stood still, and plan the switch that puts the new build in place."""

import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import DamageFoundError
from robobake.schemas.hashing import checksum_of
from robobake.schemas.manifest import ListedFile, Manifest
from robobake.schemas.part import PARTS, PartRecord
from robobake.storage import Store
from robobake.transforms.job import Job
from robobake.transforms.output import switch
from robobake.transforms.output.companions import CARD, companion_files, companions_to_write, wids_index, wids_path
from robobake.transforms.output.existing import ExistingBuild, read_existing_build, read_finished_manifest
from robobake.transforms.output.folder import SWITCH, read_record
from robobake.transforms.output.integrity import broken_files
from robobake.transforms.output.state import BuildState, dump_state
from robobake.transforms.output.switch import Move, Switch
from robobake.transforms.output.version1 import CATALOGUE
from robobake.transforms.shards.description import ReadyPart, describe_build
from robobake.transforms.shards.finishing import finish_part
from robobake.transforms.shards.marks import FinishedPart
from robobake.transforms.shards.planning import BuildPlan, PlannedPart
from robobake.transforms.source import Source
from robobake.transforms.source.blame import changed
from robobake.transforms.source.dataset import list_folders
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.steps import run_task

_SHARD_FILE = re.compile(r"[\w-]+/shard-\d{6}\.tar(\.idx|\.npy)?")
_PART_FILE = re.compile(rf"{PARTS}/(?P<split>[\w-]+)-\d{{6}}\.(json|columns\.npy|statistics\.msgpack)")
_MOVES_PER_TASK = 256


class Publication(Struct, frozen=True):
    """The task of `begin_publishing`."""

    source: Source
    plan: BuildPlan | None

    @classmethod
    def of(cls, source: Source, plan: BuildPlan) -> "Publication":
        """With only as much of the source as is needed."""
        return cls(source.without_episodes(), plan)


class Begun(Struct, frozen=True):
    """What is left of a switch once it has begun."""

    moves: list[list[Move]]  # for `move_files`, in any order
    counters: dict[str, int]


def begin_publishing(job: Job, publication: Publication, open_files: OpenFiles) -> Begun:
    """On a disk a move takes no time, so the whole switch is made at once. In a store each is a copy."""
    folder = job.folder
    plan = publication.plan
    if plan is None or not plan.parts or folder.is_settled():
        return Begun([], {})
    folder.check_claim()
    existing = read_existing_build(folder.store)
    parts = [_ready_part(job, existing, part, open_files) for part in plan.parts]
    changed_paths = publication.source.changed_files()
    if changed_paths:
        raise changed(changed_paths[0])
    manifest = describe_build(job, publication.source, plan, parts)
    planned = _plan_switch(job, existing, manifest, plan, parts)

    is_announced = existing is not None and existing.is_announced
    counters = {
        "files_published": len(planned.moves) + len(planned.companions) + (not is_announced),
        "parts_written": len(plan.parts_to_write),
    }
    switch.begin_switch(folder, planned)
    if folder.store.moves_are_free:
        switch.end_switch(folder, planned)
        return Begun([], counters)
    firsts = range(0, len(planned.moves), _MOVES_PER_TASK)
    return Begun([planned.moves[first : first + _MOVES_PER_TASK] for first in firsts], counters)


def move_files(job: Job, moves: list[Move], open_files: OpenFiles) -> int:
    """Make some of the switch's moves, and say how many."""
    job.folder.check_claim()
    switch.make_moves(job.folder.store, moves)
    return len(moves)


def end_publishing(job: Job) -> Manifest:
    """Once every move is made. A twin of this job may have begun the switch, and be part of the way through it."""
    folder = job.folder
    planned = read_record(folder.store, SWITCH, Switch)
    if planned and planned.request == folder.request:
        run_task(_end_switch, job, planned, OpenFiles())
    if not folder.is_settled():
        raise folder.taken_over()
    switch.tidy_after_twin(folder)
    return read_finished_manifest(folder.store)


def last_step(job: Job, moves: object, open_files: OpenFiles) -> Manifest:
    """`end_publishing`, as a task that follows the moves."""
    return end_publishing(job)


def _end_switch(job: Job, planned: Switch, open_files: OpenFiles) -> None:
    switch.end_switch(job.folder, planned)


def _ready_part(job: Job, existing: ExistingBuild | None, part: PlannedPart, open_files: OpenFiles) -> ReadyPart:
    if part.kept and part.kept.files and existing:
        finished: FinishedPart | None = FinishedPart(existing.manifest.shards_of(part.kept), part.kept.files)
    else:
        finished = finish_part(job, part.layout, open_files)
    if finished is None:
        raise DamageFoundError("Some episodes do not decode. Run the job again to go on without them.")
    record = msgspec.json.decode(job.folder.store.read(finished.files.record.path), type=PartRecord)
    return ReadyPart(part.outline, finished, record)


def _plan_switch(
    job: Job, existing: ExistingBuild | None, manifest: Manifest, plan: BuildPlan, parts: Sequence[ReadyPart]
) -> Switch:
    store = job.folder.store
    earlier_splits = {*(existing.manifest.splits if existing else ()), *_splits_with_parts(store)}
    listing = list_folders(store, [PARTS, CATALOGUE, *manifest.splits, *earlier_splits])
    moves = [move for part in parts for move in _moves_of(part)]
    if existing:
        moves = _needed(existing, moves, listing)

    main_split = next(iter(manifest.splits.values()))
    document = msgspec.to_builtins(manifest) | wids_index(main_split)
    manifest_bytes = msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"
    generated = companion_files(manifest)
    card = generated[CARD]
    companions = companions_to_write(store, manifest, generated, existing)
    new_paths = {file.path for file in manifest.files} | generated.keys()
    # Under the new state, the earlier build's card would pass for one that the user has edited.
    outdated_card = [CARD] if companions.get(CARD) == card else []
    episodes = [episode for part in parts for episode in part.record.episodes]
    state = BuildState(
        manifest=manifest_bytes,
        request=job.folder.request,
        is_fresh=plan.is_fresh,
        recipe_lines=job.recipe.turn_lines,
        card_checksum=checksum_of(card),
        stamps=plan.stamps,
        landmarks={key: episode.index for episode in episodes for key in episode.landmarks},
        damage=plan.damage,
    )
    return Switch(
        request=job.folder.request,
        moves=moves,
        removals=[*_obsolete(existing, new_paths, listing, earlier_splits), *outdated_card],
        companions=companions,
        manifest=manifest_bytes,
        state=dump_state(state),
    )


def _moves_of(part: ReadyPart) -> Iterator[Move]:
    for now, published in zip(_files_of(part.now), _files_of(part.published)):
        if now.path != published.path:
            yield Move(now.path, published)


def _files_of(part: FinishedPart) -> list[ListedFile]:
    return [*part.files.files, *(file for shard in part.shards for file in shard.files)]


def _needed(existing: ExistingBuild, moves: list[Move], listing: Mapping[str, File]) -> list[Move]:
    """A file that is in place with the right bytes is left alone, though it was made again."""
    earlier_files = set(existing.manifest.files)
    same = {move.target for move in moves if move.target in earlier_files}
    broken = broken_files(existing.store, same, listing, existing.witness)
    return [move for move in moves if move.target not in same or move.target.path in broken]


def _splits_with_parts(store: Store) -> set[str]:
    return {match["split"] for match in map(_PART_FILE.fullmatch, store.list(PARTS)) if match}


def _obsolete(
    existing: ExistingBuild | None, new_paths: set[str], listing: Mapping[str, File], earlier_splits: set[str]
) -> list[str]:
    """The earlier build's files that the new one lacks. If its manifest is lost, they are known by their names."""
    earlier = {path for path in listing if path.startswith(f"{CATALOGUE}/")}
    if existing:
        earlier |= {file.path for file in existing.manifest.files} | companion_files(existing.manifest).keys()
    if not existing or not existing.is_announced:
        earlier |= {path for path in listing if _SHARD_FILE.fullmatch(path) or _PART_FILE.fullmatch(path)}
        earlier |= set(map(wids_path, earlier_splits))
    return sorted(earlier - new_paths)
