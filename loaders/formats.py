"""The forms in which a trainer can get a sample."""

import io
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from PIL import Image

from robobake.loaders.tensors import decode_planes, stack
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest
from robobake.schemas.sample import Member

Sample = dict[str, Any]


class Format:
    """`raw`: each member decoded, under its suffix."""

    def __init__(self, manifest: Manifest, cameras: Sequence[str] | None) -> None:
        self.manifest = manifest
        held = manifest.settings.cameras or ()
        self.cameras = list(held) if cameras is None else [_camera(name, held) for name in cameras]
        unwanted = set(held) - set(self.cameras)
        self.members = [member for member in manifest.members if member.feature not in unwanted]
        self._npy: dict[bytes, tuple[np.dtype[Any], tuple[int, ...]]] = {}

    def __call__(self, sample: Sample) -> Sample:
        return {"__key__": sample["__key__"], **{it.suffix: self.decode(it, sample[it.suffix]) for it in self.members}}

    def collate(self, samples: list[Sample]) -> Any:
        """Stack tensors and arrays, and keep everything else as lists."""
        columns = {key: [sample[key] for sample in samples] for key in samples[0]}
        return {key: stack(it) if isinstance(it[0], torch.Tensor | np.ndarray) else it for key, it in columns.items()}

    def decode(self, member: Member, data: memoryview) -> Any:
        if member.kind == "json":
            return msgspec.json.decode(data)
        if not member.is_picture:
            return self._array(data)
        if member.suffix.endswith(".jpg"):
            return simplejpeg.decode_jpeg(data)
        return np.array(Image.open(io.BytesIO(data), formats=["PNG"]))

    def _array(self, data: memoryview) -> NDArray[Any]:
        # Parsing a header takes fifty times as long as copying a joint vector, and every sample has the same few.
        start = 10 + int.from_bytes(data[8:10], "little")
        if (header := bytes(data[:start])) not in self._npy:
            first = np.load(io.BytesIO(data))
            self._npy[header] = first.dtype, first.shape
        dtype, shape = self._npy[header]
        return np.frombuffer(data, dtype, offset=start).reshape(shape).copy()


def _camera(name: str, held: Sequence[str]) -> str:
    matches = [name] if name in held else [key for key in held if key.endswith(f".{name}")]
    if len(matches) != 1:
        raise RobobakeError(unknown("camera", name, held))
    return matches[0]


class LeRobotFormat(Format):
    """An item of `LeRobotDataset(return_uint8=True)` after LeRobot's rendering step."""

    def __init__(self, manifest: Manifest, cameras: Sequence[str] | None) -> None:
        super().__init__(manifest, cameras)
        self._arrays = [member for member in self.members if member.kind in ("array", "padding")]
        self._windows = {
            name: [it for it in self.members if it.is_picture and it.feature == name] for name in self.cameras
        }
        self._task_indices = {text: index for index, text in reversed(manifest.tasks.items())}

    def __call__(self, sample: Sample) -> Sample:
        fields = msgspec.json.decode(sample["json"])
        item: Sample = {}
        for member in self._arrays:
            value = self.decode(member, sample[member.suffix])
            if member.kind == "padding":
                item[f"{member.feature}_is_pad"] = torch.from_numpy(value)
            else:
                # LeRobot's numbers pass through Python, which leaves them as float32, int64 or bool.
                value = value.astype({"f": np.float32, "b": np.bool_}.get(value.dtype.kind, np.int64), copy=False)
                scalar = self.manifest.features[member.feature].shape == (1,)
                item[member.feature] = torch.from_numpy(value[..., 0] if scalar else value)
        item |= {camera: self._pictures(camera, members, sample) for camera, members in self._windows.items()}
        numbers = [fields["frame_index"], fields["episode_index"], fields["index"], self._task_indices[fields["task"]]]
        item |= zip(
            ("frame_index", "episode_index", "index", "task_index"), torch.from_numpy(np.array(numbers)).unbind()
        )
        item["timestamp"] = torch.from_numpy(np.array(fields["timestamp"], np.float32))
        item["messages_rendered"] = fields["messages"]
        item |= {key: fields[key] for key in ("task", "message_streams", "target_message_indices")}
        return {**item, **fields.get("features", {})}

    def _pictures(self, camera: str, members: list[Member], sample: Sample) -> torch.Tensor:
        feature = self.manifest.features[camera]
        height, width, channels = feature.shape
        frames: NDArray[Any] = np.empty((len(members), channels, height, width), "f4" if feature.is_depth else "u1")
        for planes, member in zip(frames, members):
            if member.suffix.endswith(".jpg"):
                decode_planes(sample[member.suffix], planes)
            else:
                planes[:] = np.atleast_3d(self.decode(member, sample[member.suffix])).transpose(2, 0, 1)
        tensor = torch.from_numpy(frames)
        if feature.dtype == "image":  # LeRobot scales pictures from the parquet, and keeps a window of one
            tensor = tensor if feature.is_depth else tensor / 255
            return tensor if camera in self.manifest.settings.windows else tensor[0]
        return tensor.squeeze(0)


class ChatFormat(Format):
    """`messages`, `images` and `tools`, with as many image placeholders as images."""

    def __init__(self, manifest: Manifest, cameras: Sequence[str] | None) -> None:
        super().__init__(manifest, cameras)
        farthest_first = sorted((it for it in manifest.members if it.is_picture), key=lambda it: -abs(it.offset or 0))
        self._present = {member.feature: member for member in farthest_first}
        if cameras is None:
            self.cameras = [camera for camera in self.cameras if self._present[camera].kind == "picture"]

    def __call__(self, sample: Sample) -> Sample:
        fields = msgspec.json.decode(sample["json"])
        messages, streams, targets = fields["messages"], fields["message_streams"], fields["target_message_indices"]
        cameras = []
        for message in messages:
            content, blocks = message.get("content") or "", []
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] != "image":
                    blocks.append(block)
                elif (camera := block.get("feature") or next(iter(self.cameras), None)) in self._present:
                    cameras.append(camera)
                    blocks.append({"type": "image"})
            message["content"] = blocks or [{"type": "text", "text": ""}]
        if not cameras and (cameras := self.cameras):
            first = next((at for at, it in enumerate(messages) if it["role"] != "system"), len(messages))
            if first == len(messages) or messages[first]["role"] != "user":  # the pictures must come before any answer
                messages.insert(first, {"role": "user", "content": []})
                streams.insert(first, "high_level")
                targets = [at + (at >= first) for at in targets]
            messages[first]["content"][:0] = [{"type": "image"} for _ in cameras]
        return {
            "messages": messages,
            "images": [self._image(self._present[camera], sample) for camera in cameras],
            "tools": self.manifest.tools,
            "message_streams": streams,
            "target_message_indices": targets,
            **{key: fields[key] for key in ("branch", "index", "episode_index", "frame_index")},
        }

    def _image(self, member: Member, sample: Sample) -> Image.Image:
        pixels = self.decode(member, sample[member.suffix])
        if member.kind == "depth":
            pixels = (pixels * (255 / max(pixels.max(), 1))).astype(np.uint8)
        image = Image.fromarray(pixels)
        return image if image.mode == "RGB" else image.convert("RGB")

    def collate(self, samples: list[Sample]) -> list[Sample]:
        """Conversations stay a list, which is what processors and `TargetCollator` take."""
        return samples


FORMATS = {"raw": Format, "lerobot": LeRobotFormat, "chat": ChatFormat}
