"""A LeRobot dataset's metadata, in one shape for every layout."""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from robobake.schemas.language import EVENTS, PERSISTENT

# Columns that go into a sample's JSON or its messages, and so are not features to choose from.
BOOKKEEPING = ("index", "episode_index", "frame_index", "timestamp", "task_index", PERSISTENT, EVENTS)

Statistics = dict[str, dict[str, Any]]


class Feature(Struct, frozen=True, omit_defaults=True):
    """An entry under `features` in `info.json`."""

    dtype: str
    shape: tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...] = (1,)
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None  # where v2.0 keeps `info`

    def detail(self, name: str, default: Any = None) -> Any:
        details = (self.video_info or {}) | (self.info or {})
        value = details.get(name, details.get(f"video.{name}"))
        return default if value is None else value

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        return self.is_camera and bool(self.detail("is_depth_map"))

    @property
    def is_text(self) -> bool:
        return self.dtype in ("string", "large_string", "str")

    @property
    def size(self) -> tuple[int, int]:
        """A camera's declared width and height, whether its channels come first or last."""
        channels_first = len(self.shape) == 3 and self.shape[0] <= 4 < self.shape[2]
        height, width = (*self.shape[channels_first:], 1, 1)[:2]
        return max(width, 1), max(height, 1)

    @property
    def keyframe_gap(self) -> int:
        """Frames between keyframes; when the dataset does not say, the default of x264 and x265."""
        gap = self.detail("g")
        return gap if isinstance(gap, int) and 0 < gap < 10_000 else 250

    @property
    def row_bytes(self) -> int:
        """The size of one frame's value of an array feature."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Info(Struct, frozen=True):
    """What robobake reads of `meta/info.json`."""

    codebase_version: str
    fps: Annotated[float, Meta(gt=0, le=1e6)]
    features: dict[str, Feature]
    data_path: str | None = None
    video_path: str | None = None
    chunks_size: Annotated[int, Meta(gt=0)] | None = None
    robot_type: str | None = None
    splits: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    storage_format: str | None = None

    @property
    def cameras(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.is_camera]

    @property
    def columns(self) -> list[str]:
        """The features that are neither cameras nor bookkeeping."""
        return [name for name, feature in self.features.items() if not feature.is_camera and name not in BOOKKEEPING]


class File(Struct, frozen=True):
    """A file in a store. Its `version` changes whenever its content does."""

    path: str
    size: int
    version: str


class Clip(Struct, frozen=True):
    """One camera's view of one episode: the frames of a video from `start` up to `end`, in seconds."""

    path: str
    start: float = 0.0
    end: float = math.inf
    file: File | None = None  # None when the dataset lacks the file
    frames_in_file: int = 1
    overlaps: int | None = None  # an episode of another length that claims the same start


class Episode(Struct, frozen=True):
    """An episode as the metadata describes it. Where its rows are is learnt from the data files."""

    index: int
    length: int
    clips: dict[str, Clip]
    split: str | None = "train"
