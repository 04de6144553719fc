"""Datasets of numbers alone, which are cheap to make with very many episodes, tasks or columns."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct, structs

_FPS = 10
_WIDTH = 14
SPANS = 5


class Numbers(Struct, frozen=True):
    """What to generate."""

    episodes: int = 2000
    frames: int = 250
    tasks: int = 7
    columns: int = 2
    file_for_each_episode: bool = False  # v2.1, and otherwise v3.0 with one data file
    one_row_group: bool = False  # as pandas writes
    subtasks: bool = False  # in AgiBot's form


def cached_numbers(cache: Path, shape: Numbers) -> Path:
    """The dataset, which is written unless it is there already. It has no statistics."""
    root = cache / ("numbers-" + "-".join(str(int(value)) for value in structs.astuple(shape)))
    if not (root / "meta/info.json").exists():
        (root / "meta").mkdir(parents=True, exist_ok=True)
        (root / "data").mkdir(exist_ok=True)
        _write_rows(root, shape)
        _write_metadata(root, shape)
    return root


def _names(shape: Numbers) -> list[str]:
    return ["action", "observation.state", *(f"observation.sensor_{number}" for number in range(shape.columns - 2))]


def _write_rows(root: Path, shape: Numbers) -> None:
    index = np.arange(shape.episodes * shape.frames)
    episode, frame = np.divmod(index, shape.frames)
    random = np.random.default_rng(0)
    columns = {
        name: pa.FixedSizeListArray.from_arrays(random.integers(0, 200, len(index) * _WIDTH).astype("f4"), _WIDTH)
        for name in _names(shape)
    }
    places = {"index": index, "episode_index": episode, "frame_index": frame, "task_index": episode % shape.tasks}
    table = pa.table({**columns, **places, "timestamp": (frame / _FPS).astype("f4")})
    if shape.file_for_each_episode:
        for number in range(shape.episodes):
            pq.write_table(table.slice(number * shape.frames, shape.frames), root / f"data/{number}.parquet")
    else:
        pq.write_table(
            table, root / "data/0.parquet", row_group_size=len(table) if shape.one_row_group else shape.frames
        )


def _write_metadata(root: Path, shape: Numbers) -> None:
    tasks = [{"task_index": number, "task": f"Put object {number} into the bowl"} for number in range(shape.tasks)]
    episodes: list[dict[str, Any]] = [
        {"episode_index": number, "length": shape.frames} for number in range(shape.episodes)
    ]
    step = shape.frames // SPANS
    for episode in episodes if shape.subtasks else ():
        episode["action_config"] = [
            {"start_frame": span * step, "end_frame": (span + 1) * step, "action_text": f"Step {span}", "skill": "Pick"}
            for span in range(SPANS)
        ]
    if shape.file_for_each_episode:
        for name, records in (("tasks", tasks), ("episodes", episodes)):
            (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        (root / "meta/episodes/chunk-000").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(tasks), root / "meta/tasks.parquet")
        pq.write_table(pa.Table.from_pylist(episodes), root / "meta/episodes/chunk-000/file-000.parquet")
    info = {
        "codebase_version": "v2.1" if shape.file_for_each_episode else "v3.0",
        "fps": _FPS,
        "data_path": "data/{episode_index}.parquet" if shape.file_for_each_episode else "data/{file_index}.parquet",
        "features": {name: {"dtype": "float32", "shape": [_WIDTH]} for name in _names(shape)},
    }
    (root / "meta/info.json").write_text(json.dumps(info))
