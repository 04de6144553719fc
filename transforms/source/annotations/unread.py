"""Notes on columns and files that look like language, and that no reader reads."""

import re
from collections.abc import Iterator, Sequence

from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Reader
from robobake.transforms.source.annotations.text_columns import can_hold_language
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.meta.meta_files import META_FOLDER

_NAMES_SHOWN = 3
_LONGEST_NAME_SHOWN = 80
_TEXT_COLUMN = re.compile(
    r"task(?!_(category|id|type))|instruction|language|annotation|caption|description|prompt|skill|label|text",
    re.IGNORECASE,
)
_INDEX_COLUMN = re.compile(r"annotation\.(?!.*validity)")  # GR00T's, which point into the task table
_STEPS = re.compile(r"sub_?task|instruction|annotat|caption|key_frame", re.IGNORECASE)
_SARM_TIMES = re.compile(r".*subtask_(start|end)_times")  # they repeat the frames, which are read
_TABLE_OR_DOCUMENT = re.compile(r"[^.][^/]*\.(jsonl?|parquet|csv|tsv)")


def unread_notes(dataset: Dataset, evidence: Evidence, readers: Sequence[Reader]) -> Iterator[str]:
    """Each says how to read them."""
    read_columns = {column for reader in readers for column in reader.columns}
    columns = [
        name for name in dataset.info.columns if name not in read_columns and _looks_like_language(name, dataset)
    ]
    if columns:
        yield (
            f"These columns look like language, and are not read as annotations: {_listed(columns)}. "
            f"To read one, give --language STYLE={columns[0]}, where STYLE is task, subtask or another style."
        )
    others = [*_unread_keys(evidence), *_unread_files(evidence)]
    if others:
        yield (
            f"These look like language, and are not read: {_listed(others)}. "
            "To use them, write them as a label file for --annotations."
        )


def _looks_like_language(name: str, dataset: Dataset) -> bool:
    feature = dataset.info.features[name]
    return can_hold_language(feature) and bool(
        _TEXT_COLUMN.search(name) if feature.is_text else _INDEX_COLUMN.match(name)
    )


def _unread_keys(evidence: Evidence) -> Iterator[str]:
    for column in sorted(evidence.other_episode_columns):
        if _STEPS.search(column) and not column.startswith("stats/") and not _SARM_TIMES.fullmatch(column):
            yield f"{column} in the episode table"
    for key, value in evidence.info.items():
        if _STEPS.search(key) and value and isinstance(value, dict | list) and key not in evidence.used_info_keys:
            yield f"{key} in meta/info.json"


def _unread_files(evidence: Evidence) -> Iterator[str]:
    used = {file.path for file in (*evidence.files_read_before, *evidence.used_files)}
    for path in sorted(evidence.folder(META_FOLDER).listing):
        name = path.removeprefix(f"{META_FOLDER}/")
        if path not in used and _TABLE_OR_DOCUMENT.fullmatch(name) and _STEPS.search(name):
            yield path
    # Files in folders below it are one for each episode, and only those of the chosen episodes are ever read.
    listing = evidence.folder("annotations").listing
    is_any_used = not used.isdisjoint(listing)
    for path in sorted(listing):
        is_table = _TABLE_OR_DOCUMENT.fullmatch(path.rpartition("/")[2])
        if path not in used and is_table and not (is_any_used and path.count("/") > 1):
            yield path


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(name[:_LONGEST_NAME_SHOWN] for name in names[:_NAMES_SHOWN])
    return f"{shown} and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else shown
