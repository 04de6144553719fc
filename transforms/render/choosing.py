"""Which of an episode's frames are worth a sample: `--where`, `--drop-idle`, `--stride` and `--max-repeats`."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from robobake.recipes import Rendering
from robobake.schemas.conditions import BoundCondition, Condition, Idle
from robobake.schemas.dataset import Episode
from robobake.schemas.errors import EpisodeError, RobobakeError
from robobake.schemas.findings import Counts, add
from robobake.schemas.packing import Array
from robobake.schemas.settings import Settings
from robobake.transforms.render.stride import strided_rows
from robobake.transforms.source import Dataset
from robobake.transforms.source.rows.frames import Frames
from robobake.transforms.source.rows.plain_values import ABSENT

_SHORTEST_IDLE_SECONDS = 0.5
_TRUTH = {"true": 1.0, "false": 0.0}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def choose_rows(dataset: Dataset, settings: Settings, episode: Episode, frames: Frames, counts: Counts) -> list[int]:
    """The rows to render. A frame is counted against the first option that leaves it out."""
    is_chosen = np.ones(len(frames.index), bool)

    def narrow(option: str, is_kept: Array) -> None:
        add(counts.left_out, option, int((is_chosen & ~is_kept).sum()))
        np.logical_and(is_chosen, is_kept, out=is_chosen)

    for bound in dataset.conditions:
        narrow(f"--where {bound.condition}", _holds(bound, episode, frames))
    if settings.drop_idle:
        narrow("--drop-idle", ~_is_idle(settings.drop_idle, frames, dataset.info.fps, episode.index))
    if settings.stride > 1:
        is_strided = np.zeros(len(is_chosen), bool)
        is_strided[strided_rows(frames, settings.stride)] = True
        narrow("--stride", is_strided)
    rows: list[int] = np.flatnonzero(is_chosen).tolist()
    return rows


def without_repeats(renderings: Sequence[Rendering], most: int) -> list[int]:
    """The samples to keep, by position: of those with the same messages at most so many, evenly spaced."""
    messages_of = {rendering: msgspec.json.encode(rendering.messages) for rendering in set(renderings)}
    alike = defaultdict(list)
    for position, rendering in enumerate(renderings):
        alike[messages_of[rendering]].append(position)
    kept = []
    for positions in alike.values():
        count = min(most, len(positions))
        kept += [positions[(2 * number + 1) * len(positions) // (2 * count)] for number in range(count)]
    return sorted(kept)


def _holds(bound: BoundCondition, episode: Episode, frames: Frames) -> Array:
    """False where a frame has no value."""
    length = len(frames.index)
    if bound.place == "marks":
        return _compare_numbers(bound.condition, frames.marks.get(bound.column, np.full(length, np.nan)))
    if bound.place == "episodes":
        return _compare(bound.condition, [episode.values.get(bound.column)]).repeat(length)
    return _compare(bound.condition, frames.annotation_columns[bound.column])


def _compare(condition: Condition, stored: list[Any]) -> Array:
    values = [None if value is ABSENT else value for value in stored]
    types = set(map(type, values)) - {type(None)}
    if types <= {bool, int, float}:
        return _compare_numbers(condition, np.array(values, float))
    if not types <= {str, bytes}:
        raise _refusal(condition, "the column has more than one value for each frame. Name a column of single values")
    if condition.operator is None:
        raise _refusal(condition, f"the column holds text. Compare it, as in {condition.column}==VALUE")
    compare = _COMPARISONS[condition.operator]
    texts = (value.decode(errors="replace") if isinstance(value, bytes) else value for value in values)
    return np.array([text is not None and compare(text, condition.value) for text in texts])


def _compare_numbers(condition: Condition, values: Array) -> Array:
    has_value = ~np.isnan(values)
    if condition.operator is None:
        if not np.isin(values[has_value], (0, 1)).all():
            raise _refusal(condition, f"the column is not true or false. Compare it, as in {condition.column}>0.5")
        return np.asarray(values == 1)
    if not has_value.any():
        return has_value
    try:
        number = _TRUTH[condition.value.lower()] if condition.value.lower() in _TRUTH else float(condition.value)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise _refusal(condition, f"the column holds numbers, and {condition.value!r} is none. Correct the value")
    # A float32 that was saved as 0.1 is a little more than the 0.1 that is typed.
    with np.errstate(over="ignore"):
        is_float32 = np.array_equal(values.astype(np.float32), values, equal_nan=True)
        number = float(np.float32(number)) if is_float32 and not number.is_integer() else number
    return np.asarray(has_value & _COMPARISONS[condition.operator](values, number))


def _refusal(condition: Condition, reason: str) -> RobobakeError:
    return RobobakeError(f"--where {condition}: {reason}.")


def _is_idle(idle: Idle, frames: Frames, fps: float, episode: int) -> Array:
    values = _watched_values(idle.feature, frames, episode)
    if len(values) == 1:
        return np.zeros(1, bool)
    with np.errstate(invalid="ignore"):
        has_not_moved = np.asarray((abs(np.diff(values, axis=0)) <= idle.threshold).all(axis=1))
    is_still = np.concatenate([has_not_moved[:1], has_not_moved])  # the first frame goes with the second
    run_starts = np.flatnonzero(np.diff(is_still, prepend=~is_still[0]))
    run_lengths = np.diff(run_starts, append=len(is_still))
    is_long = np.repeat(run_lengths / fps >= _SHORTEST_IDLE_SECONDS, run_lengths)
    has_event = np.fromiter(map(bool, frames.events), bool)
    return np.asarray(is_still & is_long & ~has_event)


def _watched_values(feature: str, frames: Frames, episode: int) -> Array:
    """One row of float64 for each frame."""
    stored = frames.arrays[feature] if feature in frames.arrays else frames.annotation_columns[feature]
    try:
        values = np.array(stored, np.float64)
    except (TypeError, ValueError):
        message = f"Episode {episode}: {feature} is missing, or has rows of different lengths, so --drop-idle cannot"
        raise EpisodeError(f"{message} watch it. Name another feature.", "column") from None
    return values.reshape(len(values), values[0].size)
