"""MolmoAct2: a better task for each episode, in `meta/tasks_annotated.parquet`."""

import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.storage import Store
from robobake.transforms.source.annotations.episode_view import EpisodeView, damaged
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import SUCCESS, Annotations, Form, Found
from robobake.transforms.source.annotations.spans import TASK, Span
from robobake.transforms.source.meta.meta_files import META_FOLDER, typed
from robobake.transforms.source.rows.parquet import open_parquet

_TABLE = "meta/tasks_annotated.parquet"
_FROZEN = "<ALL FROZEN FRAMES>"


class _Row(Struct):
    episode_index: int
    task: str | None


class MolmoAct2(Form, frozen=True):
    """An episode without a text keeps its task. So does a frozen one, which has failed."""

    name = "molmoact2"

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """By the file, which is void if it lists an episode twice."""
        meta = evidence.folder(META_FOLDER)
        if _TABLE not in meta.listing:
            return None
        records = meta.read_table(_TABLE)
        if records and "episode_index" not in records[0]:
            numbers = _range_index(evidence.store, meta.use(_TABLE))
            if len(numbers) != len(records):
                raise damaged(f"{_TABLE} has no episode_index. Restore the file")
            records = [record | {"episode_index": number} for record, number in zip(records, numbers)]
        rows = typed(records, list[_Row], _TABLE)
        entries = {row.episode_index: row.task for row in rows}
        if len(entries) < len(rows):
            raise damaged(f"{_TABLE} lists an episode twice. Remove one of its rows")
        return Found(cls(), entries)

    @property
    def marks(self) -> tuple[str, ...]:
        """Success."""
        return (SUCCESS,)

    def read(self, episode: EpisodeView) -> Annotations:
        """The task and the mark hold for the whole episode."""
        text = (episode.entry or "").strip()
        is_frozen = text == _FROZEN
        spans = [Span(0, episode.length, text, TASK)] if text and not is_frozen else []
        return Annotations(spans, marks={SUCCESS: np.full(episode.length, float(not is_frozen))})


def _range_index(store: Store, file: File) -> range:
    """pandas stores an index of evenly spaced numbers as a range in the footer, and not as a column."""
    try:
        (index,) = open_parquet(store, file).schema_arrow.pandas_metadata["index_columns"]
        return range(index["start"], index["stop"], index["step"]) if index["name"] == "episode_index" else range(0)
    except (KeyError, TypeError, ValueError):
        return range(0)
