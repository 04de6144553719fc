"""Turning a video's frames upright, as torchcodec does: by the nearest quarter turn to its tag, and never mirrored."""

import math

import av
import numpy as np
from numpy.typing import NDArray

from robobake.transforms.source.open_files import RecentlyUsed
from robobake.transforms.source.video.filter_graph import Filter, FilterGraph, kind_of

_FILTERS = {
    1: [Filter("transpose", "cclock")],
    2: [Filter("hflip"), Filter("vflip")],
    3: [Filter("transpose", "clock")],
}
_GRAPHS_KEPT = 16

_graphs: RecentlyUsed[FilterGraph] = RecentlyUsed(_GRAPHS_KEPT)


def degrees_of(matrix: NDArray[np.float64]) -> float:
    """How far a display matrix turns the picture anticlockwise, whatever it does to its size."""
    x_scale, y_scale = np.hypot(*matrix).tolist()
    if not x_scale or not y_scale:
        return 0.0
    return -math.degrees(math.atan2(matrix[0, 1] / y_scale, matrix[0, 0] / x_scale))


def quarter_turns(degrees: float) -> int:
    """From 0 to 3, anticlockwise."""
    return round(degrees / 90) % 4


def turn(frame: av.VideoFrame, turns: int) -> av.VideoFrame:
    """The frame after that many quarter turns."""
    if not turns:
        return frame
    graph = _graphs.get((kind_of(frame), turns), lambda: FilterGraph(frame, _FILTERS[turns]))
    turned: av.VideoFrame = graph.apply(frame)
    return turned
