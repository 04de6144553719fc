"""Guessing a first mixture's slots and features from the names of its datasets' cameras and columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from robobake.jobs.mixtures.document import is_slot_name
from robobake.jobs.mixtures.features import vector_width
from robobake.jobs.mixtures.slots import short_name
from robobake.schemas.dataset import Feature

_ON_THE_ARM = re.compile("wrist|hand|gripper", re.IGNORECASE)
_MAIN_VIEW = re.compile("base|top|front|main|head|high|primary", re.IGNORECASE)
# For each usual feature, the columns that are pieces of it.
_PIECES = {
    "observation.state": re.compile(r"(observations?\.)?states?([._].*)?", re.DOTALL),
    "action": re.compile(r"actions?([._].*)?", re.DOTALL),
}

_Features = Mapping[str, Feature]


def guess_slots(cameras: Sequence[_Features]) -> list[dict[str, str]]:
    """Each dataset's camera for each slot. Every camera gets one: its own name if the datasets agree, else its role."""
    kinds = [{key: camera.is_depth for key, camera in of_dataset.items()} for of_dataset in cameras]
    by_own_name = {short_name(key): key for key in cameras[0]}
    are_distinct = len({name.lower() for name in by_own_name}) == len(cameras[0])
    if are_distinct and all(map(is_slot_name, by_own_name)) and all(other == kinds[0] for other in kinds):
        return [by_own_name for _ in cameras]
    return [_by_role(of_dataset) for of_dataset in cameras]


def guess_features(columns: Sequence[_Features]) -> list[dict[str, list[str]]]:
    """Each dataset's columns for the state, the action, and every other row of numbers that all of them have."""
    vectors = [[name for name, feature in of_dataset.items() if vector_width(feature)] for of_dataset in columns]
    shared = [name for name in vectors[0] if all(name in other for other in vectors)]
    guesses = []
    for names in vectors:
        sources = {}
        for feature, pattern in _PIECES.items():
            pieces = [feature] if feature in names else [name for name in names if pattern.fullmatch(name)]
            if pieces:
                sources[feature] = pieces
        guesses.append(sources | {name: [name] for name in shared})
    return guesses


def _by_role(cameras: _Features) -> dict[str, str]:
    seen: Counter[str] = Counter()
    filled = {}
    for key in sorted(cameras, key=lambda key: (_role(key, cameras[key]), not _MAIN_VIEW.search(key), key)):
        role = _role(key, cameras[key])
        seen[role] += 1
        filled[role if seen[role] == 1 else f"{role}_{seen[role]}"] = key
    return filled


def _role(key: str, camera: Feature) -> str:
    place = "wrist" if _ON_THE_ARM.search(key) else "base"
    return f"{place}_depth" if camera.is_depth else place
