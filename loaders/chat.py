"""Where a conversation shows its pictures. Needs no torch."""

from collections.abc import Sequence
from typing import Any

from robobake.schemas.manifest import Manifest
from robobake.schemas.sample import Member, SampleJson, nearest_pictures


class ChatLayout:
    """Gives a build's conversations one placeholder for each picture. `cameras` are full keys."""

    def __init__(self, manifest: Manifest, cameras: Sequence[str] | None) -> None:
        self._picture_by_camera = nearest_pictures(manifest.members)
        reshaping = manifest.settings.reshaping
        for slot in reshaping.empty_slots if reshaping else ():
            if cameras is None or slot not in cameras:
                self._picture_by_camera.pop(slot, None)
        if cameras is None:  # depth, and the black picture of an empty slot, are shown only to those who ask for them
            built = [camera for camera in manifest.settings.cameras or () if camera in self._picture_by_camera]
            cameras = [camera for camera in built if self._picture_by_camera[camera].kind == "picture"]
        self.cameras = list(cameras)

    def place_pictures(self, fields: SampleJson) -> list[Member]:
        """Turn the messages into blocks, in place. Returns the pictures that they name, or else every camera's."""
        shown_cameras: list[str] = []
        for message in fields.messages:
            message["content"] = self._blocks(message.get("content") or "", shown_cameras)
        if not shown_cameras and self.cameras:
            shown_cameras = self.cameras
            _open_with_placeholders(fields, len(shown_cameras))
        return [self._picture_by_camera[camera] for camera in shown_cameras]

    def _blocks(self, content: str | list[dict[str, Any]], shown_cameras: list[str]) -> list[dict[str, Any]]:
        """Content as blocks, with a bare placeholder for each picture. Its camera is added to `shown_cameras`."""
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        default_camera = self.cameras[0] if self.cameras else None
        blocks = []
        for block in content:
            if block["type"] != "image":
                blocks.append(block)
                continue
            camera = block.get("feature") or default_camera
            if camera in self._picture_by_camera:
                shown_cameras.append(camera)
                blocks.append({"type": "image"})
        return blocks or [{"type": "text", "text": ""}]


def _open_with_placeholders(fields: SampleJson, count: int) -> None:
    """Put image placeholders before any answer: in the opening user turn, which is added if there is none."""
    messages = fields.messages
    opening = 0
    while opening < len(messages) and messages[opening]["role"] == "system":
        opening += 1
    if opening == len(messages) or messages[opening]["role"] != "user":
        messages.insert(opening, {"role": "user", "content": []})
        fields.message_streams.insert(opening, "high_level")
        for number, target in enumerate(fields.target_message_indices):
            if target >= opening:
                fields.target_message_indices[number] = target + 1
    placeholders = [{"type": "image"} for _ in range(count)]
    messages[opening]["content"] = placeholders + messages[opening]["content"]
