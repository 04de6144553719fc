"""Writing and checking `meta/`, through which `lerobot-train` opens a build or a mixture."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct, structs

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import checksum_of
from robobake.schemas.language import PERSISTENT
from robobake.schemas.lerobot import (
    EPISODES,
    INFO,
    SEAL,
    SEALED,
    STATISTICS,
    STORAGE_FORMAT,
    TASKS,
    Seal,
    parse_seal,
    tasks_table,
)
from robobake.schemas.manifest import Manifest
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Store
from robobake.transforms.output.lerobot_episodes import episodes_of_build, episodes_of_mixture

_BOOKKEEPING = {
    "timestamp": Feature("float32"),
    "frame_index": Feature("int64"),
    "episode_index": Feature("int64"),
    "index": Feature("int64"),
    "task_index": Feature("int64"),
    # No item has this column. Declaring it makes LeRobot use the collate function that keeps messages as they are.
    PERSISTENT: Feature("language"),
}


class _Description(Struct, frozen=True, kw_only=True):
    """What `meta/` says, of a build or of a mixture."""

    fingerprint: str
    fps: float
    robot_type: str | None
    features: Mapping[str, Feature]
    stats: Statistics
    tasks: Sequence[str]
    tools: Sequence[dict[str, Any]]
    episodes: pa.Table


class _StorageFormat(Struct):
    storage_format: object = None


def meta_of_build(manifest: Manifest) -> dict[str, bytes]:
    """The content of each file, by its path. There are none in format version 1, which lacks what they need."""
    if not manifest.episode_samples:
        return {}
    description = _Description(
        fingerprint=manifest.fingerprint,
        fps=manifest.source.fps,
        robot_type=manifest.source.robot_type,
        features=manifest.features,
        stats=manifest.stats,
        tasks=_tasks_of(manifest),
        tools=manifest.tools,
        episodes=episodes_of_build(manifest),
    )
    return _files(description)


def meta_of_mixture(manifest: MixtureManifest, builds: Mapping[str, Manifest]) -> dict[str, bytes]:
    """The same, given the datasets' own manifests. LeRobot takes one frame rate, which is that of the largest share."""
    robot_types = {build.source.robot_type for build in builds.values()}
    tools = {json.dumps(tool): tool for build in builds.values() for tool in build.tools}
    description = _Description(
        fingerprint=manifest.fingerprint,
        fps=max(manifest.datasets, key=lambda dataset: dataset.share).fps,
        robot_type=robot_types.pop() if len(robot_types) == 1 else None,
        features={name: _as_mixed(feature) for name, feature in manifest.features.items()},
        stats=manifest.stats,
        tasks=list(dict.fromkeys(task for build in builds.values() for task in _tasks_of(build))),
        tools=list(tools.values()),
        episodes=episodes_of_mixture(manifest, builds),
    )
    return _files(description)


def broken_meta(store: Store, fingerprint: str) -> list[str]:
    """The paths of the files that are missing or damaged. Another PyArrow writes other bytes, so the seal decides."""
    seal = parse_seal(store.read_if_present(SEAL), fingerprint)
    if seal is None:
        return [SEAL]
    return [path for path in SEALED if not seal.covers(path, store.read_if_present(path))]


def refuse_users_meta(store: Store) -> None:
    """Raise if a folder in which robobake has written no `meta/` holds a file by one of its names."""
    for path in SEALED:
        if store.stat(path):
            raise RobobakeError(
                f"{store.show(path)} is not part of the build, and a new file needs its name. Move it away."
            )


def holds_a_dataset(store: Store) -> bool:
    """Whether the folder has a `meta/info.json` that is not a build's or a mixture's."""
    data = store.read_if_present(INFO)
    if data is None:
        return False
    try:
        return msgspec.json.decode(data, type=_StorageFormat).storage_format != STORAGE_FORMAT
    except (msgspec.DecodeError, UnicodeDecodeError):
        return True  # opening it says what is wrong, or reads what this parser refuses


def _tasks_of(manifest: Manifest) -> list[str]:
    return [task for _, task in sorted(manifest.tasks.items())]


def _as_mixed(feature: Feature) -> Feature:
    """A mixture's cameras are all served as LeRobot serves video."""
    return structs.replace(feature, dtype="video") if feature.is_camera else feature


def _files(description: _Description) -> dict[str, bytes]:
    files = {
        INFO: _json(_info(description)),
        STATISTICS: _json(description.stats),
        TASKS: _parquet(tasks_table(description.tasks)),
        EPISODES: _parquet(description.episodes),
    }
    seal = Seal(description.fingerprint, {path: checksum_of(data) for path, data in files.items()})
    return files | {SEAL: _json(seal)}


def _info(description: _Description) -> dict[str, Any]:
    features = {**description.features, **_BOOKKEEPING}
    fps = float(description.fps)
    return {
        "codebase_version": "v3.0",
        "storage_format": STORAGE_FORMAT,
        "robot_type": description.robot_type,
        "fps": int(fps) if fps.is_integer() else fps,
        "total_episodes": len(description.episodes),
        "total_frames": description.episodes["dataset_to_index"][-1].as_py(),
        "total_tasks": len(description.tasks),
        "features": {name: _feature_entry(feature) for name, feature in features.items()},
        "tools": description.tools,
    }


def _feature_entry(feature: Feature) -> dict[str, Any]:
    entry = {"dtype": feature.dtype, "shape": feature.shape, "names": feature.names}
    return entry | {"info": feature.info} if feature.info else entry


def _json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def _parquet(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer)
    return bytes(buffer.getvalue())
