"""What a dataset's `meta/` says: its info, tasks, subtasks, episodes and statistics."""

import re
from collections.abc import Collection

from msgspec import Struct

from robobake.schemas.dataset import Feature, File, Info
from robobake.schemas.errors import RobobakeError
from robobake.schemas.lerobot import INFO, STATISTICS, STORAGE_FORMAT
from robobake.storage import Store
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.meta.episode_table import EpisodeTable, read_episode_table
from robobake.transforms.source.meta.meta_files import MetaFiles, Record, typed

_STORAGE_FORMATS = (None, "lerobot", "parquet")
_SUPPORTED_VERSION = re.compile(r"v?[23](\.|$)")
_UNNAMED_PANDAS_INDEX = "__index_level_0__"


class Labels(Struct, frozen=True):
    """A table of tasks or of subtasks."""

    file: File
    texts: dict[int, str]  # by index


class Metadata:
    """Reads and checks a dataset's metadata, a file at a time.

    A converted dataset may hold a table both as parquet and as JSON Lines. `prefer_parquet` says which one counts.
    `episode_keys` are more columns to read of the episode table. What has been read is kept, for finding annotations.
    """

    def __init__(self, store: Store, episode_keys: Collection[str] = ()) -> None:
        self._files = MetaFiles(store)
        self._episode_keys = episode_keys
        self.listing = self._files.listing
        self.info_document: Record = {}
        self.episode_table = EpisodeTable({}, set())

    @property
    def used(self) -> list[File]:
        """The files read so far, in that order."""
        return self._files.used

    def info(self) -> Info:
        """`info.json`, if it describes a dataset that robobake can read."""
        if INFO not in self._files.listing:
            raise RobobakeError(
                f"{self._files.store} is not a LeRobot dataset: it has no meta/info.json. "
                "Give the folder that holds meta/ and data/, or hf://datasets/ORG/NAME for one on the Hub.",
                "metadata",
            )
        self.info_document = typed(self._files.read_json(INFO), Record, INFO)
        info = _typed_info(self.info_document)
        _check_format(info)
        for name in info.features:
            _check_feature_name(name)
        return info

    def statistics(self) -> Record:
        """`stats.json`, or nothing if the dataset has none."""
        if STATISTICS not in self._files.listing:
            return {}
        return typed(self._files.read_json(STATISTICS) or {}, Record, STATISTICS)

    def tasks(self, *, prefer_parquet: bool) -> Labels:
        """Each task's text, by its index."""
        tasks = self._labels("task", prefer_parquet)
        if tasks is None:
            message = f"{self._files.store} has no meta/tasks.parquet or meta/tasks.jsonl. Fetch or restore it."
            raise RobobakeError(message, "metadata")
        return tasks

    def subtasks(self) -> Labels | None:
        """Each subtask's text, by its index, if the dataset has a table of them."""
        return self._labels("subtask", prefer_parquet=True)

    def episodes(self, *, prefer_parquet: bool) -> dict[int, Record]:
        """The episode table's rows, in the order of their indices."""
        self.episode_table = read_episode_table(self._files, self._episode_keys, prefer_parquet=prefer_parquet)
        return self.episode_table.records

    def _labels(self, label: str, prefer_parquet: bool) -> Labels | None:
        """`label` is "task" or "subtask", whose tables have the same form."""
        extensions = ("parquet", "jsonl") if prefer_parquet else ("jsonl", "parquet")
        for extension in extensions:
            path = f"meta/{label}s.{extension}"
            if path in self._files.listing:
                texts = _texts_by_index(self._files.read_table(path), label, path)
                return Labels(self._files.used[-1], texts)
        return None


def read_labels(store: Store, file: File, label: str) -> dict[int, str]:
    """Read a table of tasks or subtasks again, from the file that `Metadata` found."""
    check_unchanged(store, [file])
    return _texts_by_index(MetaFiles(store).read_table(file.path), label, file.path)


def _typed_info(document: Record) -> Info:
    features = typed(document.get("features", {}), Record, f"{INFO}, features")
    # Each feature is checked alone first, because an error about the whole document would not name it.
    checked = {name: _typed_feature(name, entry) for name, entry in features.items()}
    return typed(document | {"features": checked} if "features" in document else document, Info, INFO)


def _typed_feature(name: str, entry: object) -> Feature:
    """A type or shape that cannot be read counts as not given, and the parquet then says what it is."""
    place = f"{INFO}, the feature {name!r}"
    fields = typed(entry, Record, place)
    dtype = fields.get("dtype")
    try:
        shape = typed({"dtype": "", "shape": fields.get("shape")}, Feature, place).shape
    except RobobakeError:
        shape = (1,)
    return typed(fields | {"dtype": dtype if isinstance(dtype, str) else "", "shape": shape}, Feature, place)


def _check_format(info: Info) -> None:
    if info.storage_format == STORAGE_FORMAT:
        raise RobobakeError(
            "meta/info.json shows that this folder is a build, and not a dataset. "
            "Name the dataset first, and the build after it.",
            "metadata",
        )
    if info.storage_format not in _STORAGE_FORMATS:
        raise RobobakeError(
            f"meta/info.json has storage_format {info.storage_format!r}, and robobake reads only parquet. "
            "Build from the dataset that this one was converted from.",
            "metadata",
        )
    if not _SUPPORTED_VERSION.match(info.codebase_version):
        raise RobobakeError(
            f"meta/info.json has codebase_version {info.codebase_version!r}. "
            "Convert the dataset to v2.0, v2.1 or v3.0 with LeRobot.",
            "metadata",
        )


def _check_feature_name(name: str) -> None:
    """A camera's name goes into the paths of its videos."""
    if not name or name.startswith("/") or ".." in re.split(r"[/\\]", name):
        message = f"meta/info.json: the feature name {name!r} leads outside the dataset. Rename it."
        raise RobobakeError(message, "metadata")


def _texts_by_index(records: list[Record], label: str, path: str) -> dict[int, str]:
    texts: dict[int, str] = {}
    for position, record in enumerate(records):
        found = _find_text(record, label)
        if found is None and label not in record:
            raise RobobakeError(f"{path} has no column of text. Add one called {label!r}.", "metadata")
        index = typed(record.get(f"{label}_index", position), int, f"{path}, {label}_index")
        text = typed(found, str, f"{path}, {label} {index}")
        if index in texts and texts[index] != text:
            raise RobobakeError(f"{path} gives {label}_index {index} two texts. Remove one.", "metadata")
        texts[index] = text
    return texts


def _find_text(record: Record, label: str) -> str | None:
    """The text is a plain column, or a pandas index with or without a name."""
    if label in record and record[label] is None:
        return ""
    for name in (label, _UNNAMED_PANDAS_INDEX, *record):
        value = record.get(name)
        if isinstance(value, str):
            return value
    return None
