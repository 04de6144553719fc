"""Writing a synthetic dataset in LeRobot's v3.0 layout, for the demo."""

import contextlib
import json
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.language import DEFAULT_TOOLS, EVENTS, PERSISTENT

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_TEXTS = [(name, pa.string()) for name in ("role", "content", "style", "camera")]
_CALLS = ("tool_calls", pa.list_(pa.json_()))
_LANGUAGE = {
    PERSISTENT: pa.list_(pa.struct([*_TEXTS[:3], ("timestamp", pa.float32()), _TEXTS[3], _CALLS])),
    EVENTS: pa.list_(pa.struct([*_TEXTS, _CALLS])),
}


class Take(Struct, frozen=True):
    """One episode to record."""

    task: str
    arrays: dict[str, NDArray[np.float32]]
    persistent: list[dict[str, Any]]
    events: dict[int, list[dict[str, Any]]]  # by frame
    picture: Callable[[str, int], NDArray[np.uint8]]  # RGB, from a camera and a frame


class Rig(Struct, frozen=True):
    cameras: tuple[str, ...]
    size: tuple[int, int]
    fps: int
    robot_type: str
    codec: str = "libx264"
    keyframe_gap: int = 2
    preset: str = "ultrafast"
    crf: int = 20


def record(root: Path, rig: Rig, takes: Iterable[Take]) -> None:
    tasks: dict[str, int] = {}
    episodes: list[dict[str, Any]] = []
    frames = 0
    with contextlib.ExitStack() as stack:
        streams = {camera: _open_video(stack, root, rig, camera) for camera in rig.cameras}
        writer = None
        for number, take in enumerate(takes):
            table = _table(take, rig.fps, number, frames, tasks.setdefault(take.task, len(tasks)))
            writer = writer or stack.enter_context(pq.ParquetWriter(_path(root, _DATA_PATH), table.schema))
            writer.write_table(table)
            for camera, stream in streams.items():
                for frame in range(len(table)):
                    stream.container.mux(
                        stream.encode(av.VideoFrame.from_ndarray(take.picture(camera, frame), "rgb24"))
                    )
            episodes.append(_episode(rig, take, number, frames, frames := frames + len(table)))
        for stream in streams.values():
            stream.container.mux(stream.encode())
    pq.write_table(pa.Table.from_pylist(episodes), _path(root, "meta/episodes/chunk-000/file-000.parquet"))
    # LeRobot reads this table with pandas, and expects the text to be its index.
    pandas = {
        "index_columns": ["task"],
        "columns": [
            {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}
        ],
        "column_indexes": [],
    }
    table = pa.table({"task_index": list(tasks.values()), "task": list(tasks)}, metadata={"pandas": json.dumps(pandas)})
    pq.write_table(table, root / "meta/tasks.parquet")
    info = {
        "codebase_version": "v3.0",
        "robot_type": rig.robot_type,
        "fps": rig.fps,
        "total_episodes": len(episodes),
        "total_frames": frames,
        "total_tasks": len(tasks),
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": _DATA_PATH,
        "video_path": _VIDEO_PATH,
        "features": _features(rig, take),
        "tools": DEFAULT_TOOLS,
    }
    (root / "meta/info.json").write_text(json.dumps(info, indent=2))


def _path(root: Path, template: str, camera: str = "") -> Path:
    path = root / template.format(chunk_index=0, file_index=0, video_key=camera)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _open_video(stack: contextlib.ExitStack, root: Path, rig: Rig, camera: str) -> Any:
    container = stack.enter_context(
        av.open(str(_path(root, _VIDEO_PATH, camera)), "w", options={"movflags": "faststart"})
    )
    stream: Any = container.add_stream(
        rig.codec, Fraction(rig.fps), {"preset": rig.preset, "crf": str(rig.crf), "g": str(rig.keyframe_gap)}
    )
    (stream.width, stream.height), stream.pix_fmt = rig.size, "yuv420p"
    return stream


def _table(take: Take, fps: int, episode: int, first: int, task: int) -> pa.Table:
    frames = np.arange(len(take.arrays["action"]))

    def rows(lists: list[list[dict[str, Any]]], column: str) -> pa.Array:
        plain = pa.list_(
            pa.struct(
                [
                    it if it.name != "tool_calls" else (it.name, pa.list_(pa.string()))
                    for it in _LANGUAGE[column].value_type
                ]
            )
        )
        return pa.array(lists, plain).cast(_LANGUAGE[column])

    return pa.table(
        {
            **{name: pa.FixedSizeListArray.from_arrays(it.ravel(), it.shape[1]) for name, it in take.arrays.items()},
            "timestamp": (frames / fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full(len(frames), episode),
            "index": first + frames,
            "task_index": np.full(len(frames), task),
            PERSISTENT: rows([take.persistent], PERSISTENT).take(np.zeros_like(frames)),
            EVENTS: rows([take.events.get(frame, []) for frame in frames.tolist()], EVENTS),
        }
    )


def _episode(rig: Rig, take: Take, number: int, first: int, stop: int) -> dict[str, Any]:
    record = {"episode_index": number, "tasks": [take.task], "length": stop - first}
    record |= {"dataset_from_index": first, "dataset_to_index": stop}
    for folder in ("data", "meta/episodes", *(f"videos/{camera}" for camera in rig.cameras)):
        record |= {f"{folder}/chunk_index": 0, f"{folder}/file_index": 0}
        if folder.startswith("videos/"):
            record |= {f"{folder}/from_timestamp": first / rig.fps, f"{folder}/to_timestamp": stop / rig.fps}
    return record


def _features(rig: Rig, take: Take) -> dict[str, Any]:
    def feature(dtype: str, *shape: int) -> dict[str, Any]:
        return {"dtype": dtype, "shape": shape or [1], "names": None}

    video = {"names": ["height", "width", "channels"], "info": {"video.fps": rig.fps, "video.g": rig.keyframe_gap}}
    return {
        **{name: feature("float32", values.shape[1]) for name, values in take.arrays.items()},
        **{camera: feature("video", *rig.size[::-1], 3) | video for camera in rig.cameras},
        "timestamp": feature("float32"),
        **{name: feature("int64") for name in ("frame_index", "episode_index", "index", "task_index")},
        **{name: feature("language") for name in _LANGUAGE},
    }
