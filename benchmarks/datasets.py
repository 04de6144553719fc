"""Synthetic datasets with camera-like texture, in the shapes that the benchmarks need."""

import io
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct, structs
from numpy.typing import NDArray
from PIL import Image

from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import Rig, Take, record

CAMERAS = (scene.FRONT, scene.WRIST, "observation.images.left", "observation.images.right")
_ENCODERS = {"libsvtav1": ("12", 30), "libx264": ("veryfast", 23)}  # preset and CRF; the first are LeRobot's


class Shape(Struct, frozen=True):
    episodes: int = 16
    frames: int = 550
    cameras: int = 2
    size: tuple[int, int] = (640, 480)
    codec: str = "libsvtav1"  # or "png" for pictures inside the parquet
    keyframe_gap: int = 2


def generate(root: Path, shape: Shape) -> Path:
    """Write the dataset, unless it is there already."""
    if root.exists():
        return root
    os.environ["SVT_LOG"] = "0"
    shutil.rmtree(partial := root.with_name(root.name + ".partial"), ignore_errors=True)
    cameras, texture = CAMERAS[: shape.cameras], _Texture(shape.size)
    takes = (_take(number, shape, texture) for number in range(shape.episodes))
    if shape.codec == "png":
        record(partial, Rig((), shape.size, scene.RIG.fps, "synthetic"), takes)
        _embed(partial, cameras, shape, texture)
    else:
        rig = Rig(
            cameras, shape.size, scene.RIG.fps, "synthetic", shape.codec, shape.keyframe_gap, *_ENCODERS[shape.codec]
        )
        record(partial, rig, takes)
    return partial.rename(root)


class _Texture:
    """A slow pan over detail whose strength falls with its frequency, as in photographs."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.width, self.height = size
        random, side = np.random.default_rng(0), 2048
        frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 4 / side

        def layer(falloff: float) -> NDArray[np.float64]:
            values = np.fft.irfft2(np.fft.rfft2(random.normal(size=(side, side))) / frequency**falloff)
            return values / values.std()

        light = 45 * layer(1.6)
        self.pixels = np.stack([128 + light + 12 * layer(2) for _ in range(3)], 2).clip(0, 255).astype(np.uint8)

    def view(self, camera: str, frame: int) -> NDArray[np.uint8]:
        phase = frame / 400 + CAMERAS.index(camera)
        x, y = (
            int((2048 - side) * (0.5 + 0.5 * np.sin(phase * speed)))
            for side, speed in ((self.width, 1), (self.height, 0.7))
        )
        return np.ascontiguousarray(self.pixels[y : y + self.height, x : x + self.width])


def _take(number: int, shape: Shape, texture: _Texture) -> Take:
    first = number * shape.frames
    return structs.replace(
        scene.stage(number, shape.frames), picture=lambda camera, frame: texture.view(camera, first + frame)
    )


def _embed(root: Path, cameras: tuple[str, ...], shape: Shape, texture: _Texture) -> None:
    def stored(camera: str, frame: int) -> dict[str, Any]:
        Image.fromarray(texture.view(camera, frame)).save(buffer := io.BytesIO(), "PNG", compress_level=1)
        return {"bytes": buffer.getvalue(), "path": f"frame-{frame:06d}.png"}

    table = pq.read_table(path := root / "data/chunk-000/file-000.parquet")
    info = json.loads((root / "meta/info.json").read_text())
    for camera in cameras:
        table = table.append_column(camera, pa.array([stored(camera, frame) for frame in range(len(table))]))
        info["features"][camera] = {
            "dtype": "image",
            "shape": [*shape.size[::-1], 3],
            "names": ["height", "width", "channels"],
        }
    pq.write_table(table, path, row_group_size=shape.frames)
    (root / "meta/info.json").write_text(json.dumps(info))


def repeated(source: Path, root: Path, times: int) -> Path:
    """A dataset without cameras, several times over."""
    if root.exists():
        return root
    shutil.copytree(source / "meta", root / "meta", ignore=shutil.ignore_patterns("episodes"))
    episodes = pq.read_table(source / "meta/episodes", columns=["episode_index", "length"])
    frames = sum(episodes["length"].to_pylist())

    def shifted(table: pa.Table, **offsets: int) -> pa.Table:
        for name, offset in offsets.items():
            table = table.set_column(table.schema.get_field_index(name), name, [table[name].to_numpy() + offset])
        return table

    for copy in range(times):
        for number, path in enumerate(sorted(source.glob("data/*/*.parquet"))):
            (target := root / f"data/chunk-{copy:03d}/file-{number:03d}.parquet").parent.mkdir(
                parents=True, exist_ok=True
            )
            with pq.ParquetWriter(target, (parquet := pq.ParquetFile(path)).schema_arrow) as writer:
                for group in map(parquet.read_row_group, range(parquet.num_row_groups)):
                    writer.write_table(shifted(group, episode_index=copy * len(episodes), index=copy * frames))
        (target := root / f"meta/episodes/chunk-{copy:03d}/file-000.parquet").parent.mkdir(parents=True)
        pq.write_table(shifted(episodes, episode_index=copy * len(episodes)), target)
    return root


def as_v21(source: Path, root: Path, shape: Shape) -> Path:
    """The same frames with a file for each episode. Episodes must start on keyframes."""
    if root.exists():
        return root
    for folder in ("meta", "data", "videos"):
        (root / folder).mkdir(parents=True)
    info = json.loads((source / "meta/info.json").read_text()) | {"codebase_version": "v2.1"}
    info |= {"data_path": "data/{episode_index}.parquet", "video_path": "videos/{video_key}-{episode_index}.mp4"}
    (root / "meta/info.json").write_text(json.dumps(info))
    for name, table in (("episodes", "episodes/chunk-000/file-000"), ("tasks", "tasks")):
        records = pq.read_table(source / f"meta/{table}.parquet").to_pylist()
        lines = [json.dumps({key: value for key, value in it.items() if "/" not in key}) for it in records]
        (root / f"meta/{name}.jsonl").write_text("\n".join(lines))
    rows = pq.ParquetFile(source / "data/chunk-000/file-000.parquet")
    for episode in range(shape.episodes):
        pq.write_table(rows.read_row_group(episode), root / f"data/{episode}.parquet")
    cuts = ",".join(str(shape.frames * it) for it in range(1, shape.episodes))
    for camera in CAMERAS[: shape.cameras]:
        split = ["-c", "copy", "-f", "segment", "-segment_frames", cuts, "-reset_timestamps", "1"]
        video = source / f"videos/{camera}/chunk-000/file-000.mp4"
        subprocess.run(["ffmpeg", "-v", "error", "-i", video, *split, root / f"videos/{camera}-%d.mp4"], check=True)
    return root
