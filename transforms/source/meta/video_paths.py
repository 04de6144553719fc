"""Which video an episode means, also when `video_path` has fields that LeRobot does not know."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from robobake.schemas.errors import RobobakeError
from robobake.transforms.source.meta.path_templates import CAMERA_FIELD, NUMBER_FIELDS, Layout

_CAMERA_WORDS = re.compile(r"(video|image|camera|cam)_(key|name)|camera|cam|key")

_Numbers = tuple[int, ...]


class VideoPaths:
    """One camera's. A field that nothing gives a value may hold anything, so long as only one file fits."""

    def __init__(self, camera: str, layout: Layout, listing: Collection[str]) -> None:
        self.has_searched = False  # whether any path was found among the files, and not worked out
        self._layout = layout
        self._template = layout.video_path
        self._listing = listing
        fields = self._template.fields
        self._camera = camera
        self._camera_values = {name: camera for name in fields if _CAMERA_WORDS.fullmatch(name)}
        self._has_other_fields = any(name not in (CAMERA_FIELD, *NUMBER_FIELDS) for name in fields)
        self._number_fields = [name for name in fields if name not in self._camera_values]
        self._paths: dict[tuple[str, ...], dict[_Numbers, list[str]]] = {}  # by the known fields, then their values

    def path(self, episode: int, chunk_index: int | None, file_index: int | None) -> str:
        """Given the episode table's numbers for the video, if it has them. No such file need exist."""
        numbers = self._numbers(episode, chunk_index, file_index)
        path = self._template.fill(self._camera_values | numbers)
        if len(numbers) == len(self._number_fields):
            return path
        self.has_searched = True
        if not self._camera_values and self._layout.video_cameras > 1:
            raise self.ambiguous(f"has no {{{CAMERA_FIELD}}} to tell the cameras apart")
        found = self._by_numbers(tuple(numbers)).get(tuple(numbers.values()), [path])
        if len(found) > 1:
            raise self.ambiguous(f"could mean {found[0]} or {found[1]} for episode {episode}")
        return found[0]

    def ambiguous(self, reason: str) -> RobobakeError:
        """The error for a template that does not say which file is meant."""
        return self._template.error(
            f"{reason}. Use only {CAMERA_FIELD}, episode_index and episode_chunk in it, or chunk_index and file_index "
            f"with their columns under videos/{self._camera}/ in the episode table"
        )

    def _numbers(self, episode: int, chunk_index: int | None, file_index: int | None) -> dict[str, int]:
        by_episode = self._layout.episode_fields(episode)
        if self._has_other_fields and not self._template.per_episode:
            by_episode = {}  # then `episode_chunk` is only another name for the file's chunk
        numbers = {}
        for name in self._number_fields:
            in_table = chunk_index if "chunk" in name else file_index if "file" in name else None
            number = by_episode.get(name, in_table)
            if number is not None:
                numbers[name] = number
        return numbers

    def _by_numbers(self, known: tuple[str, ...]) -> Mapping[_Numbers, list[str]]:
        if known not in self._paths:
            pattern = self._template.pattern(self._camera_values)
            paths = defaultdict(list)
            for match in filter(None, map(pattern.fullmatch, sorted(self._listing))):
                if all(match[name].isdecimal() for name in known):
                    paths[tuple(int(match[name]) for name in known)].append(match[0])
            self._paths[known] = dict(paths)
        return self._paths[known]
