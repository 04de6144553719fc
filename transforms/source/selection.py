"""Applying settings to a dataset: which cameras, columns and episodes, and in which split."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import structs

from robobake.schemas.dataset import Feature, Info, matching_keys
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.sample import key_prefix
from robobake.schemas.settings import MAX_CAMERA_WINDOW_STEPS, Pictures, Settings, Window

_SPLIT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_EPISODE_RANGE = re.compile(r"\s*(?P<start>[0-9]{0,18})\s*:\s*(?P<stop>[0-9]{0,18})\s*")
_BEYOND_ANY_EPISODE = 2**63
_TURN = 2**64
_GOLDEN_STEP = 0x9E3779B97F4A7C15  # a turn divided by the golden ratio


def resolve_settings(settings: Settings, info: Info, folder_name: str) -> Settings:
    """Replace defaults and short names with full keys, in the dataset's order."""
    cameras = choose_cameras(settings, info)
    features = _choose_keys("--features", settings.features, info.columns)
    arrays = [name for name in features if not info.features[name].is_text]
    windows = _resolve_windows(settings.windows, cameras, arrays)
    prefix = key_prefix(settings.name or folder_name)
    pictures = _resolve_pictures(settings.pictures, [info.features[name] for name in cameras])
    return structs.replace(
        settings, name=prefix, cameras=cameras, features=features, windows=windows, pictures=pictures
    )


def choose_cameras(settings: Settings, info: Info) -> tuple[str, ...]:
    """The full keys of those that `--cameras` names."""
    return _choose_keys("--cameras", settings.cameras, info.cameras)


def _resolve_pictures(pictures: Pictures, cameras: Sequence[Feature]) -> Pictures:
    """If some cameras are small and others are not, the defaults stay open, and each camera gets its own."""
    sizes = [camera.size for camera in cameras if not camera.is_depth]
    if pictures.image_format != "jpg" or not sizes:
        return pictures.with_usual_jpeg()
    resolved = {pictures.for_camera(*size) for size in sizes}
    return resolved.pop() if len(resolved) == 1 else pictures


def _choose_keys(option: str, wanted: Iterable[str] | None, keys: Sequence[str]) -> tuple[str, ...]:
    if wanted is None:
        return tuple(keys)
    chosen = {full_key(option, name, keys) for name in wanted}
    return tuple(key for key in keys if key in chosen)


def full_key(option: str, name: str, keys: Sequence[str]) -> str:
    """The one key that `name` can mean, or an error that speaks of `option`."""
    matches = matching_keys(name, keys)
    if len(matches) > 1:
        raise RobobakeError(f"{option}: {name!r} could be {' or '.join(matches)}. Give the full key.")
    if not matches:
        # Suggest names of the kind that was given, full or short.
        suggestions = keys if "." in name else [key.rpartition(".")[2] for key in keys]
        raise RobobakeError(f"{option}: " + unknown("name", name, suggestions))
    return matches[0]


def _resolve_windows(wanted: Mapping[str, Window], cameras: Sequence[str], arrays: Sequence[str]) -> dict[str, Window]:
    keys = [*cameras, *arrays]
    windows = {full_key("--window", name, keys): window for name, window in wanted.items()}
    for camera in cameras:
        if camera in windows and len(windows[camera].offsets) > MAX_CAMERA_WINDOW_STEPS:
            raise RobobakeError(f"--window: a camera's window may have at most {MAX_CAMERA_WINDOW_STEPS} steps.")
    return dict(sorted(windows.items()))


def choose_episodes(listed: list[int], settings: Settings) -> list[int]:
    """Those of the listed episodes, which ascend, that `--episodes` names. Each of its ranges must hold one."""
    if settings.episodes is None:
        return listed
    indices = np.array(listed)
    is_chosen = np.zeros(len(listed), bool)
    for start, stop in settings.episodes:
        is_in_range = (indices >= start) & (indices < stop)
        if not is_in_range.any():
            asked = f"episode {start}" if stop == start + 1 else f"episodes in {start}:{stop}"
            raise RobobakeError(
                f"--episodes: the dataset has no {asked}. Its episodes run from {listed[0]} to {listed[-1]}."
            )
        is_chosen |= is_in_range
    return list(indices[is_chosen].tolist())


def without_excluded(episodes: list[int], settings: Settings) -> list[int]:
    """Those that `--exclude-episodes` leaves. It may name episodes that the dataset no longer has."""
    left = [episode for episode in episodes if not settings.excludes(episode)]
    if not left:
        raise RobobakeError("--exclude-episodes leaves no episode. Exclude fewer.")
    return left


def assign_splits(episodes: list[int], info: Info, settings: Settings) -> dict[int, str | None]:
    """Each episode's split; None for one that the dataset's own splits leave out."""
    if info.splits and len(info.splits) > 1:
        if settings.val:
            raise RobobakeError(f"The dataset declares its own splits ({', '.join(info.splits)}). Leave out --val.")
        return _declared_splits(episodes, info.splits)
    held_out = _held_out(episodes, settings.val) if settings.val else set()
    return {episode: "val" if episode in held_out else "train" for episode in episodes}


def _held_out(episodes: list[int], fraction: float) -> set[int]:
    """An episode's side depends on its own number alone, unless a side would be empty."""
    if len(episodes) < 2:
        raise RobobakeError("--val holds out whole episodes, so it needs at least two.")
    held_out = {episode for episode in episodes if _place_on_circle(episode) < fraction}
    if not held_out:
        return {min(episodes, key=_place_on_circle)}
    if len(held_out) == len(episodes):
        held_out.remove(max(episodes, key=_place_on_circle))
    return held_out


def _place_on_circle(episode: int) -> float:
    """From 0 to 1. Steps of the golden ratio spread any run of numbers evenly, so even a few give the right share."""
    return (_TURN // 2 + episode * _GOLDEN_STEP) % _TURN / _TURN


def _declared_splits(episodes: list[int], declared: Mapping[str, object]) -> dict[int, str | None]:
    splits: dict[int, str | None] = dict.fromkeys(episodes)
    for name, span in declared.items():
        if not _SPLIT_NAME.fullmatch(name):
            reason = f"the split {name!r} cannot be a folder inside the output; use letters, digits, - and _"
            raise _splits_error(reason)
        members = _episode_range(name, span)
        for episode in episodes:
            if episode not in members:
                continue
            if splits[episode]:
                raise _splits_error(f"episode {episode} is in both {splits[episode]!r} and {name!r}")
            splits[episode] = name
    return splits


def _episode_range(split: str, span: object) -> range:
    """Read a span such as "0:100". Either end may be left out."""
    bounds = _EPISODE_RANGE.fullmatch(str(span))
    if not bounds:
        raise _splits_error(f'the split {split!r} is {span!r:.40}, not a range of episodes such as "0:100"')
    start = int(bounds["start"] or 0)
    stop = int(bounds["stop"] or _BEYOND_ANY_EPISODE)
    return range(start, stop)


def _splits_error(reason: str) -> RobobakeError:
    return RobobakeError(f"meta/info.json: {reason}. Correct `splits`.", "metadata")
