"""Changing a dataset in the ways that tools and people do."""

import functools
import io
import json
import shutil
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.support import FRONT, draw_barcode

DATA = "data/chunk-000/file-000.parquet"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
TASKS = "meta/tasks.parquet"
FRONT_VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"
LANGUAGE = ("language_persistent", "language_events")


def flip(path, offset, bit=0):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def cut(path, size):
    """Keep the first `size` bytes of a file, or drop its last ones if `size` is negative."""
    path.write_bytes(path.read_bytes()[:size])


def damage_a_picture(shard):
    """The first one in a shard."""
    data = shard.read_bytes()
    shard.write_bytes(flip_bit(data, data.index(b"\xff\xda") + 40))


def flip_bit(data, position):
    flipped = bytearray(data)
    flipped[position] ^= 1
    return bytes(flipped)


def edit_info(root, change=None, **entries):
    path = root / "meta/info.json"
    info = json.loads(path.read_text()) | entries
    if change:
        change(info)
    path.write_text(json.dumps(info))


def edit_feature(root, name, **entries):
    """Change a feature's declaration, or add one."""
    edit_info(root, lambda info: info["features"].setdefault(name, {}).update(entries))


def edit_table(path, change, **options):
    pq.write_table(change(pq.read_table(path)), path, **options)


def edit_data(root, change, **options):
    for path in sorted(root.glob("data/*/*.parquet")):
        edit_table(path, change, **options)


def with_column(table, name, values, type=None):
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, type)
    if name in table.schema.names:
        table = table.drop_columns(name)
    return table.append_column(name, values)


def edit_column(path, name, change, type=None):
    """Replace each value of a column by `change(value, row)`. The type is inferred unless given."""
    table = pq.read_table(path)
    values = [change(row.get(name), row) for row in table.to_pylist()]
    pq.write_table(with_column(table, name, values, type), path)


def edit_language_rows(root, column, change):
    """Replace each row of a language column by `change(row)`."""
    edit_column(root / DATA, column, lambda rows, _: [change(row) for row in rows])


def keep_rows(root, wanted):
    """Drop the rows of both language columns that `wanted` refuses."""
    for column in LANGUAGE:
        edit_column(root / DATA, column, lambda rows, _: [row for row in rows if wanted(row)])


def picture_bytes(picture, format="PNG", **options):
    if not isinstance(picture, Image.Image):
        picture = Image.fromarray(picture)
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def barcode_frame(index):
    return av.VideoFrame.from_ndarray(draw_barcode(index), "rgb24")


def yuv_frame(rgb, pix_fmt, matrix, full):
    """Convert by the standards' own formulas, so that the expected colours owe nothing to FFmpeg."""
    red, blue = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[matrix]
    rgb = rgb / 255
    luma = rgb @ [red, 1 - red - blue, blue]
    blue_difference = (rgb[..., 2] - luma) / (2 - 2 * blue)
    red_difference = (rgb[..., 0] - luma) / (2 - 2 * red)
    chroma_range = 255 if full else 224
    planes = [
        luma * 255 if full else 16 + luma * 219,
        128 + blue_difference * chroma_range,
        128 + red_difference * chroma_range,
    ]
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], pix_fmt)
    dtype = np.uint16 if "10" in pix_fmt else np.uint8
    scale = 4 if "10" in pix_fmt else 1
    for plane, values in zip(frame.planes, planes):
        step = 1 if plane.width == frame.width else 2
        target = np.frombuffer(plane, dtype).reshape(plane.height, -1)
        target[:, : plane.width] = np.rint(values[::step, ::step] * scale)
    return frame


def write_video(path, frames, *, codec="libx264", fps=10, pix_fmt="yuv420p", first=0, tags=None, **options):
    """`frames` are indices to show as barcodes, or frames that are ready to encode."""
    frames = [barcode_frame(frame) if isinstance(frame, int) else frame for frame in frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, Fraction(fps), {key: str(value) for key, value in options.items()})
        stream.width = frames[0].width
        stream.height = frames[0].height
        stream.pix_fmt = pix_fmt
        for key, value in (tags or {}).items():
            setattr(stream.codec_context, key, value)
        for number, frame in enumerate(frames):
            frame.pts = first + number
            frame.time_base = 1 / Fraction(fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def video_bytes(frames, **options):
    with tempfile.TemporaryDirectory() as folder:  # faststart needs a real file
        path = Path(folder, "video.mp4")
        write_video(path, frames, **options)
        return path.read_bytes()


@functools.cache
def barcode_video(indices, **options):
    """A video of a range of barcodes, encoded once however many tests ask for it."""
    return video_bytes(indices, **options)


@functools.cache
def tagged_video(indices, pix_fmt, matrix, full, size=(128, 96), **options):
    """The same, in a colour matrix and range that the video's tags state."""
    frames = [yuv_frame(draw_barcode(index, size), pix_fmt, matrix, full) for index in indices]
    tags = {"colorspace": 1 if matrix == "bt709" else 6, "color_range": 2 if full else 1}
    return video_bytes(frames, pix_fmt=pix_fmt, tags=tags, **options)


def replace_video(root, indices, **options):
    """Give the front camera a video of other barcodes."""
    (root / FRONT_VIDEO).write_bytes(barcode_video(indices, **options))


def cut_short(root):
    """Drop the end of the front video of `declared_types`. Its header still lists every frame."""
    replace_video(root, range(179), g=2)
    cut(root / FRONT_VIDEO, -2000)


def overwrite_the_middle(root):
    """Damage a frame of episode 1 in the front video of `declared_types`, where only decoding shows it."""
    replace_video(root, range(179), g=2)
    path = root / FRONT_VIDEO
    with av.open(path) as video:
        packet = list(video.demux(video=0))[70]
        start = packet.pos + packet.size // 2
        stop = packet.pos + packet.size + 40
    data = bytearray(path.read_bytes())
    data[start:stop] = b"\xff" * (stop - start)
    path.write_bytes(data)


def shift(root, seconds, episodes=range(4)):
    """Move the place where the metadata says that episodes lie in the front video."""

    def shifted(time, row):
        return time + seconds if row["episode_index"] in episodes else time

    for edge in ("from", "to"):
        edit_column(root / EPISODES, f"videos/{FRONT}/{edge}_timestamp", shifted)


def rename_camera(root, old, new):
    def renamed(table):
        return table.rename_columns([name.replace(old, new) for name in table.schema.names])

    edit_info(root, lambda info: info["features"].update({new: info["features"].pop(old)}))
    edit_table(root / EPISODES, renamed)
    (root / "videos" / old).rename(root / "videos" / new)


def to_v2(root, version):
    """Rewrite a v3.0 dataset with a file for each episode. Its videos are drawn again, as barcodes."""
    info = json.loads((root / "meta/info.json").read_text())
    table = pa.concat_tables(pq.read_table(path) for path in sorted(root.glob("data/*/*.parquet")))
    episodes = pq.read_table(root / EPISODES).to_pylist()
    tasks = pq.read_table(root / TASKS).to_pylist()
    cameras = [name for name, feature in info["features"].items() if feature["dtype"] == "video"]
    for folder in ("data", "videos", "meta"):
        shutil.rmtree(root / folder)

    (root / "meta").mkdir()
    info |= {
        "codebase_version": version,
        "chunks_size": 2,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    listed = [{key: episode[key] for key in ("episode_index", "tasks", "length")} for episode in episodes]
    for name, lines in (("episodes", listed), ("tasks", tasks)):
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    for episode in episodes:
        fields = {"episode_index": episode["episode_index"], "episode_chunk": episode["episode_index"] // 2}
        path = root / info["data_path"].format(**fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.slice(episode["dataset_from_index"], episode["length"]), path)
        indices = range(episode["dataset_from_index"], episode["dataset_to_index"])
        for camera in cameras:
            video = root / info["video_path"].format(video_key=camera, **fields)
            video.parent.mkdir(parents=True, exist_ok=True)
            video.write_bytes(barcode_video(indices, fps=info["fps"]))


def list_only_the_first_episode(root):
    """So that a video need hold no more than that one's frames. Build it with `--episodes 0`."""
    edit_table(root / EPISODES, lambda table: table.slice(0, 1))
