"""Dealing episodes into parts, and giving each part its shards."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from robobake.schemas.manifest import Manifest, Part, main_split
from robobake.schemas.settings import Settings
from robobake.transforms.output.sizes import SampleSize
from robobake.transforms.render.episode import EpisodeSummary
from robobake.transforms.render.summary import estimate_bytes, samples_by_split
from robobake.transforms.shards.layout import permutation

SHARD_BYTES = 256_000_000

_USUAL_RANKS = 8
_FEWEST_SAMPLES_IN_A_SHARD = 8


class DealtPart(Struct, frozen=True):
    """A part as it should be."""

    split: str
    number: int
    episodes: list[EpisodeSummary]  # in order
    shards: list[int]  # their numbers in the split

    @property
    def samples(self) -> int:
        """Of all its episodes."""
        return _count_samples(self.episodes)

    @property
    def outline(self) -> Part:
        """Its entry in the manifest, without the files that are yet to be written."""
        indices = [episode.index for episode in self.episodes]
        return Part(self.split, self.number, self.samples, indices, self.shards, files=None)


def deal_afresh(episodes: Sequence[EpisodeSummary], settings: Settings, sample_size: SampleSize) -> list[DealtPart]:
    """The parts of a build from nothing."""
    samples = samples_by_split(episode for episode in episodes if not episode.damage)
    parts = []
    for split, members in _by_split(episodes).items():
        shards = settings.shards if split == main_split(samples) else None
        parts += _number_shards(_deal(members, settings, sample_size, shards, first_number=0))
    return parts


def deal_around(
    earlier: Manifest, episodes: Sequence[EpisodeSummary], settings: Settings, sample_size: SampleSize
) -> list[DealtPart]:
    """The parts of an update: each episode stays in the part that holds it, and the others get new parts."""
    earlier_samples = {name: split.samples for name, split in earlier.splits.items()}
    parts = []
    for split, members in _by_split(episodes).items():
        unplaced = {episode.index: episode for episode in members}
        earlier_parts = [part for part in earlier.parts if part.split == split]
        remaining: list[_Group] = []
        for part in earlier_parts:
            staying = [unplaced.pop(index) for index in part.episodes if index in unplaced]
            remaining += _remainder_of(part, _sound(staying), settings, sample_size)

        newcomers = list(unplaced.values())
        shards = None
        if settings.shards and split == main_split(earlier_samples):  # as large as those that were asked for
            shards = math.ceil(_count_samples(newcomers) * len(earlier.splits[split].shards) / earlier_samples[split])
        first_number = 1 + max((part.number for part in earlier_parts), default=-1)
        parts += _number_shards([*remaining, *_deal(newcomers, settings, sample_size, shards, first_number)])
    return parts


class _Group(Struct, frozen=True):
    """A part whose shards are counted, but not yet numbered."""

    number: int
    episodes: list[EpisodeSummary]
    shard_count: int
    earlier_shards: list[int] = []


def _by_split(episodes: Iterable[EpisodeSummary]) -> dict[str, list[EpisodeSummary]]:
    splits = defaultdict(list)
    for episode in episodes:
        splits[episode.split].append(episode)
    return dict(sorted(splits.items()))


def _count_samples(episodes: Iterable[EpisodeSummary]) -> int:
    return sum(episode.samples for episode in episodes)


def _sound(episodes: Iterable[EpisodeSummary]) -> list[EpisodeSummary]:
    return [episode for episode in episodes if not episode.damage]


def _deal(
    episodes: list[EpisodeSummary], settings: Settings, sample_size: SampleSize, shards: int | None, first_number: int
) -> Iterator[_Group]:
    """Episodes that do not decode are dealt too, and then dropped, so that finding one disturbs no other part."""
    least = max(settings.part_samples, math.ceil(_count_samples(episodes) / shards) if shards else 0)
    groups = list(_random_groups(episodes, settings, least))
    shares = _share_out(shards, [_count_samples(group) for group in groups]) if shards else None
    for position, group in enumerate(groups):
        sound = _sound(group)
        count = shares[position] if shares else _default_shard_count(sound, settings, sample_size)
        if sound:
            yield _Group(first_number + position, sound, min(count, _count_samples(sound)))


def _random_groups(episodes: list[EpisodeSummary], settings: Settings, least: int) -> Iterator[list[EpisodeSummary]]:
    """Each has at least `least` samples, unless there is only one."""
    samples_left = _count_samples(episodes)
    order: Sequence[int] = range(len(episodes))
    if settings.shuffle:
        order = permutation(settings.seed, samples_left, len(episodes)).tolist()
    members: list[int] = []
    samples = 0
    for position in order:
        members.append(position)
        samples += episodes[position].samples
        if samples >= least and samples_left - samples >= least:
            yield [episodes[member] for member in sorted(members)]
            members = []
            samples_left -= samples
            samples = 0
    if members:
        yield [episodes[member] for member in sorted(members)]


def _share_out(shards: int, sizes: list[int]) -> list[int]:
    """In proportion. No group is smaller than one shard's share, so each gets at least one."""
    ends = [shards * samples // sum(sizes) for samples in itertools.accumulate(sizes, initial=0)]
    return [stop - start for start, stop in itertools.pairwise(ends)]


def _shards_by_size(episodes: list[EpisodeSummary], sample_size: SampleSize) -> int:
    return math.ceil(estimate_bytes(episodes, sample_size) / SHARD_BYTES)


def _default_shard_count(episodes: list[EpisodeSummary], settings: Settings, sample_size: SampleSize) -> int:
    """A multiple of 8, so that ranks divide the shards evenly, unless that would leave them nearly empty."""
    by_size = _shards_by_size(episodes, sample_size)
    if settings.reshaping:  # a mixture's ranks share the shards of many datasets
        return by_size
    rounded = math.ceil(by_size / _USUAL_RANKS) * _USUAL_RANKS
    return rounded if _count_samples(episodes) >= _FEWEST_SAMPLES_IN_A_SHARD * rounded else by_size


def _remainder_of(
    part: Part, episodes: list[EpisodeSummary], settings: Settings, sample_size: SampleSize
) -> Iterator[_Group]:
    """It keeps as many shards as it had, so that the other parts' shards keep their numbers."""
    if episodes:
        needed = 1 if settings.shards else _shards_by_size(episodes, sample_size)
        count = min(max(len(part.shards), needed), _count_samples(episodes))
        yield _Group(part.number, episodes, count, part.shards)


def _number_shards(groups: Iterable[_Group]) -> list[DealtPart]:
    """Without gaps. A shard keeps its number unless that is now past the end."""
    groups = list(groups)
    total = sum(group.shard_count for group in groups)
    taken = {number for group in groups for number in group.earlier_shards[: group.shard_count]}
    free = (number for number in range(total) if number not in taken)
    parts = []
    for group in groups:
        numbers = [number if number < total else next(free) for number in group.earlier_shards[: group.shard_count]]
        numbers += itertools.islice(free, group.shard_count - len(numbers))
        parts.append(DealtPart(group.episodes[0].split, group.number, group.episodes, numbers))
    return parts


def has_outline(part: Part, outline: Part) -> bool:
    """Whether a finished part has these episodes and samples, in as many shards."""
    renumbered = structs.replace(part, shards=outline.shards, files=None)
    return renumbered == outline and len(part.shards) == len(outline.shards)
