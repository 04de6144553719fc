"""Where a conversation shows its pictures. Needs no torch."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robobake.recipes import Rendering
from robobake.schemas.dataset import matching_keys
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest
from robobake.schemas.sample import Member, SampleJson, nearest_pictures

Conversation = SampleJson | Rendering

PICTURE_IN_TARGET = "A target turn holds a picture, which a model cannot be trained to write. Move it to a user turn."

_MAX_BRIGHTNESS = 255


class ChatLayout:
    """Gives a build's conversations one placeholder for each picture. `cameras` are names or full keys."""

    def __init__(self, manifest: Manifest, cameras: Sequence[str] | None) -> None:
        built_cameras = manifest.settings.cameras or ()
        if cameras is not None:
            cameras = [full_camera_key(name, built_cameras) for name in cameras]
        self._picture_by_camera = nearest_pictures(manifest.members)
        reshaping = manifest.settings.reshaping
        for slot in reshaping.empty_slots if reshaping else ():
            if cameras is None or slot not in cameras:
                self._picture_by_camera.pop(slot, None)
        if cameras is None:  # depth, and the black picture of an empty slot, are shown only to those who ask for them
            built = [camera for camera in built_cameras if camera in self._picture_by_camera]
            cameras = [camera for camera in built if self._picture_by_camera[camera].kind == "picture"]
        self.cameras = list(cameras)

    def place_pictures(self, conversation: Conversation) -> list[Member]:
        """Turn the messages into blocks, in place. Returns the pictures that they name, or else every camera's."""
        shown_cameras = place_cameras(conversation, self.cameras, self._picture_by_camera)
        return [self._own_picture(camera) for camera in shown_cameras]

    def _own_picture(self, camera: str) -> Member:
        picture = self._picture_by_camera[camera]
        if picture.offset:
            raise RobobakeError(
                f"The window of {camera} lacks the offset 0, so the build has no picture of the frame that a "
                "conversation is about. Build again with 0 in that --window or, if no turn names this camera, "
                "choose other cameras."
            )
        return picture


def place_cameras(conversation: Conversation, default_cameras: list[str], available: Collection[str]) -> list[str]:
    """Turn the messages into blocks, in place. Returns the camera of each placeholder.

    An image block whose camera is not `available` is dropped. A conversation with none gets the default cameras.
    """
    shown_cameras: list[str] = []
    for message in conversation.messages:
        message["content"] = _blocks(message.get("content") or "", default_cameras, available, shown_cameras)
    if not shown_cameras and default_cameras:
        _open_with_placeholders(conversation, len(default_cameras))
        return default_cameras
    return shown_cameras


def count_images(messages: Sequence[dict[str, Any]]) -> int:
    """The number of placeholders."""
    count = 0
    for message in messages:
        if isinstance(message["content"], list):
            count += sum(block["type"] == "image" for block in message["content"])
    return count


def full_camera_key(name: str, cameras: Collection[str]) -> str:
    """The one of `cameras` that a user means by `name`."""
    matches = matching_keys(name, cameras)
    if len(matches) != 1:
        raise RobobakeError(unknown("camera", name, cameras))
    return matches[0]


def depth_as_grey(depths: NDArray[Any]) -> NDArray[np.uint8]:
    """A depth map as a conversation shows it, with its farthest point white."""
    farthest = max(depths.max(), 1)
    grey: NDArray[np.uint8] = (depths * (_MAX_BRIGHTNESS / farthest)).astype(np.uint8)
    return grey


def _blocks(
    content: str | list[dict[str, Any]], default_cameras: list[str], available: Collection[str], shown: list[str]
) -> list[dict[str, Any]]:
    """Content as blocks, with a bare placeholder for each picture. Its camera is added to `shown`."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    default_camera = default_cameras[0] if default_cameras else None
    blocks = []
    for block in content:
        if block["type"] != "image":
            blocks.append(block)
            continue
        camera = block.get("feature") or default_camera
        if camera is not None and camera in available:
            shown.append(camera)
            blocks.append({"type": "image"})
    return blocks or [{"type": "text", "text": ""}]


def _open_with_placeholders(conversation: Conversation, count: int) -> None:
    """Put image placeholders before any answer: in the opening user turn, which is added if there is none."""
    messages = conversation.messages
    targets = conversation.target_message_indices
    opening = 0
    while opening < len(messages) and messages[opening]["role"] == "system" and opening not in targets:
        opening += 1
    if opening == len(messages) or messages[opening]["role"] != "user" or opening in targets:
        messages.insert(opening, {"role": "user", "content": []})
        conversation.message_streams.insert(opening, "high_level")
        for number, target in enumerate(targets):
            if target >= opening:
                targets[number] = target + 1
    placeholders = [{"type": "image"} for _ in range(count)]
    messages[opening]["content"] = placeholders + messages[opening]["content"]
