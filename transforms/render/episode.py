"""An episode after rendering: all that its samples need but the pixels, and how it is staged for the later steps."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from robobake.schemas.findings import Counts
from robobake.schemas.hashing import hash63
from robobake.schemas.packing import Array, pack, unpack
from robobake.schemas.part import Contents
from robobake.storage import Store
from robobake.transforms.output.blocks import gap_worth_reading
from robobake.transforms.output.folder import Folder
from robobake.transforms.output.held_pictures import Place
from robobake.transforms.output.state import Damage
from robobake.transforms.source.cameras.access import PictureSources


class RenderedEpisode(Struct, frozen=True):
    """Text and arrays that are ready to be cut into samples."""

    episode: int
    counts: Counts
    # One entry for each sample:
    rows: Array
    conversation: Array
    # Each distinct conversation, as a JSON object that is still open for the frame's own fields:
    conversations: list[bytes]
    # One entry for each frame, since a window reaches frames that are not samples:
    index: Array
    frame_index: Array
    timestamp: Array
    arrays: dict[str, Array]
    texts: dict[str, list[Any]]
    pictures: PictureSources

    def rows_at(self, rows: Array, offsets: Sequence[int]) -> Array:
        """For each of the rows, those at a window's offsets. A window ends at the episode's ends, and at a gap."""
        wanted: Array = rows[:, None] + np.array(offsets)
        length = len(self.frame_index)
        if self.frame_index[-1] - self.frame_index[0] < length:
            return wanted.clip(0, length - 1)
        edges = np.concatenate([[0], np.flatnonzero(np.diff(self.frame_index) > 1) + 1, [length]])
        following = np.searchsorted(edges, rows, side="right")
        inside: Array = wanted.clip(edges[following - 1, None], edges[following, None] - 1)
        return inside


class StagedRange(Struct, frozen=True, gc=False):
    """Where a `RenderedEpisode` is staged."""

    path: str
    start: int
    end: int


class Namesake(Struct, frozen=True, gc=False):
    """An episode of an earlier build that shows the same pictures, under the same number or another."""

    place: Place
    episode: int
    is_same_source: bool  # its files have not been touched since, so they need not be read to tell


class EpisodeSummary(Struct, frozen=True, gc=False):
    """The few facts about an episode that travel on through Beam, and from which a build is planned."""

    index: int
    split: str
    frames: int
    samples: int
    json_bytes: int  # in the tar, over all its samples
    contents: Contents
    stamp: int = 0  # of its picture sources
    pictures: int | None = None  # as in `EpisodeRecord`; None unless it had to be computed
    namesakes: tuple[Namesake, ...] = ()
    damage: Damage | None = None  # such an episode is left out of its part
    staged: StagedRange | None = None


def stage_episodes(folder: Folder, episodes: Sequence[RenderedEpisode]) -> list[StagedRange]:
    """Write some episodes as one file."""
    packed = [pack(episode) for episode in episodes]
    data = b"".join(packed)
    path = folder.in_run(f"rendered/{hash63(data):016x}")
    if not folder.is_settled():
        folder.write(path, data)
    edges = np.cumsum([0, *map(len, packed)]).tolist()
    return [StagedRange(path, start, end) for start, end in pairwise(edges)]


def read_staged_episodes(store: Store, ranges: Sequence[StagedRange]) -> Iterator[RenderedEpisode]:
    """Read them in the order given, with one request for each run of near neighbours."""
    for run in _near_neighbours(ranges, gap_worth_reading(store)):
        first = run[0].start
        data = memoryview(store.read(run[0].path, first, run[-1].end))
        for staged in run:
            yield unpack(data[staged.start - first : staged.end - first], RenderedEpisode)


def _near_neighbours(ranges: Sequence[StagedRange], gap: int) -> list[list[StagedRange]]:
    runs: list[list[StagedRange]] = []
    for staged in ranges:
        last = runs[-1][-1] if runs else None
        if last and last.path == staged.path and 0 <= staged.start - last.end <= gap:
            runs[-1].append(staged)
        else:
            runs.append([staged])
    return runs
