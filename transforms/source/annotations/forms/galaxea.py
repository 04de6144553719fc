"""Galaxea Open-World: four columns that point into the task table, of which `task_index` is the subtask."""

import numpy as np

from robobake.transforms.source.annotations.episode_view import EpisodeView
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import SUCCESS, Annotations, Form, Found
from robobake.transforms.source.annotations.spans import TASK, Span

_TASK = "coarse_task_index"
_SUBTASK = "task_index"
_QUALITIES = ("quality_index", "coarse_quality_index")  # of the step, and of the episode
_NO_TEXT = ("", "null", "none", "nan", "-1")


class Galaxea(Form, frozen=True):
    """A task, subtasks, and whether each frame is qualified."""

    name = "galaxea"
    qualities: tuple[str, ...]

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By the column of the task."""
        if _TASK not in evidence.features:
            return None
        return Found(cls(tuple(column for column in _QUALITIES if column in evidence.features)))

    @property
    def columns(self) -> tuple[str, ...]:
        """The task, the subtask and the qualities."""
        return (_TASK, _SUBTASK, *self.qualities)

    @property
    def marks(self) -> tuple[str, ...]:
        """Success, if there is a quality."""
        return (SUCCESS,) if self.qualities else ()

    def read(self, episode: EpisodeView) -> Annotations:
        """A frame has failed if either quality is `unqualified`."""
        spans = [Span(start, end, _english(text), TASK) for start, end, text in episode.text_runs(_TASK)]
        spans += [Span(start, end, _english(text)) for start, end, text in episode.text_runs(_SUBTASK)]
        success = np.ones(episode.length)
        for column in self.qualities:
            for start, end, text in episode.text_runs(column):
                if text.strip().lower() == "unqualified":
                    success[start:end] = 0
        return Annotations(spans, marks=dict.fromkeys(self.marks, success))


def _english(text: str) -> str:
    """The second half of `Chinese@English`, or the first where it was not translated."""
    original, _, translation = text.partition("@")
    for half in (translation.strip(), original.strip()):
        if half.lower() not in _NO_TEXT:
            return half
    return ""
