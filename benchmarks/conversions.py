"""Datasets made from another: many times as long, or in an older layout."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import Shape

Entry = dict[str, Any]  # a row of the episode table


def repeated(source: Path, root: Path, times: int) -> Path:
    """A v3.0 dataset several times over."""
    episodes = range(_read_info(source)["total_episodes"])
    return root if root.exists() else joined(source, root, [episodes] * times)


def joined(source: Path, root: Path, chunks: Sequence[Sequence[int]]) -> Path:
    """A v3.0 dataset whose chunks each hold these episodes of `source`, and link to its videos.

    Given further chunks later, it grows as a recording does: the earlier data files and videos stay as they are.
    """
    if not root.exists():
        shutil.copytree(source / "meta", root / "meta", ignore=shutil.ignore_patterns("episodes"))
    table = pq.read_table(source / "meta/episodes")
    entries = table.select([name for name in table.column_names if not name.startswith("stats/")]).to_pylist()
    rows = pq.read_table(source / "data")
    listed: list[Entry] = []
    for chunk, numbers in enumerate(chunks):
        originals = [entries[number] for number in numbers]
        for original in originals:
            listed.append(_next_entry(original, chunk, listed))
        data_file = root / f"data/chunk-{chunk:03d}/file-000.parquet"
        if not data_file.exists():
            _write_rows(rows, originals, listed[-len(originals) :], data_file)
            _link_videos(source, root, chunk)

    episodes_file = root / "meta/episodes/chunk-000/file-000.parquet"
    episodes_file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(listed), episodes_file)
    totals = {"total_episodes": len(listed), "total_frames": listed[-1]["dataset_to_index"]}
    info = _read_info(source) | totals | {"splits": {"train": f"0:{len(listed)}"}}
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def _read_info(dataset: Path) -> dict[str, Any]:
    return json.loads((dataset / "meta/info.json").read_text())


def _next_entry(original: Entry, chunk: int, listed: list[Entry]) -> Entry:
    """An episode's row of the episode table, as the one that follows `listed`."""
    first_frame = listed[-1]["dataset_to_index"] if listed else 0
    video_chunks = {name: chunk for name in original if name.startswith("videos/") and name.endswith("/chunk_index")}
    place = {
        "episode_index": len(listed),
        "dataset_from_index": first_frame,
        "dataset_to_index": first_frame + original["length"],
        "data/chunk_index": chunk,
        "data/file_index": 0,
    }
    return original | video_chunks | place


def _write_rows(rows: pa.Table, originals: list[Entry], copies: list[Entry], target: Path) -> None:
    """A row group for each episode, as LeRobot writes them."""
    target.parent.mkdir(parents=True)
    with pq.ParquetWriter(target, rows.schema) as writer:
        for original, copy in zip(originals, copies):
            episode = rows.slice(original["dataset_from_index"], original["length"])
            episode = _with_column(episode, "index", range(copy["dataset_from_index"], copy["dataset_to_index"]))
            writer.write_table(_with_column(episode, "episode_index", [copy["episode_index"]] * len(episode)))


def _with_column(table: pa.Table, name: str, values: Sequence[int]) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), table.field(name), pa.array(values))


def _link_videos(source: Path, root: Path, chunk: int) -> None:
    for video in source.glob("videos/*/chunk-000/*.mp4"):
        link = root / "videos" / video.parent.parent.name / f"chunk-{chunk:03d}" / video.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(video.resolve())


def as_v21(source: Path, root: Path, shape: Shape) -> Path:
    """A generated dataset that was `repeated`, with a file for each episode. Episodes must start on keyframes."""
    for folder in ("meta", "data", "videos"):
        (root / folder).mkdir(parents=True)
    _write_v21_info(source, root)
    _write_json_lines(source / "meta/episodes/chunk-000/file-000.parquet", root / "meta/episodes.jsonl")
    _write_json_lines(source / "meta/tasks.parquet", root / "meta/tasks.jsonl")
    for camera in shape.camera_keys:
        _cut_video(source / f"videos/{camera}/chunk-000/file-000.mp4", root / f"videos/{camera}-%d.mp4", shape)
    for episode in range(_read_info(source)["total_episodes"]):
        chunk, original = divmod(episode, shape.episodes)
        data = pq.ParquetFile(source / f"data/chunk-{chunk:03d}/file-000.parquet")
        pq.write_table(data.read_row_group(original), root / f"data/{episode}.parquet")
        for camera in shape.camera_keys if chunk else ():
            (root / f"videos/{camera}-{episode}.mp4").symlink_to(f"{camera}-{original}.mp4")
    return root


def _write_v21_info(source: Path, root: Path) -> None:
    info = _read_info(source)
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
