"""A LeRobot dataset's metadata, in one shape for every layout."""

import math
from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from robobake.schemas.language import EVENTS, PERSISTENT

# Columns that go into a sample's JSON or its messages, and so are not features to choose from.
BOOKKEEPING = ("index", "episode_index", "frame_index", "timestamp", "task_index", PERSISTENT, EVENTS)

Statistics = dict[str, dict[str, Any]]  # by feature, then by statistic, as in `meta/stats.json`
QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
MEASURES = ("min", "max", "mean", "std", *QUANTILES)  # what a feature's statistics should have

_MAX_CHANNELS = 4
_DEFAULT_KEYFRAME_GAP = 250  # that of x264 and x265
_IMPLAUSIBLE_KEYFRAME_GAP = 10_000


def matching_keys(name: str, keys: Collection[str]) -> list[str]:
    """The keys that a user may mean by `name`: a full key, or else those that end in it, as `images.top` in `top`."""
    if name in keys:
        return [name]
    return [key for key in keys if key.endswith(f".{name}")]


class Feature(Struct, frozen=True, omit_defaults=True):
    """An entry under `features` in `info.json`."""

    dtype: str
    shape: tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...] = (1,)
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None  # where v2.0 keeps `info`
    names_files: bool = False  # learnt from the rows: whether a camera's may hold only the paths of its pictures

    def detail(self, name: str, default: Any = None) -> Any:
        """A value from `info`, where LeRobot writes some names with the prefix `video.` and some without."""
        details = (self.video_info or {}) | (self.info or {})
        value = details.get(name, details.get(f"video.{name}"))
        return default if value is None else value

    @property
    def is_camera(self) -> bool:
        """Whether it holds pictures, in video files or in the parquet."""
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        """Whether it is a camera whose pixels are distances."""
        return self.is_camera and bool(self.detail("is_depth_map"))

    @property
    def is_text(self) -> bool:
        """Whether it holds strings, which go into a sample's JSON instead of an array."""
        return self.dtype in ("string", "large_string", "str")

    @property
    def size(self) -> tuple[int, int]:
        """A camera's declared width and height, whether its channels come first or last."""
        channels_first = len(self.shape) == 3 and self.shape[0] <= _MAX_CHANNELS < self.shape[2]
        sides = self.shape[1:] if channels_first else self.shape
        height, width = (*sides, 1, 1)[:2]  # a side that is not declared counts as 1
        return max(width, 1), max(height, 1)

    @property
    def keyframe_gap(self) -> int:
        """Frames between keyframes; when the dataset does not say, the default of x264 and x265."""
        gap = self.detail("g")
        if isinstance(gap, int) and 0 < gap < _IMPLAUSIBLE_KEYFRAME_GAP:
            return gap
        return _DEFAULT_KEYFRAME_GAP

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
        """The features that hold pictures, in the order of `info.json`."""
        return [name for name, feature in self.features.items() if feature.is_camera]

    @property
    def columns(self) -> list[str]:
        """The features that are neither cameras nor bookkeeping."""
        return [name for name, feature in self.features.items() if not feature.is_camera and name not in BOOKKEEPING]


class File(Struct, frozen=True, omit_defaults=True):
    """A file in a store. Its `version` changes whenever its content does."""

    path: str
    size: int
    version: str
    # In nanoseconds, or 0 if the store does not say. Neither is part of a source file's identity.
    modified: int = 0
    changed: int = 0  # on a disk, also by a rename or a copy; no program can set this one back

    def is_version_of(self, identified: "File") -> bool:
        """Whether this listed file is still the one that `Store.identify` described, as far as a listing shows."""
        return self.size == identified.size and identified.version.startswith(self.version)


class Sharing(Struct, frozen=True):
    """What the episode table says of a video that holds several episodes."""

    rows: int  # of them all
    last_start: float  # these three are of the episode that starts last
    last_rows: int
    stated_end: float  # 0 if the table has none
    overlap_at: float | None  # the first start that lies inside the episode before it
    # One episode's rows among them all, with the episodes in the order of their indices, and of their starts.
    places: tuple[tuple[int, int], ...]


class Clip(Struct, frozen=True):
    """One camera's view of one episode: the frames of a video from `start` up to `end`, in seconds."""

    path: str
    start: float = 0.0
    end: float = math.inf
    file: File | None = None  # None when the dataset lacks the file
    frames_in_file: int = 1
    overlaps: int | None = None  # an episode of another length that claims the same start
    next_start: float = math.inf  # of another episode in the video
    sharing: Sharing | None = None  # None for a video of one episode


class Episode(Struct, frozen=True):
    """An episode as the metadata describes it. Where its rows are is learnt from the data files."""

    index: int
    length: int
    clips: dict[str, Clip]
    split: str | None = "train"
    annotations: dict[str, Any] = {}  # what each reader of annotations found for it, by the reader's name
    values: dict[str, Any] = {}  # those of its row in the episode table that --where compares
    tasks: tuple[str, ...] = ()  # as the episode table lists them
