"""`OUT/meta/`: what LeRobot reads of a build or a mixture, in the form of a v3.0 dataset's metadata."""

import json
from collections.abc import Sequence

import msgspec
import pyarrow as pa
from msgspec import Struct

from robobake.schemas.hashing import checksum_of

STORAGE_FORMAT = "robobake"  # in `info.json`; it tells LeRobot which reader serves the samples
READER_PACKAGE = "robobake.loaders.lerobot"

META = "meta"  # the folder
INFO = f"{META}/info.json"
STATISTICS = f"{META}/stats.json"
TASKS = f"{META}/tasks.parquet"
EPISODES = f"{META}/episodes/chunk-000/file-000.parquet"
SEAL = f"{META}/robobake.json"
SEALED = (INFO, STATISTICS, TASKS, EPISODES)

EPISODE_COLUMNS = pa.schema(
    [
        # LeRobot's own. A row's samples are numbered from `dataset_from_index` up to `dataset_to_index`.
        ("episode_index", pa.int64()),
        ("tasks", pa.list_(pa.string())),
        ("length", pa.int64()),
        ("dataset_from_index", pa.int64()),
        ("dataset_to_index", pa.int64()),
        # Where the samples are. A row is an episode's first `length` samples.
        ("dataset", pa.string()),  # its name in a mixture, and otherwise empty
        ("split", pa.string()),  # empty in a row that only stands for an episode without samples
        ("source_episode_index", pa.int64()),
        ("repeat_of", pa.int64()),  # the first row of the same episode, which may be this one
    ]
)
# LeRobot reads the table of tasks with pandas, and expects the text to be its index.
_TASKS_PANDAS_METADATA = {
    "index_columns": ["task"],
    "columns": [
        {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}
    ],
    "column_indexes": [],
}


class Seal(Struct, frozen=True):
    """`meta/robobake.json`: which build the other files describe, and what shows that they are intact."""

    fingerprint: str
    checksums: dict[str, str]  # by path

    def covers(self, path: str, data: bytes | None) -> bool:
        """Whether this is the file as it was written."""
        return data is not None and checksum_of(data) == self.checksums.get(path)


def tasks_table(tasks: Sequence[str]) -> pa.Table:
    """The content of `meta/tasks.parquet`, with the tasks numbered in this order."""
    columns = {"task_index": range(len(tasks)), "task": tasks}
    return pa.table(columns, metadata={"pandas": json.dumps(_TASKS_PANDAS_METADATA)})


def parse_seal(data: bytes | None, fingerprint: str) -> Seal | None:
    """None if it is missing, damaged, or that of a build with another fingerprint."""
    try:
        seal = msgspec.json.decode(data or b"", type=Seal)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return seal if seal.fingerprint == fingerprint else None
