"""`--language STYLE=COLUMN`: a column of text, or of indices into the task table."""

from collections.abc import Mapping

from robobake.schemas.dataset import Feature, matching_keys
from robobake.schemas.errors import RobobakeError, nearest, unknown
from robobake.schemas.language import EVENTS, STYLES
from robobake.transforms.source.annotations.episode_view import EpisodeView
from robobake.transforms.source.annotations.reader import Annotations, Reader
from robobake.transforms.source.annotations.spans import KNOWN_STYLES, REPHRASING, SPEECH, Span
from robobake.transforms.source.dataset import Dataset


class TextColumns(Reader, frozen=True):
    """Each change of value starts a span, and a blank or a null ends it."""

    name = "--language"
    choices: tuple[tuple[str, str], ...]  # a style and a column's full key

    @classmethod
    def of(cls, choices: tuple[tuple[str, str], ...], dataset: Dataset) -> "TextColumns":
        """Check the options, and spell their columns out."""
        resolved = tuple(dict.fromkeys((style, _column(style, name, dataset)) for style, name in choices))
        styles = [style for style, _ in resolved]
        for style in styles:
            if style == SPEECH or STYLES.get(style) == EVENTS:
                raise RobobakeError(f"--language: {style} is an event, not a span. Give events with --annotations.")
            if styles.count(style) > 1 and style != REPHRASING:
                raise RobobakeError(f"--language names {style} twice. Give it one column.")
        return cls(resolved)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that were chosen."""
        return tuple(column for _, column in self.choices)

    @property
    def doubtful_styles(self) -> Mapping[str, str]:
        """Those that look like a misspelling."""
        custom = [style for style, _ in self.choices if style not in KNOWN_STYLES]
        return {style: self.name for style in custom if nearest(style, KNOWN_STYLES)}

    def read(self, episode: EpisodeView) -> Annotations:
        """A span for each run of text."""
        spans = [
            Span(start, end, text, style, origin=column)
            for style, column in self.choices
            for start, end, text in episode.text_runs(column)
            if text
        ]
        return Annotations(spans)


def can_hold_language(feature: Feature) -> bool:
    """Whether it has one text or one whole number on each frame."""
    is_scalar = all(side == 1 for side in feature.shape)
    return is_scalar and (feature.is_text or feature.dtype.startswith(("int", "uint")))


def _column(style: str, name: str, dataset: Dataset) -> str:
    option = f"--language {style}={name}"
    features = {"task_index": Feature("int64")} | {key: dataset.info.features[key] for key in dataset.info.columns}
    matches = matching_keys(name, features)
    if not matches:
        usable = [key for key, feature in features.items() if can_hold_language(feature)]
        raise RobobakeError(f"{option}: " + unknown("column", name, usable))
    if len(matches) > 1:
        raise RobobakeError(f"{option}: {name!r} could be {' or '.join(matches)}. Give the full key.")
    (column,) = matches
    if not can_hold_language(features[column]):
        raise RobobakeError(f"{option}: {column} holds neither text nor indices into the task table. Choose another.")
    if column == "subtask_index" and dataset.subtask_table:
        raise RobobakeError(f"{option}: {column} points into the subtask table, and is read anyway. Leave it out.")
    return column
