"""Comparing the episodes of a dataset with those that a build holds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from robobake.schemas.manifest import Part
from robobake.schemas.part import EpisodeRecord, PartRecord
from robobake.transforms.output.existing import ExistingBuild
from robobake.transforms.render.episode import EpisodeSummary

_NUMBERS_SHOWN = 8


class HeldEpisode(Struct, frozen=True):
    """An episode of a build."""

    split: str
    record: EpisodeRecord | None  # None if its part's record is lost, or was never written


class Changes(Struct, frozen=True):
    """Episodes, by their numbers."""

    added: list[int] = []
    changed: list[int] = []
    removed: list[int] = []

    def describe(self) -> list[str]:
        """A phrase for each kind that there is any of, such as `3 episodes added (8:11)`."""
        return [
            f"{len(numbers):,} episode{'' if len(numbers) == 1 else 's'} {kind} ({_as_ranges(numbers)})"
            for kind, numbers in structs.asdict(self).items()
            if numbers
        ]


def held_episodes(parts: Sequence[Part], records: Sequence[PartRecord | None]) -> dict[int, HeldEpisode]:
    """By number, from each part's record."""
    held: dict[int, HeldEpisode] = {}
    for part, record in zip(parts, records):
        recorded = {episode.index: episode for episode in record.episodes} if record else {}
        held |= {index: HeldEpisode(part.split, recorded.get(index)) for index in part.episodes}
    return held


def episodes_of(build: ExistingBuild) -> dict[int, HeldEpisode]:
    """The same, reading the records."""
    return held_episodes(build.manifest.parts, [build.record_of(part) for part in build.manifest.parts])


def as_held(episode: EpisodeSummary, earlier: HeldEpisode | None) -> HeldEpisode:
    """An episode as a build would record it. Pictures whose files were not touched are as they were."""
    pictures = episode.pictures
    if pictures is None:
        pictures = earlier.record.pictures if earlier and earlier.record else 0
    record = EpisodeRecord(episode.index, episode.frames, episode.samples, episode.contents, pictures, landmarks=())
    return HeldEpisode(episode.split, record)


def compare(before: Mapping[int, HeldEpisode], after: Mapping[int, HeldEpisode]) -> Changes:
    """What happened to the dataset. Rendering the same episode by another recipe is no change."""
    return Changes(
        added=sorted(after.keys() - before.keys()),
        changed=sorted(index for index in before.keys() & after.keys() if _has_changed(before[index], after[index])),
        removed=sorted(before.keys() - after.keys()),
    )


def has_same_samples(before: EpisodeRecord | None, after: EpisodeRecord | None) -> bool:
    """Whether the samples that were written of an episode are those that would be written now."""
    return bool(before and after and before.contents == after.contents and before.pictures == after.pictures)


def keep_sides(episodes: Sequence[EpisodeSummary], before: Mapping[int, HeldEpisode]) -> list[EpisodeSummary]:
    """Leave each episode in the split that holds it.

    Deleting an episode numbers the later ones anew, so an episode is looked for by what it recorded, then by its
    pictures, and only then by its number.
    """
    by_recording: dict[int, list[int]] = defaultdict(list)
    for index, held in before.items():
        if held.record:
            by_recording[held.record.contents.recording].append(index)
    # A picture that several episodes show, such as a black one, tells nothing.
    showing = Counter(number for episode in episodes for number in _with_same_pictures(episode))

    def side_of(episode: EpisodeSummary) -> str:
        same_recording = by_recording.get(episode.contents.recording, [])
        same_pictures = [number for number in _with_same_pictures(episode) if showing[number] == 1]
        for numbers in (same_recording, same_pictures, [episode.index]):
            if len(numbers) == 1 and numbers[0] in before:
                return before[numbers[0]].split
        return episode.split

    return [structs.replace(episode, split=side_of(episode)) for episode in episodes]


def have_an_episode_in_common(before: Mapping[int, HeldEpisode], episodes: Sequence[EpisodeSummary]) -> bool:
    """Whether anything suggests that they are the same dataset. Without records, nothing says otherwise."""
    records = [held.record for held in before.values() if held.record]
    recordings = {record.contents.recording for record in records}
    shows_same_pictures = any(map(_with_same_pictures, episodes))
    return not records or shows_same_pictures or any(episode.contents.recording in recordings for episode in episodes)


def _with_same_pictures(episode: EpisodeSummary) -> list[int]:
    """The numbers of the build's episodes that show pictures of this one."""
    return [namesake.episode for namesake in episode.namesakes if namesake.place == "out"]


def _has_changed(before: HeldEpisode, after: HeldEpisode) -> bool:
    if before.split != after.split:
        return True
    if before.record is None or after.record is None:
        return False
    if before.record.contents.rows != after.record.contents.rows:
        return True
    # Another recipe may show other frames' pictures, so they can be compared only under the same rendering.
    is_rendered_alike = before.record.contents.rendering == after.record.contents.rendering
    return is_rendered_alike and before.record.pictures != after.record.pictures


def _as_ranges(numbers: list[int]) -> str:
    """As `--episodes` takes them."""
    ranges: list[range] = []
    for number in numbers:
        if ranges and ranges[-1].stop == number:
            ranges[-1] = range(ranges[-1].start, number + 1)
        else:
            ranges.append(range(number, number + 1))
    texts = [f"{span.start}:{span.stop}" if len(span) > 2 else ", ".join(map(str, span)) for span in ranges]
    return ", ".join(texts[:_NUMBERS_SHOWN]) + (", ..." if len(texts) > _NUMBERS_SHOWN else "")
