"""Changing a dataset in the ways that tools and people do."""

import io
import json
import shutil
from fractions import Fraction

import av
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.support import FRONT, draw_barcode

DATA = "data/chunk-000/file-000.parquet"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
FRONT_VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"
LANGUAGE = ("language_persistent", "language_events")


def edit_info(root, change=None, **entries):
    path = root / "meta/info.json"
    info = json.loads(path.read_text()) | entries
    if change:
        change(info)
    path.write_text(json.dumps(info))


def edit_table(path, change, **options):
    pq.write_table(change(pq.read_table(path)), path, **options)


def edit_data(root, change, **options):
    for path in sorted(root.glob("data/*/*.parquet")):
        edit_table(path, change, **options)


def with_column(table, name, values, type=None):
    values = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, type)
    return (table.drop_columns(name) if name in table.schema.names else table).append_column(name, values)


def edit_column(path, name, change, type=None):
    """Replace each value of a column by `change(value, row)`. The type is inferred unless given."""
    edit_table(path, lambda it: with_column(it, name, [change(row.get(name), row) for row in it.to_pylist()], type))


def picture_bytes(picture, format="PNG", **options):
    buffer = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(buffer, format, **options)
    return buffer.getvalue()


def write_video(path, frames, *, codec="libx264", fps=10, pix_fmt="yuv420p", first=0, tags=None, **options):
    """`frames` are indices to show as barcodes, or frames that are ready to encode."""
    frames = [av.VideoFrame.from_ndarray(draw_barcode(it), "rgb24") if isinstance(it, int) else it for it in frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, Fraction(fps), {key: str(value) for key, value in options.items()})
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, pix_fmt
        for key, value in (tags or {}).items():
            setattr(stream.codec_context, key, value)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = first + number, 1 / Fraction(fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def rename_camera(root, old, new):
    edit_info(root, lambda info: info["features"].update({new: info["features"].pop(old)}))
    edit_table(root / EPISODES, lambda it: it.rename_columns([name.replace(old, new) for name in it.schema.names]))
    (root / "videos" / old).rename(root / "videos" / new)


def to_v2(root, version):
    """Rewrite a v3.0 dataset with a file for each episode. Its videos are drawn again, as barcodes."""
    info = json.loads((root / "meta/info.json").read_text())
    table = pa.concat_tables(pq.read_table(path) for path in sorted(root.glob("data/*/*.parquet")))
    episodes, tasks = (pq.read_table(root / name).to_pylist() for name in (EPISODES, "meta/tasks.parquet"))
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
        for camera in (name for name, feature in info["features"].items() if feature["dtype"] == "video"):
            indices = range(episode["dataset_from_index"], episode["dataset_to_index"])
            write_video(root / info["video_path"].format(video_key=camera, **fields), indices, fps=info["fps"])
