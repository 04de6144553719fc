"""The annotator of LeRobot's SARM reward model: lists of subtasks in the episode table."""

from msgspec import Struct

from robobake.transforms.source.annotations.episode_view import EpisodeView, checked, damaged
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found
from robobake.transforms.source.meta.meta_files import Record

_LEVELS = ("dense_", "sparse_", "")  # from the finest; the last is an older name of the sparse one
_LISTS = ("subtask_names", "subtask_start_frames", "subtask_end_frames")
_PLACEHOLDER = ["task"]  # the names of a level that was not annotated


class _Level(Struct):
    subtask_names: list[str | None]
    subtask_start_frames: list[int]
    subtask_end_frames: list[int]


class Sarm(Form, frozen=True):
    """Each episode's finest level gives its subtasks."""

    name = "sarm"
    episode_keys = tuple(level + name for level in _LEVELS for name in _LISTS)

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By the names. An episode that was not annotated has null."""
        entries: dict[int, Record] = {}
        for level in _LEVELS:
            for episode, names in evidence.episode_column(level + _LISTS[0]).items():
                if episode not in entries and isinstance(names, list) and names not in ([], _PLACEHOLDER):
                    entries[episode] = {name: evidence.records[episode].get(level + name) for name in _LISTS}
        if entries and all(entry["subtask_start_frames"] is None for entry in entries.values()):
            raise damaged("the episode table has the subtasks' names, but not their frames")
        return Found(cls(), entries) if entries else None

    def read(self, episode: EpisodeView) -> Annotations:
        """An end is included, and a frame that two spans share goes to the earlier."""
        if episode.entry is None:
            return Annotations()
        level = checked(episode.entry, _Level)
        if not len(level.subtask_names) == len(level.subtask_start_frames) == len(level.subtask_end_frames):
            raise damaged("the lists of names and of frames differ in length")
        stages = zip(level.subtask_start_frames, level.subtask_end_frames, level.subtask_names)
        spans = []
        first_free = 0
        for first, last, text in sorted(stages, key=lambda stage: stage[0]):
            if first <= last:
                spans.append(episode.subtask(max(first, first_free), last + 1, text))
                first_free = max(first_free, last + 1)
        return Annotations(spans)
