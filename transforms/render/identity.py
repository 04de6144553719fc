"""Knowing an episode by its content, so that a later job can tell whether it has changed, and find its pictures."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from robobake.schemas.errors import EpisodeError
from robobake.schemas.hashing import hash63
from robobake.schemas.packing import Array, pack
from robobake.schemas.part import Contents
from robobake.schemas.sample import Member
from robobake.storage import Store
from robobake.transforms.job import Job
from robobake.transforms.output.held_pictures import Place
from robobake.transforms.output.state import Damage, read_state
from robobake.transforms.render.episode import EpisodeSummary, Namesake, RenderedEpisode
from robobake.transforms.source import Dataset
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.cameras.access import open_camera
from robobake.transforms.source.open_files import OpenFiles, Shelf
from robobake.transforms.source.rows.frames import Frames, distinct


class PictureIdentity(Struct, frozen=True):
    """What reading an episode's compressed pictures shows, without decoding them."""

    hash: int  # as in `EpisodeRecord`
    keys: list[int]


class _EarlierEpisodes(Struct, frozen=True):
    stamps: dict[int, int]
    landmarks: dict[int, int]


class _Memory(Struct, frozen=True):
    """What earlier builds and runs have learnt."""

    builds: dict[Place, _EarlierEpisodes]
    damage: dict[int | None, list[Damage]]  # by episode


_MEMORY: Shelf[_Memory] = Shelf(1)


def hash_contents(frames: Frames, tasks: list[str], rendered: RenderedEpisode) -> Contents:
    """Hash what was read and rendered of an episode."""
    recording = hash63(pack([frames.timestamp, frames.arrays]))
    lists = distinct(frames.persistent)
    list_changes = []
    if len(lists) > 1:
        # Which frames share a tuple depends on the row groups, so equal neighbours are joined.
        pairs = enumerate(zip(frames.persistent, frames.persistent[1:]), 1)
        list_changes = [(row, rows) for row, (before, rows) in pairs if rows is not before and rows != before]
    task_changes = (np.flatnonzero(np.diff(frames.task_index)) + 1).tolist()
    task_spans = [(row, tasks[row]) for row in task_changes if tasks[row] != tasks[row - 1]]
    language = [frames.persistent[0], list_changes, frames.events, tasks[0], task_spans]
    rows = hash63(pack([rendered.episode, frames.index, frames.frame_index, frames.texts, language]), recording)
    hashes = np.array([hash63(conversation) for conversation in rendered.conversations], np.int64)
    return Contents(recording, rows, rendering=hash63(pack([rendered.rows, hashes[rendered.conversation]])))


def hash_pictures(rows: Array, keys: Array) -> Array:
    """For each sample, given its pictures' rows and keys, a number. An episode's hash is their wrapping sum."""
    pictures = rows.shape[1]
    odd_weights = 2 * (rows * pictures + np.arange(pictures)) + 1
    sums: Array = (keys * odd_weights).sum(axis=1)
    return sums


def identify_pictures(
    dataset: Dataset, members: Sequence[Member], episode: RenderedEpisode, open_files: OpenFiles
) -> PictureIdentity:
    """Read the pictures that an episode's samples show. If they cannot be read, the reason stands for them."""
    pictures = [member for member in members if member.is_picture]
    rows = episode.rows_at(episode.rows, [member.offset or 0 for member in pictures])
    keys = np.zeros_like(rows)
    try:
        for name in dataset.cameras:
            columns = [column for column, member in enumerate(pictures) if member.feature == name]
            wanted = np.unique(rows[:, columns]).tolist()
            key_of_row = np.zeros(len(episode.index), np.int64)
            with open_camera(
                dataset, episode.pictures, name, episode.episode, episode.frame_index, open_files
            ) as camera:
                camera.expect(wanted)
                key_of_row[wanted] = [camera.find(row) for row in wanted]
            keys[:, columns] = key_of_row[rows[:, columns]]
    except EpisodeError as error:
        check_unchanged(dataset.store, episode.pictures.files)
        return PictureIdentity(hash63(error.message.encode()), [])
    return PictureIdentity(int(hash_pictures(rows, keys).sum()), keys.ravel().tolist())


def recognise(job: Job, summary: EpisodeSummary, episode: RenderedEpisode, open_files: OpenFiles) -> EpisodeSummary:
    """Add what earlier builds and runs know of an episode's pictures. They are read only if a file was touched."""
    if not job.out or not job.dataset.cameras or not summary.samples:
        return structs.replace(summary, pictures=0)
    memory = open_files.on(_MEMORY).get(job.out.run, lambda: _recall(job))
    stamp = episode.pictures.stamp(job.dataset)
    untouched = [place for place, build in memory.builds.items() if build.stamps.get(summary.index) == stamp]
    namesakes = [Namesake(place, summary.index, is_same_source=True) for place in untouched]
    notes = memory.damage.get(summary.index, [])
    # A restored file can have the size and time of the damaged one, so damage is always judged by content.
    if len(untouched) == len(memory.builds) and not notes:
        return structs.replace(summary, stamp=stamp, namesakes=tuple(namesakes))

    identity = identify_pictures(job.dataset, job.members, episode, open_files)
    for place, build in memory.builds.items():
        if place not in untouched:
            numbers = {build.landmarks[key] for key in identity.keys if key in build.landmarks}
            namesakes += [Namesake(place, number, is_same_source=False) for number in sorted(numbers)]
    damage = next((note for note in notes if note.pictures == identity.hash), None)
    return structs.replace(summary, stamp=stamp, pictures=identity.hash, namesakes=tuple(namesakes), damage=damage)


def _recall(job: Job) -> _Memory:
    stores: dict[Place, Store] = {}
    if job.folder.found:
        stores["out"] = job.folder.store
    if job.old:
        stores["old"] = job.old
    builds = {}
    damage: list[Damage] = []
    for place, store in stores.items():
        state = read_state(store)
        builds[place] = _EarlierEpisodes(state.stamps, state.landmarks) if state else _EarlierEpisodes({}, {})
        damage += state.damage if state else []
    damage += job.folder.noted_damage()
    by_episode: dict[int | None, list[Damage]] = {}
    for note in damage:
        by_episode.setdefault(note.problem.episode, []).append(note)
    return _Memory(builds, by_episode)
