"""A sample's state and action, and how they run over the frames around it."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Feature
from robobake.schemas.packing import Array
from robobake.schemas.part import columns_dtype
from robobake.schemas.sample import Member
from robobake.schemas.settings import Settings, Window
from robobake.transforms.output.existing import ExistingBuild

_USUAL_FEATURES = {"state": "observation.state", "action": "action"}  # by the word that other such features have
_MOST_SIGNALS = 4
_FRAMES_AROUND = 300  # on each side of the sample and its window


class EpisodeColumns(Struct, frozen=True):
    """Every frame of an episode."""

    frame_index: Array
    arrays: Mapping[str, Array]  # by feature


class Signal(Struct, frozen=True):
    """One feature over some frames of an episode."""

    feature: str
    names: list[str]  # of its dimensions
    frames: Array  # in order
    values: Array  # a row for each frame, and a column for each dimension
    window: tuple[int, int] | None  # the first and last frame of the sample's window, without its padding


def read_episode_columns(build: ExistingBuild, episode: int) -> EpisodeColumns | None:
    """None for a build of format version 1, or a copy that has only the shards."""
    manifest = build.manifest
    part = next((part for part in manifest.parts if episode in part.episodes), None)
    if part is None or part.files is None:
        return None
    record = build.record_of(part)
    file = part.files.columns
    stored = build.store.stat(file.path)
    if record is None or stored is None or stored.size != file.size:
        return None

    dtype = columns_dtype(manifest.members, manifest.features)
    position = [listed.index for listed in record.episodes].index(episode)
    frames_to_the_end = sum(listed.frames for listed in record.episodes[position:])
    start = file.size - frames_to_the_end * dtype.itemsize
    end = start + record.episodes[position].frames * dtype.itemsize
    records = np.frombuffer(build.store.read(file.path, start, end), dtype)
    arrays = {member.feature: records[member.suffix] for member in manifest.members if member.kind == "array"}
    return EpisodeColumns(records["frame_index"], arrays)


def signals_of(
    bodies: Mapping[Member, bytes],
    frame: int,
    features: Mapping[str, Feature],
    settings: Settings,
    columns: EpisodeColumns | None,
) -> Iterator[Signal]:
    """For the sample with these members. Without its episode's `columns`, they have only what it holds itself."""
    windows = settings.windows
    widths = settings.reshaping.widths if settings.reshaping else {}
    arrays = {member.feature: body for member, body in bodies.items() if member.kind == "array"}
    paddings = {member.feature: body for member, body in bodies.items() if member.kind == "padding"}
    for name in _worth_showing([name for name in arrays if features[name].row_bytes], windows):
        if name in windows:
            is_recorded = ~_load(paddings[name])
            frames = frame + np.array(windows[name].offsets)[is_recorded]
            values = _load(arrays[name])[is_recorded]
        else:
            frames = np.array([frame])
            values = _load(arrays[name])[None]
        window = (int(frames.min()), int(frames.max())) if name in windows and len(frames) else None

        if columns:
            reach = [frame, *(window or ())]
            is_near = columns.frame_index >= min(reach) - _FRAMES_AROUND
            is_near &= columns.frame_index <= max(reach) + _FRAMES_AROUND
            frames = columns.frame_index[is_near]
            values = columns.arrays[name][is_near]
        if len(frames):
            order = np.argsort(frames)  # a window may run backwards
            table = values[order].reshape(len(frames), -1).astype(np.float64)
            names = _dimension_names(features[name], table.shape[1])
            width = widths.get(name, len(names))  # the rest is a mixture's padding
            yield Signal(name, names[:width], frames[order], table[:, :width], window)


def _worth_showing(names: list[str], windows: Mapping[str, Window]) -> list[str]:
    """State and action under their usual names or the first like them, and whatever has a window."""
    chosen = []
    for word, usual in _USUAL_FEATURES.items():
        alike = [name for name in names if word in name.lower()]
        chosen += [usual] if usual in names else alike[:1]
    chosen += [name for name in names if name in windows]
    return list(dict.fromkeys(chosen))[:_MOST_SIGNALS]


def _dimension_names(feature: Feature, dimensions: int) -> list[str]:
    """Datasets give a list, a list under a key such as `motors`, or nothing that fits."""
    candidates = feature.names.values() if isinstance(feature.names, dict) else [feature.names]
    for names in candidates:
        if isinstance(names, list) and len(names) == dimensions:
            return [str(name) for name in names]
    return [str(number) for number in range(dimensions)]


def _load(body: bytes) -> Array:
    array: Array = np.load(io.BytesIO(body))
    return array
