"""The preview page: one file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from robobake.jobs.preview.examples import Showcase, Shown
from robobake.jobs.terminal.printing import plural
from robobake.jobs.terminal.report import intended, message_text
from robobake.schemas.findings import Entry, Timeline
from robobake.schemas.grounding import marks_in

_THUMBNAIL = (480, 480)


def render_page(shown: Showcase) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files("robobake.jobs.preview") / "page.html").read_text("utf-8"))
    widest = max(max(share.actual, share.intended or 0) for share in shown.findings.mix) or 1
    return template.render(
        shown=shown, plural=plural, widest=widest, intended=intended, text=message_text, lanes=_lanes, figures=_figures
    )


def _lanes(timeline: Timeline) -> dict[str, list[dict[str, Any]]]:
    """Each lane's entries with their left edge and width, in percent. A lasting row ends where the next starts."""
    by_lane: dict[str, list[Entry]] = {}
    for entry in sorted(timeline.entries, key=lambda it: (not it.lasting, it.lane != "subtask", it.lane)):
        by_lane.setdefault(entry.lane, []).append(entry)

    def percent(time: float) -> float:
        return min(max(100 * time / (timeline.duration or 1), 0), 100)

    return {
        lane: [
            {"entry": entry, "left": percent(entry.time), "width": percent(end) - percent(entry.time)}
            for entry, end in zip(entries, [*(it.time for it in entries[1:]), timeline.duration])
        ]
        for lane, entries in by_lane.items()
    }


def _figures(sample: Shown) -> Iterator[dict[str, Any]]:
    """A sample's pictures: those that its conversation names, with the marks of the answers after them, or else all."""
    marks: dict[str, list[Any]] = {}
    camera = None
    for message in sample.fields["messages"]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        for block in blocks:
            if block["type"] == "image" and block.get("feature") in sample.pictures:
                marks.setdefault(camera := block["feature"], [])
        if camera:
            texts = [block.get("text") for block in blocks] or [message.get("content")]
            marks[camera] += [mark for text in texts if isinstance(text, str) for mark in marks_in(text)]
    for name in marks or sample.pictures:
        own = marks.get(name, [])
        known = [mark for mark in own if mark.fractional]
        yield {
            "camera": name,
            "url": _thumbnail(sample.pictures[name]),
            "marks": known,
            "unknown": len(own) > len(known),
        }


def _thumbnail(data: bytes) -> str:
    picture: Image.Image = Image.open(io.BytesIO(data))
    if picture.mode != "RGB":  # depth, shown from black at 0 to white at its farthest
        depth = np.asarray(picture, np.float32)
        picture = Image.fromarray((255 * depth / max(depth.max(), 1)).astype(np.uint8))
    picture.thumbnail(_THUMBNAIL)
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
