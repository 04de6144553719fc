"""Synthetic datasets with camera-like texture, in the shapes that the benchmarks need."""

import io
import json
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct, structs
from numpy.typing import NDArray
from PIL import Image

from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import Rig, Take, record

CAMERAS = (scene.FRONT, scene.WRIST, "observation.images.left", "observation.images.right")
DATA_FILE = "data/chunk-000/file-000.parquet"  # a generated dataset has only this one


class _Encoder(NamedTuple):
    preset: str
    crf: int


_ENCODERS = {
    "libsvtav1": _Encoder(preset="12", crf=30),  # as LeRobot records
    "libx264": _Encoder(preset="veryfast", crf=23),
}


class Shape(Struct, frozen=True):
    """How large a generated dataset is, and how it stores its pictures."""

    episodes: int = 16
    frames: int = 550  # in each episode
    cameras: int = 2
    size: tuple[int, int] = (640, 480)
    codec: str = "libsvtav1"  # or "png" for pictures inside the parquet
    keyframe_gap: int = 2

    @property
    def camera_keys(self) -> tuple[str, ...]:
        """The names of the cameras' features."""
        return CAMERAS[: self.cameras]


USUAL = Shape(episodes=8, frames=400)


def cached(cache: Path, shape: Shape) -> Path:
    """The dataset of a shape, in a folder of the cache that is named after the shape."""
    traits = (shape.episodes, shape.frames, shape.cameras, *shape.size, shape.codec, shape.keyframe_gap)
    return generate(cache / "-".join(map(str, traits)), shape)


def generate(root: Path, shape: Shape) -> Path:
    """Write the dataset, unless it is there already."""
    if root.exists():
        return root
    os.environ["SVT_LOG"] = "0"  # the AV1 encoder would print its settings
    unfinished = root.with_name(root.name + ".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    texture = _Texture(shape.size)
    takes = (_take(number, shape, texture) for number in range(shape.episodes))
    record(unfinished, _rig(shape), takes)
    if shape.codec == "png":
        _embed_pictures(unfinished, shape, texture)
    return unfinished.rename(root)


def _rig(shape: Shape) -> Rig:
    without_video = Rig(cameras=(), size=shape.size, fps=scene.RIG.fps, robot_type="synthetic")
    if shape.codec == "png":
        return without_video
    encoder = _ENCODERS[shape.codec]
    return structs.replace(
        without_video,
        cameras=shape.camera_keys,
        codec=shape.codec,
        keyframe_gap=shape.keyframe_gap,
        preset=encoder.preset,
        crf=encoder.crf,
    )


class _Texture:
    """A slow pan over detail whose strength falls with its frequency, as in photographs."""

    _SIDE = 2048
    _FREQUENCY_FLOOR = 4 / _SIDE  # keeps the broadest detail from drowning the rest
    _MID_GREY = 128
    _LIGHT_STRENGTH = 45
    _LIGHT_FALLOFF = 1.6
    _TINT_STRENGTH = 12
    _TINT_FALLOFF = 2
    _FRAMES_PER_RADIAN = 400
    _VERTICAL_SPEED = 0.7  # against the horizontal

    def __init__(self, size: tuple[int, int]) -> None:
        self._width, self._height = size
        random = np.random.default_rng(0)
        light = self._MID_GREY + self._LIGHT_STRENGTH * self._noise(random, self._LIGHT_FALLOFF)
        channels = [light + self._TINT_STRENGTH * self._noise(random, self._TINT_FALLOFF) for _ in "RGB"]
        self._pixels = np.stack(channels, axis=2).clip(0, 255).astype(np.uint8)

    def view(self, camera: str, frame: int) -> NDArray[np.uint8]:
        phase = frame / self._FRAMES_PER_RADIAN + CAMERAS.index(camera)
        left = self._pan(self._width, phase)
        top = self._pan(self._height, phase * self._VERTICAL_SPEED)
        return np.ascontiguousarray(self._pixels[top : top + self._height, left : left + self._width])

    def _noise(self, random: np.random.Generator, falloff: float) -> NDArray[np.float64]:
        side = self._SIDE
        frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + self._FREQUENCY_FLOOR
        white_spectrum = np.fft.rfft2(random.normal(size=(side, side)))
        values = np.fft.irfft2(white_spectrum / frequency**falloff)
        return values / values.std()

    def _pan(self, view_length: int, phase: float) -> int:
        """Where a view starts on one axis, as it swings from edge to edge."""
        swing = 0.5 + 0.5 * np.sin(phase)
        return int((self._SIDE - view_length) * swing)


def _take(number: int, shape: Shape, texture: _Texture) -> Take:
    """An episode of the demo, with the texture in place of its drawings."""
    first_frame = number * shape.frames

    def picture(camera: str, frame: int) -> NDArray[np.uint8]:
        return texture.view(camera, first_frame + frame)

    return structs.replace(scene.stage(number, shape.frames), picture=picture)


def _embed_pictures(root: Path, shape: Shape, texture: _Texture) -> None:
    """Add a column of PNGs for each camera to a dataset that has no video."""
    table = pq.read_table(root / DATA_FILE)
    info = json.loads((root / "meta/info.json").read_text())
    width, height = shape.size
    for camera in shape.camera_keys:
        pictures = [_stored_png(texture.view(camera, frame), frame) for frame in range(len(table))]
        table = table.append_column(camera, pa.array(pictures))
        info["features"][camera] = {
            "dtype": "image",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
        }
    pq.write_table(table, root / DATA_FILE, row_group_size=shape.frames)
    (root / "meta/info.json").write_text(json.dumps(info))


def _stored_png(pixels: NDArray[np.uint8], frame: int) -> dict[str, Any]:
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG", compress_level=1)
    return {"bytes": png.getvalue(), "path": f"frame-{frame:06d}.png"}
