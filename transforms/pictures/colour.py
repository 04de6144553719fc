"""Resizing a frame and converting its colours, with an FFmpeg filter graph."""

from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from robobake.schemas.settings import Pictures
from robobake.transforms.source.open_files import RecentlyUsed
from robobake.transforms.source.video.filter_graph import Filter, FilterGraph, kind_of

# FFmpeg's numbers for colour matrices. Video that names none is BT.601, as every decoder assumes.
_MATRICES = {1: "bt709", 2: "bt470bg", 5: "bt470bg", 6: "bt470bg"}
_FULL_RANGE = 2
_GRAPHS_KEPT = 16

_graphs: RecentlyUsed[FilterGraph] = RecentlyUsed(_GRAPHS_KEPT)


def convert_frame(frame: av.VideoFrame, pictures: Pictures) -> list[NDArray[np.uint8]]:
    """The frame at its final size: as JPEG's three full-range BT.601 planes, or else as one array of RGB."""
    graph = _graphs.get((kind_of(frame), pictures), lambda: FilterGraph(frame, _filters(frame, pictures)))
    converted = graph.apply(frame)
    if len(converted.planes) == 1:
        return [converted.to_ndarray()]
    return [view_of_plane(plane) for plane in converted.planes]


def view_of_plane(plane: Any) -> NDArray[np.uint8]:
    """A plane's pixels, not copied, without the padding at the end of each line."""
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))


def _filters(frame: av.VideoFrame, pictures: Pictures) -> list[Filter]:
    width, height = pictures.fit(frame.width, frame.height)
    is_resized = (width, height) != (frame.width, frame.height)
    method = "area" if is_resized else "bilinear"
    scale = Filter("scale", f"{width}:{height}:flags={method}")
    if _can_skip_rgb(frame, pictures, width, height):
        return [scale, Filter("format", "yuv420p"), _to_jpeg_colours(frame)]
    return [scale, Filter("format", "rgb24")]


def _can_skip_rgb(frame: av.VideoFrame, pictures: Pictures, width: int, height: int) -> bool:
    """Whether the frame's planes, once resized to `width` and `height`, have the layout of the JPEG's."""
    return (
        pictures.image_format == "jpg"
        and pictures.subsampling == "420"
        and frame.format.name == "yuv420p"
        and frame.colorspace in _MATRICES
        and width % 2 == 0
        and height % 2 == 0
    )


def _to_jpeg_colours(frame: av.VideoFrame) -> Filter:
    """This filter has SIMD code for what takes the scaler four to ten times as long."""
    input_matrix = _MATRICES[frame.colorspace]
    input_range = "pc" if frame.color_range == _FULL_RANGE else "tv"
    # With the same primaries and transfer curve on both sides, only the matrix and the range change.
    arguments = f"iall=bt709:all=bt709:ispace={input_matrix}:irange={input_range}:space=bt470bg:range=pc"
    return Filter("colorspace", arguments)
