"""Reading the files under a dataset's `meta/`."""

import codecs
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from robobake.schemas.dataset import Feature, File, Info, Statistics
from robobake.schemas.errors import RobobakeError
from robobake.storage import Store
from robobake.transforms.source.parquet import open_parquet, reading, refuse_lfs_pointer

T = TypeVar("T")
Record = dict[str, Any]

MAX_METADATA_BYTES = 1 << 30
_EPISODE_COLUMNS = re.compile(r"episode_index|length|(videos/.*|meta/episodes)/(\w+_index|\w+_timestamp)")


def typed(value: object, shape: type[T], place: str) -> T:
    """Check untyped metadata. Whole numbers may be stored as floats."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise RobobakeError(f"{place}: {error}. Correct that entry.", "metadata") from None


class Metadata:
    def __init__(self, store: Store) -> None:
        self.store, self.files = store, store.list("meta")
        self.used: list[File] = []

    def info(self) -> Info:
        if "meta/info.json" not in self.files:
            raise RobobakeError(
                f"{self.store} is not a LeRobot dataset: it has no meta/info.json. "
                "Give the folder that holds meta/ and data/, or hf://datasets/ORG/NAME for one on the Hub.",
                "metadata",
            )
        document = typed(self._json("meta/info.json"), Record, "meta/info.json")
        for name, entry in typed(document.get("features", {}), Record, "meta/info.json, features").items():
            typed(entry, Feature, f"meta/info.json, the feature {name!r}")  # below, the error would not name it
        info = typed(document, Info, "meta/info.json")
        if info.storage_format not in (None, "lerobot", "parquet"):
            raise RobobakeError(
                f"meta/info.json has storage_format {info.storage_format!r}, and robobake reads only parquet. "
                "Build from the dataset that this one was converted from.",
                "metadata",
            )
        if not re.match(r"v?[23](\.|$)", info.codebase_version):
            raise RobobakeError(
                f"meta/info.json has codebase_version {info.codebase_version!r}. "
                "Convert the dataset to v2.0, v2.1 or v3.0 with LeRobot.",
                "metadata",
            )
        for name in info.features:
            if not name or name.startswith("/") or ".." in re.split(r"[/\\]", name):
                message = f"meta/info.json: the feature name {name!r} leads outside the dataset. Rename it."
                raise RobobakeError(message, "metadata")
        return info

    def statistics(self) -> Statistics:
        if "meta/stats.json" not in self.files:
            return {}
        return typed(self._json("meta/stats.json") or {}, Statistics, "meta/stats.json")

    def labels(self, what: str, newest_first: bool) -> dict[int, str] | None:
        """The table of tasks or of subtasks, if there is one."""
        names = [f"meta/{what}s.parquet", f"meta/{what}s.jsonl"][:: 1 if newest_first else -1]
        if not (path := next((name for name in names if name in self.files), None)):
            return None
        labels: dict[int, str] = {}
        for position, record in enumerate(self._records(path)):
            # The text is a plain column, or a pandas index with or without a name.
            texts = [record[key] for key in (what, "__index_level_0__", *record) if isinstance(record.get(key), str)]
            if not texts and what not in record:
                raise RobobakeError(f"{path} has no column of text. Add one called {what!r}.", "metadata")
            text = (record[what] or "") if what in record and record[what] is None else next(iter(texts), None)
            index = typed(record.get(f"{what}_index", position), int, f"{path}, {what}_index")
            if labels.setdefault(index, typed(text, str, f"{path}, {what} {index}")) != text:
                raise RobobakeError(f"{path} gives {what}_index {index} two texts. Remove one.", "metadata")
        return labels

    def episodes(self, newest_first: bool) -> dict[int, Record]:
        """The episode table's rows. Copies of it, which merging and converting leave behind, are passed over."""
        tables = sorted(path for path in self.files if re.fullmatch(r"meta/episodes/(\w.*/)?\w[^/]*\.parquet", path))
        official = [path for path in tables if re.fullmatch(r"meta/episodes/chunk-\d+/file-\d+\.parquet", path)]
        paths = official or tables
        if "meta/episodes.jsonl" in self.files and not (newest_first and paths):
            paths = ["meta/episodes.jsonl"]
        found: dict[int, tuple[bool, str, Record]] = {}
        for path in paths:
            own_place = [int(number) for number in re.findall(r"\d+", path)]
            for record in self._records(path, _EPISODE_COLUMNS.fullmatch):
                index = typed(record.get("episode_index"), int, f"{path}, episode_index")
                at_home = [record.pop(f"meta/episodes/{key}_index", None) for key in ("chunk", "file")] == own_place
                other_at_home, other_path, other = found.setdefault(index, (at_home, path, record))
                if at_home and not other_at_home:
                    found[index] = at_home, path, record
                elif at_home == other_at_home and other != record:
                    message = f"{other_path} and {path} describe episode {index} differently. Remove the stale entry."
                    raise RobobakeError(message, "metadata")
        if not found:
            raise RobobakeError(
                f"{self.store} lists no episodes in meta/episodes. Finish its download or its recording.", "metadata"
            )
        return {index: found[index][2] for index in sorted(found)}

    def _records(self, path: str, wanted: Callable[[str], object] = bool) -> list[Record]:
        if path.endswith(".parquet"):
            file = self._use(path)
            parquet = open_parquet(self.store, file)
            with reading(self.store, file):
                columns = [name for name in parquet.schema_arrow.names if wanted(name)]
                return list(parquet.read(columns, use_threads=False).to_pylist())
        lines = [(f"{path}, line {number}", line) for number, line in enumerate(self._bytes(path).splitlines(), 1)]
        records = [typed(_parse(line, place), Record, place) for place, line in lines if line.strip()]
        return [{key: value for key, value in record.items() if wanted(key)} for record in records]

    def _json(self, path: str) -> Any:
        return _parse(self._bytes(path), path)

    def _bytes(self, path: str) -> bytes:
        refuse_lfs_pointer(self.store, self._use(path))
        return self.store.read(path).removeprefix(codecs.BOM_UTF8)

    def _use(self, path: str) -> File:
        if self.files[path].size > MAX_METADATA_BYTES:
            raise RobobakeError(f"{path} is larger than the limit for a metadata file, 1 GiB.", "metadata")
        self.used.append(self.store.identify(self.files[path]))
        return self.used[-1]


def _parse(data: bytes, place: str) -> Any:
    try:
        value = json.loads(data)  # unlike stricter parsers, it takes the NaN that Python writes into statistics
        msgspec.json.encode(value)  # refuses half a surrogate pair, which no shard could hold
    except (ValueError, RecursionError) as error:
        raise RobobakeError(
            f"{place} is not valid JSON in UTF-8 ({error}). Correct or restore it.", "metadata"
        ) from None
    return value


class PathTemplate:
    """`data_path` or `video_path`, which must stay inside the dataset."""

    _FIELD = re.compile(r"\{(video_key|(?:chunk_index|file_index|episode_chunk|episode_index)(?::0?\d?d?)?)\}")

    def __init__(self, text: str, key: str) -> None:
        self.text, self.key = re.sub(r"^(\./)+|(?<=/)/+", "", text.replace("\\", "/")), key
        self._literals = self._FIELD.split(self.text)[::2]
        if re.search(r"^/|^~|^\w+:|(^|/)\.\.(/|$)|\0", self.text):
            raise self._error("leads outside the dataset. Make it relative to the dataset's folder")
        if re.search("[{}]", "".join(self._literals)):
            raise self._error(
                "has an unknown field. Use video_key, chunk_index, file_index, episode_chunk or episode_index"
            )

    @property
    def folder(self) -> str:
        """The deepest folder that holds all its files."""
        return self._literals[0].rpartition("/")[0]

    @property
    def per_episode(self) -> bool:
        return "{episode_index" in self.text

    def matches(self, path: str) -> bool:
        return bool(re.fullmatch(r"\d+".join(map(re.escape, self._literals)), path))

    def fill(self, fields: Mapping[str, object]) -> str:
        try:
            return self.text.format_map(fields)
        except KeyError as missing:
            raise self._error(f"needs {missing}, which the episode table does not give. Restore the table") from None

    def _error(self, reason: str) -> RobobakeError:
        return RobobakeError(f"meta/info.json: {self.key} {self.text!r} {reason}.", "metadata")
