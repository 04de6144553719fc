"""GR00T: `annotation.*` columns that `meta/modality.json` lists, and `sub_tasks` in the episode table."""

from msgspec import Struct

from robobake.transforms.source.annotations.episode_view import EpisodeView, checked
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found
from robobake.transforms.source.annotations.spans import TASK, Span
from robobake.transforms.source.meta.meta_files import META_FOLDER, typed

_MODALITY = "meta/modality.json"


class _Alias(Struct):
    original_key: str | None = None


class _Modality(Struct):
    annotation: dict[str, _Alias] | None = None


class _Subtask(Struct):
    start: int
    end: int
    text: str | None = None


class Groot(Form, frozen=True):
    """The annotation called `task_description` is the task. Either it or the subtasks may be missing."""

    name = "groot"
    episode_keys = ("sub_tasks",)
    task_column: str | None

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By either of the two."""
        entries = evidence.lists_with_text("sub_tasks", "text")
        task_column = _task_column(evidence)
        return Found(cls(task_column), entries) if entries or task_column else None

    @property
    def columns(self) -> tuple[str, ...]:
        """That of the task."""
        return (self.task_column,) if self.task_column else ()

    def read(self, episode: EpisodeView) -> Annotations:
        """An end is left out. Where the annotation is blank, the task table's task stays."""
        subtasks = checked(episode.entry or [], list[_Subtask])
        spans = [episode.subtask(subtask.start, subtask.end, subtask.text) for subtask in subtasks]
        for column in self.columns:
            spans += [Span(start, end, text, TASK) for start, end, text in episode.text_runs(column) if text]
        return Annotations(spans)


def _task_column(evidence: Evidence) -> str | None:
    """None also if the annotation is only another name for `task_index`."""
    meta = evidence.folder(META_FOLDER)
    if _MODALITY not in meta.listing:
        return None
    annotations = typed(meta.read_json(_MODALITY), _Modality, _MODALITY).annotation or {}
    for name, alias in annotations.items():
        column = alias.original_key or f"annotation.{name}"
        if name.endswith("task_description") and column != "task_index":
            return column
    return None
