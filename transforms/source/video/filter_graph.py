"""Passing decoded frames through FFmpeg's filters."""

from collections.abc import Hashable, Iterable
from typing import Any

import av
from msgspec import Struct


class Filter(Struct, frozen=True):
    """One of FFmpeg's filters."""

    name: str
    arguments: str = ""


def kind_of(frame: av.VideoFrame) -> Hashable:
    """Frames of one kind can share a graph."""
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


class FilterGraph:
    """A chain of filters for frames of one kind."""

    def __init__(self, frame: av.VideoFrame, filters: Iterable[Filter]) -> None:
        self._graph = av.filter.Graph()
        self._input = self._graph.add("buffer", _input_arguments(frame))
        self._output = self._graph.add("buffersink")
        nodes = [self._graph.add(step.name, f"{step.arguments}:threads=1".lstrip(":")) for step in filters]
        self._graph.link_nodes(self._input, *nodes, self._output)
        self._graph.configure()

    def apply(self, frame: av.VideoFrame) -> Any:
        """The frame after the last filter."""
        self._input.push(frame)
        return self._output.pull()


def _input_arguments(frame: av.VideoFrame) -> str:
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    )
