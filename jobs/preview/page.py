"""The preview page: one file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from msgspec import Struct
from PIL import Image

from robobake.jobs.preview.examples import IllustratedSample, Preview
from robobake.jobs.preview.lanes import lanes_of, origin_of
from robobake.jobs.preview.plots import plot_of
from robobake.jobs.terminal.printing import plural, say
from robobake.jobs.terminal.report import NO_RECIPE, intended, message_text
from robobake.loaders.chat import depth_as_grey
from robobake.schemas.errors import RobobakeError
from robobake.schemas.findings import Share
from robobake.schemas.grounding import Mark, marks_in
from robobake.schemas.reshaping import SLOT_PREFIX

_THUMBNAIL_SIZE = (480, 480)
_THUMBNAIL_QUALITY = 88


class _Figure(Struct, frozen=True):
    """A camera's picture, with the points and boxes to draw on it."""

    camera: str
    url: str
    marks: list[Mark]
    has_undrawn_marks: bool  # whose coordinates are not fractions of the picture
    is_empty: bool  # a mixture's slot that the dataset does not fill

    @property
    def caption(self) -> str:
        """An empty slot is drawn small, which leaves no room for its full key."""
        return self.camera.removeprefix(SLOT_PREFIX) if self.is_empty else self.camera


def render_page(preview: Preview) -> str:
    """The page's HTML, with its pictures inside it."""
    return fill_template("page.html", name=preview.name, preview=preview, widest=_widest_share(preview.findings.mix))


def fill_template(template: str, /, **values: object) -> str:
    """One of the templates in this folder, as HTML."""
    folder = files("robobake.jobs.preview")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda file: (folder / file).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["origin"] = origin_of
    environment.globals.update(
        plural=plural,
        intended=intended,
        text=message_text,
        no_recipe=NO_RECIPE,
        lanes=lanes_of,
        plot_of=plot_of,
        figures=_figures,
    )
    return environment.get_template(template).render(values)


def write_page(html: str, output: str) -> None:
    """Save it where the user said, and say so."""
    page = Path(output).expanduser()
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, "utf-8")
    except OSError as error:
        raise RobobakeError(f"Cannot write {output}: {error.strerror}.") from None
    say(f"Wrote {output}. Open it in a browser.")


def _widest_share(mix: list[Share]) -> float:
    """The share that fills the chart's width; never 0."""
    extents = [max(share.actual, share.intended or 0) for share in mix]
    return max(extents) or 1


def _figures(sample: IllustratedSample) -> Iterator[_Figure]:
    """A sample's pictures: those that its conversation names, or else all."""
    marks_by_camera = _marks_by_camera(sample)
    for camera in marks_by_camera or sample.pictures:
        marks = marks_by_camera.get(camera, [])
        drawable = [mark for mark in marks if mark.fractional]
        url = _thumbnail_url(sample.pictures[camera])
        is_empty = camera in (sample.fields.missing_cameras or ())
        yield _Figure(camera, url, drawable, has_undrawn_marks=len(drawable) < len(marks), is_empty=is_empty)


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
        picture = Image.fromarray(depth_as_grey(np.asarray(picture)))
    picture.thumbnail(_THUMBNAIL_SIZE)
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_THUMBNAIL_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
