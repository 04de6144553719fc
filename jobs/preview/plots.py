"""A signal as the lines of a small plot. Positions are in percent of the plot, from its top left corner."""

import math

import numpy as np
from msgspec import Struct

from robobake.jobs.preview.signals import Signal
from robobake.schemas.packing import Array

_MOST_LINES = 16
_MOST_POINTS = 200  # of a line
_MARGIN = 5  # above and below the lines
_LONGEST_STEP = 1.5  # times the usual one; a longer one is a gap in the frames


class Line(Struct, frozen=True):
    """One dimension."""

    name: str
    path: str  # as SVG writes it


class Plot(Struct, frozen=True):
    """The lines share one scale, from `lowest` to `highest`."""

    lines: list[Line]
    first_frame: int
    last_frame: int
    lowest: float
    highest: float
    now: float  # where the sample's own frame is
    window: tuple[float, float] | None  # its left and right edges


def plot_of(signal: Signal, frame: int) -> Plot | None:
    """None if there is no line to draw: it has one frame, or no finite value."""
    values = signal.values[:, :_MOST_LINES]
    finite = values[np.isfinite(values)]
    if len(signal.frames) < 2 or not len(finite):
        return None
    first = min(int(signal.frames[0]), frame)
    last = max(int(signal.frames[-1]), frame)
    lowest = float(finite.min())
    highest = float(finite.max())

    def across(frames: Array | int) -> Array:
        return np.asarray(100 * (frames - first) / (last - first))

    shown = np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS)).round().astype(int)
    steps = np.diff(signal.frames, prepend=signal.frames[0])
    runs = np.cumsum(steps > _LONGEST_STEP * steps[1:].min())[shown]
    heights = np.interp(values[shown], [lowest, highest], [100 - _MARGIN, _MARGIN])
    heights[~np.isfinite(values[shown])] = math.nan
    lines = [Line(name, _path(across(signal.frames[shown]), ys, runs)) for name, ys in zip(signal.names, heights.T)]
    window = signal.window and (float(across(signal.window[0])), float(across(signal.window[1])))
    return Plot(lines, first, last, lowest, highest, float(across(frame)), window)


def _path(xs: Array, ys: Array, runs: Array) -> str:
    """The line breaks at a value that is not finite, and between two runs of frames."""
    commands = []
    open_run = None
    for x, y, run in zip(xs.tolist(), ys.tolist(), runs.tolist()):
        if math.isnan(y):
            open_run = None
            continue
        commands.append(f"{'L' if run == open_run else 'M'}{x:.1f} {y:.1f}")
        open_run = run
    return "".join(commands)
