"""AgiBot World 2026: `instruction_segments` and `high_level_instruction` in `info.json`."""

from typing import Any

from msgspec import Struct

from robobake.transforms.source.annotations.episode_view import EpisodeView, checked
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found
from robobake.transforms.source.annotations.spans import TASK, Span
from robobake.transforms.source.meta.meta_files import Record, typed

_SEGMENTS = "instruction_segments"
_TASKS = "high_level_instruction"


class _Segment(Struct):
    start_frame_index: int
    end_frame_index: int
    instruction: str | None = None


class _Entry(Struct):
    segments: list[_Segment] | None
    task: str | None


class AgiBot2026(Form, frozen=True):
    """Each segment is a subtask, whatever its track. In v3.0 the task table holds the subtasks too."""

    name = "agibot_2026"

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """Both keys map an episode's number, as text, to its own."""
        segments = evidence.info_entry(_SEGMENTS)
        if not segments or not isinstance(segments, dict):
            return None
        tasks = typed(evidence.info_entry(_TASKS) or {}, Record, f"meta/info.json, {_TASKS}")
        entries = {
            episode: {"segments": segments.get(str(episode)), "task": _unwrapped(tasks.get(str(episode)))}
            for episode in evidence.chosen
        }
        return Found(cls(), entries)

    def read(self, episode: EpisodeView) -> Annotations:
        """An end is left out."""
        entry = checked(episode.entry, _Entry)
        spans = [
            episode.subtask(segment.start_frame_index, segment.end_frame_index, segment.instruction)
            for segment in entry.segments or ()
        ]
        if entry.task and entry.task.strip():
            spans.append(Span(0, episode.length, entry.task, TASK))
        return Annotations(spans)


def _unwrapped(task: Any) -> Any:
    """The text may stand alone, or in an object under the same key again."""
    return task.get(_TASKS) if isinstance(task, dict) else task
