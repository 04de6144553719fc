"""Applying settings to a dataset: which cameras, columns and episodes, and in which split."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import structs

from robobake.recipes.renderer import stable_hash
from robobake.schemas.dataset import Feature, Info
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.sample import key_prefix
from robobake.schemas.settings import MAX_CAMERA_WINDOW_STEPS, Settings


def resolve_settings(settings: Settings, info: Info, folder_name: str) -> Settings:
    """Replace defaults and short names with full keys, in the dataset's order."""
    settings.check()
    cameras = _choose("--cameras", settings.cameras, info.cameras)
    features = _choose("--features", settings.features, info.columns)
    for name in features:
        if not info.features[name].is_text and not _is_numeric(info.features[name]):
            raise RobobakeError(
                f"meta/info.json: the feature {name!r} has the dtype {info.features[name].dtype!r}, which is neither "
                "a number nor text. Name the others with --features.",
                "metadata",
            )
    windowed = [*cameras, *(name for name in features if not info.features[name].is_text)]
    windows = {_full_key("--window", name, windowed): window for name, window in settings.windows.items()}
    if any(len(windows[name].offsets) > MAX_CAMERA_WINDOW_STEPS for name in cameras if name in windows):
        raise RobobakeError(f"--window: a camera's window may have at most {MAX_CAMERA_WINDOW_STEPS} steps.")
    name = key_prefix(settings.name or folder_name)
    return structs.replace(
        settings, name=name, cameras=cameras, features=features, windows=dict(sorted(windows.items()))
    )


def _is_numeric(feature: Feature) -> bool:
    try:
        return feature.dtype.isalnum() and np.dtype(feature.dtype).kind in "biuf"
    except TypeError:
        return False


def _choose(option: str, wanted: Iterable[str] | None, keys: Sequence[str]) -> tuple[str, ...]:
    chosen = keys if wanted is None else {_full_key(option, name, keys) for name in wanted}
    return tuple(key for key in keys if key in chosen)


def _full_key(option: str, name: str, keys: Sequence[str]) -> str:
    matches = [name] if name in keys else [key for key in keys if key.endswith(f".{name}")]
    if len(matches) > 1:
        raise RobobakeError(f"{option}: {name!r} could be {' or '.join(matches)}. Give the full key.")
    if not matches:
        names = keys if "." in name else [key.rpartition(".")[2] for key in keys]
        raise RobobakeError(f"{option}: " + unknown("name", name, names))
    return matches[0]


def choose_episodes(listed: list[int], settings: Settings) -> list[int]:
    if settings.episodes is None:
        return listed
    numbers, chosen = np.array(listed), np.zeros(len(listed), bool)
    for start, stop in settings.episodes:
        if not (inside := (numbers >= start) & (numbers < stop)).any():
            asked = f"episode {start}" if stop == start + 1 else f"episodes in {start}:{stop}"
            raise RobobakeError(
                f"--episodes: the dataset has no {asked}. Its episodes run from {listed[0]} to {listed[-1]}."
            )
        chosen |= inside
    return list(numbers[chosen].tolist())


def assign_splits(episodes: list[int], info: Info, settings: Settings) -> dict[int, str | None]:
    """Each episode's split; None for one that the dataset's own splits leave out."""
    if info.splits and len(info.splits) > 1:
        if settings.val:
            raise RobobakeError(f"The dataset declares its own splits ({', '.join(info.splits)}). Leave out --val.")
        return _declared_splits(episodes, info.splits)
    held_out: set[int] = set()
    if settings.val:
        if len(episodes) < 2:
            raise RobobakeError("--val holds out whole episodes, so it needs at least two.")
        count = min(max(1, round(settings.val * len(episodes))), len(episodes) - 1)
        held_out = set(sorted(episodes, key=lambda number: stable_hash(b"val:%d" % number))[:count])
    return {number: "val" if number in held_out else "train" for number in episodes}


def _declared_splits(episodes: list[int], declared: dict[str, object]) -> dict[int, str | None]:
    def refuse(reason: str) -> RobobakeError:
        return RobobakeError(f"meta/info.json: {reason}. Correct `splits`.", "metadata")

    splits: dict[int, str | None] = dict.fromkeys(episodes)
    for name, span in declared.items():
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise refuse(f"the split {name!r} cannot be a folder inside the output; use letters, digits, - and _")
        if not (bounds := re.fullmatch(r"\s*([0-9]{0,18})\s*:\s*([0-9]{0,18})\s*", str(span))):
            raise refuse(f'the split {name!r} is {span!r:.40}, not a range of episodes such as "0:100"')
        start, stop = int(bounds[1] or 0), int(bounds[2] or 2**63)
        for number in episodes:
            if start <= number < stop:
                if splits[number]:
                    raise refuse(f"episode {number} is in both {splits[number]!r} and {name!r}")
                splits[number] = name
    return splits
