"""Writing a synthetic dataset in LeRobot's v3.0 layout, for the demo."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.language import DEFAULT_TOOLS, EVENTS, PERSISTENT
from robobake.schemas.lerobot import TASKS, tasks_table

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"
_RGB_CHANNELS = 3


class Annotation(TypedDict):
    """A row of a language column, as PyArrow takes it. Only a persistent row has a timestamp."""

    role: str
    content: NotRequired[str]
    style: NotRequired[str]
    timestamp: NotRequired[float]
    camera: NotRequired[str]
    tool_calls: NotRequired[list[str]]  # each as JSON


class Take(Struct, frozen=True):
    """One episode to record."""

    task: str
    arrays: dict[str, NDArray[np.float32]]  # by feature, with a row for each frame
    persistent: list[Annotation]
    events: dict[int, list[Annotation]]  # by frame
    picture: Callable[[str, int], NDArray[np.uint8]]  # RGB, from a camera and a frame

    @property
    def frames(self) -> int:
        """The episode's length."""
        return len(self.arrays["action"])


class Rig(Struct, frozen=True):
    """The robot and its cameras, and how their video is encoded."""

    cameras: tuple[str, ...]
    size: tuple[int, int]  # width, height
    fps: int
    robot_type: str
    codec: str = "libx264"
    keyframe_gap: int = 2
    preset: str = "ultrafast"
    crf: int = 20


def record(root: Path, rig: Rig, takes: Iterable[Take]) -> None:
    """Write one or more episodes as a dataset at `root`, with one data file and one video for each camera."""
    task_indices: dict[str, int] = {}
    episode_rows: list[dict[str, Any]] = []
    total_frames = 0
    with contextlib.ExitStack() as stack:
        streams = {camera: _open_video(stack, root, rig, camera) for camera in rig.cameras}
        data_file = stack.enter_context(_prepare_path(root, _DATA_PATH).open("wb"))
        writer = None
        for episode, take in enumerate(takes):
            task_index = task_indices.setdefault(take.task, len(task_indices))
            table = _frame_table(take, rig.fps, episode, first_index=total_frames, task_index=task_index)
            if writer is None:
                writer = stack.enter_context(pq.ParquetWriter(data_file, table.schema))
            writer.write_table(table)
            for camera, stream in streams.items():
                _film(stream, take, camera)
            episode_rows.append(_episode_row(rig, take, episode, first_index=total_frames))
            total_frames += take.frames
        for stream in streams.values():
            stream.container.mux(stream.encode())  # the frames that the encoder still holds

    _write_table(pa.Table.from_pylist(episode_rows), _prepare_path(root, _EPISODES_PATH))
    _write_tasks(root, task_indices)
    _write_info(root, rig, take, episodes=len(episode_rows), frames=total_frames, tasks=len(task_indices))


def _prepare_path(root: Path, template: str, camera: str = "") -> Path:
    """The first file that a template names, with its folder made."""
    path = root / template.format(chunk_index=0, file_index=0, video_key=camera)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_table(table: pa.Table, path: Path) -> None:
    """PyArrow would take some paths for URLs, and refuses those that are not UTF-8."""
    with path.open("wb") as file:
        pq.write_table(table, file)


def _open_video(stack: contextlib.ExitStack, root: Path, rig: Rig, camera: str) -> Any:
    path = _prepare_path(root, _VIDEO_PATH, camera)
    container = stack.enter_context(av.open(str(path.absolute()), "w", options={"movflags": "faststart"}))
    encoder_options = {"preset": rig.preset, "crf": str(rig.crf), "g": str(rig.keyframe_gap)}
    stream: Any = container.add_stream(rig.codec, Fraction(rig.fps), encoder_options)
    stream.width, stream.height = rig.size
    stream.pix_fmt = "yuv420p"
    return stream


def _film(stream: Any, take: Take, camera: str) -> None:
    for frame in range(take.frames):
        picture = av.VideoFrame.from_ndarray(take.picture(camera, frame), "rgb24")
        stream.container.mux(stream.encode(picture))


def _frame_table(take: Take, fps: int, episode: int, first_index: int, task_index: int) -> pa.Table:
    """An episode's rows of the data file."""
    frames = np.arange(take.frames)
    persistent_once = _language_column([take.persistent], timed=True)
    events = [take.events.get(frame, []) for frame in range(take.frames)]
    columns = {name: _vector_column(values) for name, values in take.arrays.items()}
    columns |= {
        "timestamp": (frames / fps).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.full(take.frames, episode),
        "index": first_index + frames,
        "task_index": np.full(take.frames, task_index),
        PERSISTENT: persistent_once.take(np.zeros_like(frames)),  # the same list on every frame
        EVENTS: _language_column(events, timed=False),
    }
    return pa.table(columns)


def _vector_column(values: NDArray[np.float32]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def _language_column(lists: list[list[Annotation]], timed: bool) -> pa.Array:
    # PyArrow cannot make nested JSON values from Python's, so they are made as text and then cast.
    as_text = pa.array(lists, _language_type(timed, call_type=pa.string()))
    return as_text.cast(_language_type(timed, call_type=pa.json_()))


def _language_type(timed: bool, call_type: pa.DataType) -> pa.DataType:
    fields = [("role", pa.string()), ("content", pa.string()), ("style", pa.string())]
    if timed:
        fields.append(("timestamp", pa.float32()))
    fields += [("camera", pa.string()), ("tool_calls", pa.list_(call_type))]
    return pa.list_(pa.struct(fields))


def _episode_row(rig: Rig, take: Take, episode: int, first_index: int) -> dict[str, Any]:
    """An episode's row of `meta/episodes`, which says where its frames and its video are."""
    stop_index = first_index + take.frames
    row = {
        "episode_index": episode,
        "tasks": [take.task],
        "length": take.frames,
        "dataset_from_index": first_index,
        "dataset_to_index": stop_index,
        "data/chunk_index": 0,
        "data/file_index": 0,
        "meta/episodes/chunk_index": 0,
        "meta/episodes/file_index": 0,
    }
    for camera in rig.cameras:
        row |= {
            f"videos/{camera}/chunk_index": 0,
            f"videos/{camera}/file_index": 0,
            f"videos/{camera}/from_timestamp": first_index / rig.fps,
            f"videos/{camera}/to_timestamp": stop_index / rig.fps,
        }
    return row


def _write_tasks(root: Path, task_indices: Mapping[str, int]) -> None:
    _write_table(tasks_table(list(task_indices)), root / TASKS)


def _write_info(root: Path, rig: Rig, any_take: Take, *, episodes: int, frames: int, tasks: int) -> None:
    info = {
        "codebase_version": "v3.0",
        "robot_type": rig.robot_type,
        "fps": rig.fps,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": tasks,
        "splits": {"train": f"0:{episodes}"},
        "data_path": _DATA_PATH,
        "video_path": _VIDEO_PATH,
        "features": _features(rig, any_take),
        "tools": DEFAULT_TOOLS,
    }
    (root / "meta/info.json").write_text(json.dumps(info, indent=2))


def _features(rig: Rig, take: Take) -> dict[str, Any]:
    features = {name: _column_feature("float32", values.shape[1]) for name, values in take.arrays.items()}
    for camera in rig.cameras:
        features[camera] = _video_feature(rig)
    features["timestamp"] = _column_feature("float32")
    for name in ("frame_index", "episode_index", "index", "task_index"):
        features[name] = _column_feature("int64")
    for name in (PERSISTENT, EVENTS):
        features[name] = _column_feature("language")
    return features


def _column_feature(dtype: str, length: int = 1) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [length], "names": None}


def _video_feature(rig: Rig) -> dict[str, Any]:
    width, height = rig.size
    return {
        "dtype": "video",
        "shape": [height, width, _RGB_CHANNELS],
        "names": ["height", "width", "channels"],
        "info": {"video.fps": rig.fps, "video.g": rig.keyframe_gap},
    }
