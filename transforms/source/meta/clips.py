"""From the episode table's pointers into a camera's videos to a `Clip` for each episode."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Annotated

from msgspec import Meta, Struct

from robobake.schemas.dataset import Clip, Sharing
from robobake.schemas.errors import RobobakeError
from robobake.transforms.source.meta.meta_files import Record, typed
from robobake.transforms.source.meta.path_templates import Layout
from robobake.transforms.source.meta.video_paths import VideoPaths


class _VideoPointer(Struct):
    """An episode's columns under `videos/CAMERA/`. A v2 dataset has none of them."""

    chunk_index: int | None = None
    file_index: int | None = None
    from_timestamp: Annotated[float, Meta(ge=-1, le=1e9)] | None = None
    to_timestamp: float | None = None

    @property
    def start(self) -> float:
        return self.from_timestamp or 0.0


def camera_clips(
    camera: str, layout: Layout, records: Mapping[int, Record], lengths: Mapping[int, int], listing: Collection[str]
) -> dict[int, Clip]:
    """Each episode's clip, as yet without its `file`. Give every episode, since a clip ends where the next begins."""
    paths = VideoPaths(camera, layout, listing)
    pointers_by_path: dict[str, dict[int, _VideoPointer]] = defaultdict(dict)
    for episode, record in records.items():
        pointer = _read_pointer(camera, episode, record)
        path = paths.path(episode, pointer.chunk_index, pointer.file_index)
        pointers_by_path[path][episode] = pointer
    clips: dict[int, Clip] = {}
    for path, pointers in pointers_by_path.items():
        if paths.has_searched and not _may_share_a_video(pointers.values()):
            raise paths.ambiguous(f"fits only {path}, but the episode table speaks of several files")
        clips |= _clips_in_video(path, pointers, lengths, layout.fps)
    return clips


def _read_pointer(camera: str, episode: int, record: Record) -> _VideoPointer:
    columns = {name: record.get(f"videos/{camera}/{name}") for name in _VideoPointer.__struct_fields__}
    return typed(columns, _VideoPointer, f"The episode table's entry for episode {episode}, {camera}")


def _may_share_a_video(pointers: Collection[_VideoPointer]) -> bool:
    files = {(pointer.chunk_index, pointer.file_index) for pointer in pointers}
    starts = {pointer.start for pointer in pointers}
    return len(files) == 1 and len(starts) == len(pointers)


def _clips_in_video(
    path: str, pointers: Mapping[int, _VideoPointer], lengths: Mapping[int, int], fps: float
) -> dict[int, Clip]:
    if len(pointers) > 1 and any(pointer.from_timestamp is None for pointer in pointers.values()):
        message = f"Several episodes share {path}, but the episode table lacks their from_timestamp. Restore it."
        raise RobobakeError(message, "metadata")

    episodes_by_start: dict[float, list[int]] = defaultdict(list)
    for episode, pointer in pointers.items():
        episodes_by_start[pointer.start].append(episode)
    starts = [*sorted(episodes_by_start), math.inf]
    frames_in_file = max(1, sum(lengths[episode] for episode in pointers))
    sharing = _sharing(pointers, lengths, fps)

    clips = {}
    for episode, pointer in pointers.items():
        start = pointer.start
        next_start = starts[bisect_right(starts, start)]
        end = _clip_end(pointer, next_start)
        overlaps = _conflicting_episode(episode, episodes_by_start[start], lengths)
        clips[episode] = Clip(path, start, end, None, frames_in_file, overlaps, next_start, sharing.get(episode))
    return clips


def _sharing(pointers: Mapping[int, _VideoPointer], lengths: Mapping[int, int], fps: float) -> dict[int, Sharing]:
    """By episode. There is nothing to compare with the video unless the table gives several episodes' lengths."""
    by_index = [episode for episode in sorted(pointers) if lengths[episode]]
    if len(by_index) < 2:
        return {}
    by_start = sorted(by_index, key=lambda episode: pointers[episode].start)
    rows = sum(lengths[episode] for episode in by_index)
    last = pointers[by_start[-1]]
    last_rows = lengths[by_start[-1]]
    end = _clip_end(last, next_start=math.inf)
    stated_end = end if math.isfinite(end) else 0.0
    place_by_index = _places(by_index, lengths)
    place_by_start = _places(by_start, lengths)
    overlap_at = _first_overlap(by_start, pointers, lengths, fps)
    sharing = {}
    for episode in by_index:
        places = (place_by_index[episode], place_by_start[episode])
        sharing[episode] = Sharing(rows, last.start, last_rows, stated_end, overlap_at, places)
    return sharing


def _first_overlap(
    by_start: Sequence[int], pointers: Mapping[int, _VideoPointer], lengths: Mapping[int, int], fps: float
) -> float | None:
    """A stated end alone may be stale, and a length alone misjudges an uneven clock, so both must show it."""
    for earlier, later in pairwise(by_start):
        pointer = pointers[earlier]
        end = min(_clip_end(pointer, next_start=math.inf), pointer.start + lengths[earlier] / fps)
        if pointer.to_timestamp and pointer.start < pointers[later].start < end - 0.5 / fps:
            return pointers[later].start
    return None


def _places(episodes: Sequence[int], lengths: Mapping[int, int]) -> dict[int, tuple[int, int]]:
    edges = accumulate((lengths[episode] for episode in episodes), initial=0)
    return dict(zip(episodes, pairwise(edges)))


def _clip_end(pointer: _VideoPointer, next_start: float) -> float:
    """The table's end is believed only if it lies after the clip's start, and no later than the next one."""
    if pointer.to_timestamp and pointer.to_timestamp > pointer.start:
        return min(pointer.to_timestamp, next_start)
    return next_start


def _conflicting_episode(episode: int, with_same_start: Iterable[int], lengths: Mapping[int, int]) -> int | None:
    """An empty episode takes no frames, and one of the same length may be a copy. Any other is a conflict."""
    for other in with_same_start:
        if lengths[other] and lengths[other] != lengths[episode]:
            return other
    return None
