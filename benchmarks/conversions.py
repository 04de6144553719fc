"""Datasets made from another: many times as long, or in an older layout."""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import DATA_FILE, Shape


def repeated(source: Path, root: Path, times: int) -> Path:
    """A v3.0 dataset several times over. The copies of an episode share its place in the videos."""
    if root.exists():
        return root
    shutil.copytree(source / "meta", root / "meta", ignore=shutil.ignore_patterns("episodes"))
    if (source / "videos").exists():
        (root / "videos").symlink_to((source / "videos").resolve())
    episodes = pq.read_table(source / "meta/episodes")
    episodes = episodes.select([name for name in episodes.column_names if not name.startswith(("stats/", "meta/"))])
    frames = sum(episodes["length"].to_pylist())
    data_files = sorted(source.glob("data/*/*.parquet"))
    for copy in range(times):
        first_episode = copy * len(episodes)
        for number, data_file in enumerate(data_files):
            target = root / f"data/chunk-{copy:03d}/file-{number:03d}.parquet"
            _copy_shifted(data_file, target, episode_index=first_episode, index=copy * frames)
        episodes_file = root / f"meta/episodes/chunk-{copy:03d}/file-000.parquet"
        episodes_file.parent.mkdir(parents=True)
        pq.write_table(_shifted(episodes, episode_index=first_episode), episodes_file)
    return root


def _copy_shifted(source: Path, target: Path, **offsets: int) -> None:
    """Copy a parquet file with its row groups as they are, adding an offset to each named column."""
    target.parent.mkdir(parents=True, exist_ok=True)
    parquet = pq.ParquetFile(source)
    with pq.ParquetWriter(target, parquet.schema_arrow) as writer:
        for group in range(parquet.num_row_groups):
            writer.write_table(_shifted(parquet.read_row_group(group), **offsets))


def _shifted(table: pa.Table, **offsets: int) -> pa.Table:
    for name, offset in offsets.items():
        values = table[name].to_numpy() + offset
        table = table.set_column(table.schema.get_field_index(name), name, [values])
    return table


def as_v21(source: Path, root: Path, shape: Shape) -> Path:
    """The same frames with a file for each episode. Episodes must start on keyframes."""
    if root.exists():
        return root
    for folder in ("meta", "data", "videos"):
        (root / folder).mkdir(parents=True)
    _write_v21_info(source, root)
    _write_json_lines(source / "meta/episodes/chunk-000/file-000.parquet", root / "meta/episodes.jsonl")
    _write_json_lines(source / "meta/tasks.parquet", root / "meta/tasks.jsonl")
    data = pq.ParquetFile(source / DATA_FILE)
    for episode in range(shape.episodes):
        pq.write_table(data.read_row_group(episode), root / f"data/{episode}.parquet")
    for camera in shape.camera_keys:
        _cut_video(source / f"videos/{camera}/chunk-000/file-000.mp4", root / f"videos/{camera}-%d.mp4", shape)
    return root


def _write_v21_info(source: Path, root: Path) -> None:
    info = json.loads((source / "meta/info.json").read_text())
    info["codebase_version"] = "v2.1"
    info["data_path"] = "data/{episode_index}.parquet"
    info["video_path"] = "videos/{video_key}-{episode_index}.mp4"
    (root / "meta/info.json").write_text(json.dumps(info))


def _write_json_lines(table_file: Path, target: Path) -> None:
    """The columns with a slash in their names locate v3.0's shared files, and are left out."""
    lines = []
    for row in pq.read_table(table_file).to_pylist():
        kept = {name: value for name, value in row.items() if "/" not in name}
        lines.append(json.dumps(kept))
    target.write_text("\n".join(lines))


def _cut_video(video: Path, target_pattern: Path, shape: Shape) -> None:
    """A file for each episode, without encoding again."""
    cuts = ",".join(str(shape.frames * episode) for episode in range(1, shape.episodes))
    into_segments = ["-c", "copy", "-f", "segment", "-segment_frames", cuts, "-reset_timestamps", "1"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", video, *into_segments, target_pattern], check=True)
