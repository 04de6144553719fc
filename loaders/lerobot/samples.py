"""The items of a build's or a mixture's episodes, fetched a batch at a time."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
from msgspec import Struct, structs

from robobake.loaders.formats import Sample
from robobake.loaders.lerobot.index import PartIndex, open_index, rows_at
from robobake.loaders.lerobot.opening import open_cache
from robobake.loaders.lerobot.windows import Windows, lacking_picture
from robobake.loaders.reader import BuildReader
from robobake.schemas.manifest import Manifest, Part, Shard
from robobake.schemas.table import Records
from robobake.storage import RequestThreads

_PARTS_AT_ONCE = 8  # each takes memory while its index is made


class Build(Struct, frozen=True):
    """A build that is read, and how."""

    folder: str  # inside the location; empty for a single build, and otherwise ending with a slash
    manifest: Manifest
    windows: Windows


class _OpenPart(Struct, frozen=True):
    index: PartIndex
    windows: Windows


class _Wanted(Struct, frozen=True):
    """What one item is made from."""

    part: _OpenPart
    record: np.void
    places: dict[int, tuple[Shard, int]]  # of its own sample and its neighbours, by their offsets


class EpisodeSamples:
    """The samples of a list of episodes. It holds two numbers for each episode, and can be pickled."""

    def __init__(self, reader: BuildReader, builds: Mapping[str, Build], episodes: Sequence[tuple[str, int]]) -> None:
        """An episode is given by its build's name and its number in the source. Raises if one lacks a picture."""
        self._reader = reader
        wanted = set(episodes)
        parts = [
            (name, part)
            for name, build in builds.items()
            for part in build.manifest.parts
            if any((name, episode) in wanted for episode in part.episodes)
        ]
        with RequestThreads(_PARTS_AT_ONCE) as threads:
            opening = [threads.submit(self._open, builds[name], part) for name, part in parts]
        self._parts = [future.result() for future in opening]

        starts = {}  # each episode's part, and its first sample there
        for number, (name, part) in enumerate(parts):
            lengths = [builds[name].manifest.episode_samples.get(episode, 0) for episode in part.episodes]
            spans = {}
            for episode, first, length in zip(part.episodes, accumulate(lengths, initial=0), lengths):
                if (name, episode) in wanted:
                    starts[name, episode] = (number, first)
                    spans[episode] = slice(first, first + length)
            _check_neighbours(self._parts[number], spans)
        self._starts = np.array([starts[episode] for episode in episodes])

    def items(self, samples: Sequence[tuple[int, int]]) -> list[Sample]:
        """A sample is given by its episode's position in the list, and its own among that episode's."""
        wanted = [self._find(episode, sample) for episode, sample in samples]
        places = [place for one in wanted for place in one.places.values()]
        stored = dict(zip(places, self._reader.pick(places)))
        items = []
        for one, frames in zip(wanted, self._read_frames(wanted)):
            by_offset = {offset: stored[place] for offset, place in one.places.items()}
            items.append(one.part.windows.item(one.record, frames, by_offset))
        return items

    def _open(self, build: Build, part: Part) -> _OpenPart:
        assert part.files is not None
        shards = [structs.replace(shard, path=build.folder + shard.path) for shard in build.manifest.shards_of(part)]
        columns = structs.replace(part.files.columns, path=build.folder + part.files.columns.path)
        return _OpenPart(open_index(self._reader, open_cache(), shards, columns, build.windows.dtype), build.windows)

    def _find(self, episode: int, sample: int) -> _Wanted:
        """A frame that is n frames away is at most n samples away, so one read of the index finds every neighbour."""
        number, first = self._starts[episode].tolist()
        part = self._parts[number]
        position = first + sample
        offsets = [0, *part.windows.neighbours]
        start = max(position + min(offsets), 0)
        near = part.index.records(start, position + max(offsets) + 1)
        record = near[position - start]
        found = near[np.searchsorted(near["row"], rows_at(record, np.array(offsets)))]
        return _Wanted(part, record, dict(zip(offsets, map(part.index.place, found))))

    def _read_frames(self, wanted: Sequence[_Wanted]) -> list[Records]:
        def read(one: _Wanted) -> Records:
            windows = one.part.windows
            return one.part.index.columns.rows(self._reader.store, windows.dtype, rows_at(one.record, windows.offsets))

        return self._reader.each(read, wanted)


def _check_neighbours(part: _OpenPart, spans: Mapping[int, slice]) -> None:
    """Raise unless every frame whose picture these episodes' items show is itself a sample."""
    if not part.windows.neighbours:
        return
    records = part.index.records(0, part.index.samples)
    for offset, camera in part.windows.neighbours.items():
        is_held = np.isin(rows_at(records, offset), records["row"])
        if is_held.all():
            continue
        for episode, span in spans.items():
            if not is_held[span].all():
                reason = f"leaves out such a frame of episode {episode}"
                raise lacking_picture(part.windows.name, camera, offset, reason)
