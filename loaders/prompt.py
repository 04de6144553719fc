"""The prompt at inference, as training saw it. Needs no torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from PIL import Image

from robobake.loaders.chat import ChatLayout, count_images, depth_as_grey, full_camera_key, place_cameras
from robobake.loaders.live import render_live
from robobake.loaders.sharegpt import fold_prompt, tools_text
from robobake.recipes import Recipe, Rendering, load_recipe
from robobake.recipes.parse import parse_definition
from robobake.schemas.dataset import matching_keys
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.language import DEFAULT_TOOLS
from robobake.schemas.manifest import MANIFEST, Manifest
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Location

_FORMATS = ("chat", "sharegpt")
_COLOUR_CHANNELS = ((), (1,), (3,), (4,))


class Prompt(Struct, frozen=True):
    """A conversation up to its first target."""

    messages: list[dict[str, Any]]
    images: list[Image.Image]  # one for each placeholder, in order
    tools: Any  # the catalogue; as JSON in the sharegpt format
    answer_role: str | None  # of the turn that the model is to write; None if the branch has no target
    format: str


def inference_messages(
    recipe: Manifest | Recipe | Location,
    branch: str | None,
    values: Mapping[str, Any],
    pictures: Mapping[str, Any] | None = None,
    *,
    cameras: Sequence[str] | None = None,
    tools: list[dict[str, Any]] | None = None,
    format: str = "chat",
) -> Prompt:
    """The messages and images of a branch, up to its first target, as `format` gave them to the trainer.

    A build's manifest stands for its recipe, and also gives its tools and the order and size of its cameras. Without
    one, the cameras are those of `pictures`, in that order. `values` are by binding, with None for one that has no row.
    `pictures` are by camera: PIL images, or arrays with their channels last. `cameras` are as they were in training.
    """
    if format not in _FORMATS:
        raise RobobakeError(unknown("format", format, _FORMATS))
    pictures = pictures or {}
    manifest = recipe if isinstance(recipe, Manifest) else None
    rendering = render_live(_recipe_of(recipe), branch, values)
    shown_cameras = _place_pictures(rendering, manifest, cameras, pictures)

    targets = rendering.target_message_indices
    messages = rendering.messages[: targets[0]] if targets else rendering.messages
    images = [_image_of(camera, pictures, manifest) for camera in shown_cameras[: count_images(messages)]]
    if tools is None:
        tools = manifest.tools if manifest else DEFAULT_TOOLS
    if format == "chat":
        answer_role = rendering.messages[targets[0]]["role"] if targets else None
        return Prompt(messages, images, tools, answer_role, format)
    if not targets:
        raise RobobakeError("The branch has no target, so an export has no row of it. Choose one that has.")
    return Prompt(fold_prompt(messages), images, tools_text(tools), "assistant", format)


def _recipe_of(recipe: Manifest | MixtureManifest | Recipe | Location) -> Recipe:
    if isinstance(recipe, MixtureManifest):
        raise RobobakeError("Each dataset of a mixture has a recipe of its own. Give the manifest in its folder.")
    if not isinstance(recipe, Manifest):
        return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    if recipe.edited_by:
        raise RobobakeError(
            f"The build's messages went through {recipe.edited_by}, which its manifest cannot repeat. "
            "Give the recipe itself, and make the same edit to the prompt."
        )
    return parse_definition(recipe.recipe, MANIFEST)


def _place_pictures(
    rendering: Rendering, manifest: Manifest | None, cameras: Sequence[str] | None, pictures: Mapping[str, Any]
) -> list[str]:
    """The camera of each placeholder that the messages get."""
    if manifest:
        return [member.feature for member in ChatLayout(manifest, cameras).place_pictures(rendering)]
    default_cameras = list(pictures if cameras is None else cameras)
    return place_cameras(rendering, default_cameras, available=[*default_cameras, *rendering.cameras])


def _image_of(camera: str, pictures: Mapping[str, Any], manifest: Manifest | None) -> Image.Image:
    if manifest:
        by_key = {full_camera_key(name, manifest.settings.cameras or ()): name for name in pictures}
        names = [by_key[camera]] if camera in by_key else []
    else:
        names = matching_keys(camera, pictures) or [name for name in pictures if matching_keys(name, [camera])]
    if len(names) != 1:
        given = ", ".join(pictures) or "none"
        raise RobobakeError(f"The prompt shows {camera}, so give one picture of it. Those given: {given}.")
    image = _as_rgb(names[0], pictures[names[0]])
    if manifest:
        height, width = manifest.features[camera].shape[:2]
        if image.size != (width, height):
            raise RobobakeError(
                f"The picture of {camera} is {image.width}x{image.height}, and the build's were {width}x{height}. "
                "Resize it as the build did."
            )
    return image


def _as_rgb(name: str, picture: Any) -> Image.Image:
    if isinstance(picture, Image.Image) and picture.mode not in ("I", "I;16", "F"):  # those hold depths
        return picture.convert("RGB")
    pixels = np.asarray(picture)
    is_colour = pixels.dtype == np.uint8 and pixels.shape[2:] in _COLOUR_CHANNELS
    is_depth = pixels.dtype == np.uint16 and pixels.shape[2:] in ((), (1,))
    if pixels.ndim < 2 or not (is_colour or is_depth):
        raise RobobakeError(
            f"The picture {name!r} is {pixels.dtype} of the shape {pixels.shape}. Give a PIL image, or an array with "
            "its channels last: uint8, or uint16 for depth."
        )
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    return Image.fromarray(depth_as_grey(pixels) if is_depth else pixels).convert("RGB")
