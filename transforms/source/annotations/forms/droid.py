"""DROID, as LeRobot ports it: up to three instructions and a flag of success, repeated on every frame."""

import numpy as np

from robobake.transforms.source.annotations.episode_view import EpisodeView, checked
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import SUCCESS, Annotations, Form, Found
from robobake.transforms.source.annotations.spans import REPHRASING, TASK, Span

_INSTRUCTIONS = ("language_instruction", "language_instruction_2", "language_instruction_3")
_FLAG = "is_episode_successful"


class Droid(Form, frozen=True):
    """The first instruction is the task, and all that are not blank are its rephrasings."""

    name = "droid"
    instructions: tuple[str, ...]
    has_flag: bool

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By the first two, since many datasets have the first alone."""
        features = evidence.features
        instructions = tuple(name for name in _INSTRUCTIONS if name in features and features[name].is_text)
        if instructions[:2] != _INSTRUCTIONS[:2]:
            return None
        return Found(cls(instructions, _FLAG in features))

    @property
    def columns(self) -> tuple[str, ...]:
        """The instructions and the flag."""
        return (*self.instructions, _FLAG) if self.has_flag else self.instructions

    @property
    def marks(self) -> tuple[str, ...]:
        """Success, if there is a flag."""
        return (SUCCESS,) if self.has_flag else ()

    def read(self, episode: EpisodeView) -> Annotations:
        """Where the first instruction is blank, the task table's task stays."""
        runs_by_column = [[run for run in episode.text_runs(column) if run[2]] for column in self.instructions]
        spans = [Span(start, end, text, TASK) for start, end, text in runs_by_column[0]]
        distinct_runs = dict.fromkeys(run for runs in runs_by_column for run in runs)
        spans += [Span(start, end, text, REPHRASING) for start, end, text in distinct_runs]
        if not self.has_flag:
            return Annotations(spans)
        success = np.full(episode.length, np.nan)
        for start, end, flag in episode.column_runs(_FLAG):
            if flag is not None:
                success[start:end] = checked(flag, bool)
        return Annotations(spans, marks={SUCCESS: success})
