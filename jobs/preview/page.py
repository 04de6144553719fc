"""The preview page: one file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from msgspec import Struct
from PIL import Image

from robobake.jobs.preview.examples import IllustratedSample, Preview
from robobake.jobs.terminal.printing import plural
from robobake.jobs.terminal.report import intended, message_text
from robobake.schemas.findings import Entry, Share, Timeline
from robobake.schemas.grounding import Mark, marks_in

_THUMBNAIL_SIZE = (480, 480)
_THUMBNAIL_QUALITY = 88
_WHITE = 255


class _PlacedEntry(Struct, frozen=True):
    """An entry in its lane. Its left edge and its width are in percent of the timeline."""

    entry: Entry
    left: float
    width: float


class _Figure(Struct, frozen=True):
    """A camera's picture, with the points and boxes to draw on it."""

    camera: str
    url: str
    marks: list[Mark]
    has_undrawn_marks: bool  # whose coordinates are not fractions of the picture


def render_page(preview: Preview) -> str:
    """The page's HTML, with its pictures inside it."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template_file = files("robobake.jobs.preview") / "page.html"
    template = environment.from_string(template_file.read_text("utf-8"))
    return template.render(
        preview=preview,
        widest=_widest_share(preview.findings.mix),
        plural=plural,
        intended=intended,
        text=message_text,
        lanes=_lanes,
        figures=_figures,
    )


def _widest_share(mix: list[Share]) -> float:
    """The share that fills the chart's width; never 0."""
    extents = [max(share.actual, share.intended or 0) for share in mix]
    return max(extents) or 1


def _lanes(timeline: Timeline) -> dict[str, list[_PlacedEntry]]:
    entries_by_lane: dict[str, list[Entry]] = {}
    for entry in sorted(timeline.entries, key=_lane_order):
        entries_by_lane.setdefault(entry.lane, []).append(entry)
    return {lane: _place(entries, timeline.duration) for lane, entries in entries_by_lane.items()}


def _lane_order(entry: Entry) -> tuple[bool, bool, str]:
    """Subtasks first, then the other lasting rows, then events."""
    return not entry.lasting, entry.lane != "subtask", entry.lane


def _place(entries: list[Entry], duration: float) -> list[_PlacedEntry]:
    """Lay out one lane. A lasting row ends where the next starts."""
    end_times = [entry.time for entry in entries[1:]] + [duration]
    placed = []
    for entry, end_time in zip(entries, end_times):
        left = _percent(entry.time, duration)
        right = _percent(end_time, duration)
        placed.append(_PlacedEntry(entry, left, width=right - left))
    return placed


def _percent(time: float, duration: float) -> float:
    percent = 100 * time / (duration or 1)
    return min(max(percent, 0), 100)


def _figures(sample: IllustratedSample) -> Iterator[_Figure]:
    """A sample's pictures: those that its conversation names, or else all."""
    marks_by_camera = _marks_by_camera(sample)
    for camera in marks_by_camera or sample.pictures:
        marks = marks_by_camera.get(camera, [])
        drawable = [mark for mark in marks if mark.fractional]
        url = _thumbnail_url(sample.pictures[camera])
        yield _Figure(camera, url, drawable, has_undrawn_marks=len(drawable) < len(marks))


def _marks_by_camera(sample: IllustratedSample) -> dict[str, list[Mark]]:
    """Each camera that the conversation names. A mark belongs to the one that was named last."""
    marks: dict[str, list[Mark]] = {}
    camera = None
    for message in sample.fields.messages:
        for block in _blocks(message):
            if block["type"] == "image" and block.get("feature") in sample.pictures:
                camera = block["feature"]
                marks.setdefault(camera, [])
        if camera:
            for text in _texts(message):
                marks[camera] += marks_in(text)
    return marks


def _blocks(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    return content if isinstance(content, list) else []


def _texts(message: Mapping[str, Any]) -> list[str]:
    content = message.get("content")
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in _blocks(message) if isinstance(block.get("text"), str)]


def _thumbnail_url(data: bytes) -> str:
    picture: Image.Image = Image.open(io.BytesIO(data))
    if picture.mode != "RGB":
        picture = _depth_in_grey(picture)
    picture.thumbnail(_THUMBNAIL_SIZE)
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_THUMBNAIL_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def _depth_in_grey(picture: Image.Image) -> Image.Image:
    """From black at 0 to white at the farthest."""
    depth = np.asarray(picture, np.float32)
    farthest = max(depth.max(), 1)
    grey = _WHITE * depth / farthest
    return Image.fromarray(grey.astype(np.uint8))
