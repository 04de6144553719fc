"""An episode's pictures, whether they are in videos or inside the parquet.

A picture's *key* is a hash of the compressed data that it is decoded from. It is the same in a copy of the file, in a
longer file, and under another episode number.
"""

import contextlib
import functools
import io
from collections.abc import Iterator, Sequence
from typing import Protocol

import av
import msgspec
from msgspec import Struct
from PIL import Image

from robobake.schemas.dataset import Clip, Feature, File
from robobake.schemas.errors import EpisodeError, RobobakeError
from robobake.schemas.hashing import hash63
from robobake.schemas.packing import Array, pack
from robobake.schemas.settings import Pictures
from robobake.transforms.source.cameras.embedded import USUAL_FOLDER, read_picture_file, stored_value
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.locate import RowGroupRef
from robobake.transforms.source.video.decoding import Video, open_video

SEVERAL_SIZES = "picture size"  # a kind of problem


class PictureSources(Struct, frozen=True):
    """Where each row of an episode has its pictures."""

    clips: dict[str, Clip]
    video_times: dict[str, Array]
    row_groups: list[RowGroupRef]  # these three are empty unless a camera is stored in the parquet
    row_group: Array
    row_in_group: Array
    resizing: Pictures
    named_files: int = 0  # a hash of the pictures that may be files of their own

    @property
    def files(self) -> set[File]:
        """Those that hold pictures."""
        videos = {clip.file for clip in self.clips.values() if clip.file}
        return videos | {row_group.file for row_group in self.row_groups}

    def stamp(self, dataset: Dataset) -> int:
        """A hash of the files' sizes and times, and of the places in them. While it holds, so do the keys."""
        videos = [clip.file for clip in self.clips.values()]
        row_groups = [(row_group.file, row_group.number) for row_group in self.row_groups]
        cameras = [(dataset.stored_camera(name), depth_details(camera)) for name, camera in dataset.cameras.items()]
        empty_slots = dataset.reshaping and dataset.reshaping.empty_slots
        places = [cameras, empty_slots, videos, self.video_times, row_groups, self.row_group, self.row_in_group]
        return hash63(pack(places), self.named_files)


class Camera(Protocol):
    """A cursor over one camera's pictures, which is fastest when rows ascend."""

    row: int
    is_turned: bool  # by a video's rotation tag

    def expect(self, rows: Sequence[int]) -> None:
        """Say which rows will be asked for, so that a store can be read in large pieces."""

    def find(self, row: int) -> int:
        """Go to a row's picture, and return its key. Nothing is decoded."""

    def load(self) -> av.VideoFrame | bytes:
        """The picture that `find` went to: a decoded frame, or the stored file."""


def depth_details(camera: Feature) -> object:
    """What the metadata says about how a camera's values become millimetres."""
    return (camera.info, camera.video_info) if camera.is_depth else None


@contextlib.contextmanager
def open_camera(
    dataset: Dataset, sources: PictureSources, name: str, episode: int, frame_index: Array, open_files: OpenFiles
) -> Iterator[Camera]:
    """An episode's error that is raised meanwhile gains the episode, the frame and the camera."""
    feature = dataset.features[name]
    seed = hash63(msgspec.json.encode(depth_details(feature)))
    stored_name = dataset.stored_camera(name)
    if stored_name is None:
        yield _BlackCamera(feature)
        return
    name = stored_name
    dataset = dataset.stored
    camera: Camera | None = None
    try:
        if name in sources.clips:
            with open_video(dataset.store, sources.clips[name], feature, dataset.info.fps, open_files) as video:
                camera = _VideoCamera(video, sources.video_times[name], sources.resizing, seed)
                yield camera
        else:
            camera = _StoredCamera(dataset, sources, name, seed, open_files)
            yield camera
    except EpisodeError as error:
        frame = frame_index[camera.row if camera else 0]
        raise error.at(f"Episode {episode}, frame {frame}, {name}") from None


class _VideoCamera:
    def __init__(self, video: Video, times: Array, resizing: Pictures, seed: int) -> None:
        self.row = 0
        self.is_turned = bool(video.turns)
        self._video = video
        self._times = times
        self._resizing = resizing
        self._seed = seed
        self._time: float | None = None
        self._key = 0
        self._frame: av.VideoFrame | None = None

    def expect(self, rows: Sequence[int]) -> None:
        self._video.expect(self._times[rows])

    def find(self, row: int) -> int:
        self.row = row
        time = float(self._times[row])
        if time != self._time:  # a slower camera's picture serves several rows, and going back would cost a seek
            self._key = self._video.find(time) ^ self._seed
            self._time = time
            self._frame = None
        return self._key

    def load(self) -> av.VideoFrame:
        if self._frame is None:
            self._frame = self._video.decode()
            if (self._frame.width, self._frame.height) != self._video.size:
                self._check_size(self._frame)
        return self._frame

    def _check_size(self, frame: av.VideoFrame) -> None:
        """The header gives only the first frame's. The episode is not at fault, since other settings build it."""
        width, height = self._resizing.fit(*self._video.size)
        if self._resizing.fit(frame.width, frame.height) != (width, height):
            raise RobobakeError(
                f"{self._video.path} changes to another size, {frame.width}x{frame.height}, by "
                f"{self._times[self.row]:.3f} s. A camera's pictures must have one size: give --size {width}x{height}.",
                SEVERAL_SIZES,
            )


class _BlackCamera:
    """Stands in a mixture's empty slot."""

    def __init__(self, slot: Feature) -> None:
        self.row = 0
        self.is_turned = False
        self._data = _black_png(slot.size, slot.is_depth)
        self._key = hash63(self._data)

    def expect(self, rows: Sequence[int]) -> None:
        pass

    def find(self, row: int) -> int:
        self.row = row
        return self._key

    def load(self) -> bytes:
        return self._data


@functools.lru_cache(maxsize=8)
def _black_png(size: tuple[int, int], is_depth: bool) -> bytes:
    buffer = io.BytesIO()
    Image.new("I;16" if is_depth else "RGB", size).save(buffer, "PNG")
    return buffer.getvalue()


class _StoredCamera:
    def __init__(self, dataset: Dataset, sources: PictureSources, name: str, seed: int, open_files: OpenFiles) -> None:
        self.row = 0
        self.is_turned = False
        self._store = dataset.store
        self._may_read_files = dataset.features[name].names_files
        self._sources = sources
        self._name = name
        self._seed = seed
        self._open_files = open_files
        self._data = b""

    def expect(self, rows: Sequence[int]) -> None:
        pass  # parquet is read in large pieces anyway

    def find(self, row: int) -> int:
        self.row = row
        group = self._sources.row_groups[self._sources.row_group[row]]
        row_in_group = int(self._sources.row_in_group[row])
        value = stored_value(self._store, group.file, group.number, row_in_group, self._name, self._open_files)
        self._data = self._read_file(value) if isinstance(value, str) else value
        return hash63(self._data, self._seed)

    def load(self) -> bytes:
        return self._data

    def _read_file(self, path: str) -> bytes:
        data = read_picture_file(self._store, path)
        if not self._may_read_files:
            raise EpisodeError(
                f"its picture is the file {path}, but the first data file names none, so a change to it would go "
                f"unnoticed. Move such pictures under {USUAL_FOLDER}/, or embed them in the parquet.",
                "picture path",
            )
        return data
