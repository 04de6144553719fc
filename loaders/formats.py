"""The forms in which a trainer can get a sample."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec import Struct
from numpy.typing import NDArray
from PIL import Image

from robobake.loaders.chat import ChatLayout, depth_as_grey, full_camera_key
from robobake.loaders.normalization import Scaling
from robobake.loaders.tensors import as_byte_tensor, decode_jpeg, decode_planes, list_of_files, recycled_array, stack
from robobake.schemas.manifest import Manifest
from robobake.schemas.sample import Member, SampleJson

Sample = dict[str, Any]

_NPY_HEADER_LENGTH = slice(8, 10)  # follows the magic string and the version, and counts the bytes after it
_MAX_BRIGHTNESS = 255

# LeRobot's numbers pass through Python, which leaves them as float32, bool or, for any other kind, int64.
_LEROBOT_DTYPES = {"f": np.float32, "b": np.bool_}
_LEROBOT_INDICES = ("frame_index", "episode_index", "index", "task_index")

_decode_fields = msgspec.json.Decoder(SampleJson).decode


class _ArrayLayout(Struct, frozen=True):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


_layouts: dict[bytes, _ArrayLayout] = {}  # by `.npy` header


class _CameraLayout(Struct, frozen=True):
    shape: tuple[int, ...]
    is_depth: bool
    is_like_video: bool  # LeRobot gives video and stored pictures in different forms
    has_window: bool


class Format:
    """`raw`: each member decoded, under its suffix. A format keeps only what it needs of the manifest."""

    def __init__(
        self, manifest: Manifest, cameras: Sequence[str] | None, scalings: Mapping[str, Scaling], decode: bool = True
    ) -> None:
        self._scalings = scalings  # by feature, for those that are normalised
        self._decodes_colour = decode
        built_cameras = manifest.settings.cameras or ()
        if cameras is None:
            self.cameras = list(built_cameras)
        else:
            self.cameras = [full_camera_key(name, built_cameras) for name in cameras]
        unwanted = set(built_cameras) - set(self.cameras)
        self.members = [member for member in manifest.members if member.feature not in unwanted]

    def __call__(self, sample: Sample) -> Sample:
        """Decode a sample as `BuildReader.samples` gives it."""
        decoded = {"__key__": sample["__key__"]}
        for member in self.members:
            decoded[member.suffix] = self.decode(member, sample[member.suffix])
        return decoded

    def collate(self, samples: list[Sample]) -> Any:
        """Stack tensors and arrays, and keep everything else as lists."""
        return {key: self._collate_values(key, [sample[key] for sample in samples]) for key in samples[0]}

    def _collate_values(self, key: str, values: list[Any]) -> Any:
        return stack(values) if isinstance(values[0], torch.Tensor | np.ndarray) else values

    def decode(self, member: Member, data: memoryview) -> Any:
        """JSON as a plain dict, and anything else as an array. A picture's channels come last."""
        if member.kind == "json":
            return msgspec.json.decode(data)
        if not member.is_picture:
            return self._decode_array(member, data)
        if member.kind == "picture" and not self._decodes_colour:
            return bytes(data)
        if member.suffix.endswith(".jpg"):
            return decode_jpeg(data)
        return np.array(Image.open(io.BytesIO(data), formats=["PNG"]))

    def _decode_array(self, member: Member, data: memoryview) -> NDArray[Any]:
        # Parsing a header takes fifty times as long as copying a joint vector, and every sample has the same few.
        values_start = _NPY_HEADER_LENGTH.stop + int.from_bytes(data[_NPY_HEADER_LENGTH], "little")
        header = bytes(data[:values_start])
        layout = _layouts.get(header)
        if layout is None:
            array = np.load(io.BytesIO(data))
            layout = _ArrayLayout(array.dtype, array.shape)
            _layouts[header] = layout
        values = np.frombuffer(data, layout.dtype, offset=values_start).reshape(layout.shape)
        if member.kind == "array" and member.feature in self._scalings:
            return self._scalings[member.feature].normalize(values)
        return values.copy()


class LeRobotFormat(Format):
    """An item of `LeRobotDataset(return_uint8=True)` after LeRobot's rendering step."""

    def __init__(
        self, manifest: Manifest, cameras: Sequence[str] | None, scalings: Mapping[str, Scaling], decode: bool = True
    ) -> None:
        super().__init__(manifest, cameras, scalings, decode)
        self._shapes = {name: feature.shape for name, feature in manifest.features.items()}
        self._camera_layouts = {camera: _camera_layout(manifest, camera) for camera in self.cameras}
        self._undecoded = {member.feature for member in self.members if member.kind == "picture" and not decode}
        self._arrays = [member for member in self.members if member.kind in ("array", "padding")]
        self._pictures_by_camera: dict[str, list[Member]] = {camera: [] for camera in self.cameras}
        for member in self.members:
            if member.is_picture:
                self._pictures_by_camera[member.feature].append(member)
        # In reverse, so that a task that is listed twice keeps its first index.
        self._task_indices = {text: index for index, text in reversed(manifest.tasks.items())}

    def __call__(self, sample: Sample) -> Sample:
        """Tensors under the names of LeRobot's features, and the conversation as `messages_rendered`."""
        fields = _decode_fields(sample["json"])
        item = self._array_tensors(sample)
        for camera, members in self._pictures_by_camera.items():
            if camera in self._undecoded:
                files = [as_byte_tensor(sample[member.suffix]) for member in members]
                item[camera] = files if self._camera_layouts[camera].has_window else files[0]
            else:
                item[camera] = self._camera_tensor(camera, members, sample)
        # Making one tensor and taking it apart is quicker than making four.
        indices = np.array([fields.frame_index, fields.episode_index, fields.index, self._task_indices[fields.task]])
        item.update(zip(_LEROBOT_INDICES, torch.from_numpy(indices).unbind()))
        item["timestamp"] = torch.from_numpy(np.array(fields.timestamp, np.float32))
        item["messages_rendered"] = fields.messages
        item["task"] = fields.task
        item["message_streams"] = fields.message_streams
        item["target_message_indices"] = fields.target_message_indices
        item.update(fields.features or {})
        if fields.dataset is not None:
            item.update(_origin(fields))
            item.update(self._masks(fields))
        return item

    def _collate_values(self, key: str, values: list[Any]) -> Any:
        if key not in self._undecoded:
            return super()._collate_values(key, values)
        has_window = self._camera_layouts[key].has_window
        return list_of_files([file for window in values for file in window] if has_window else values)

    def _masks(self, fields: SampleJson) -> Sample:
        """The two have opposite senses, because the policies that read them do."""
        masks = {}
        for camera in self.cameras:
            masks[f"{camera}_padding_mask"] = np.array(camera not in (fields.missing_cameras or ()))
        for feature, width in (fields.widths or {}).items():
            masks[f"{feature}_dim_is_pad"] = np.arange(self._shapes[feature][-1]) >= width
        return {key: torch.from_numpy(mask) for key, mask in masks.items()}

    def _array_tensors(self, sample: Sample) -> Sample:
        tensors: Sample = {}
        for member in self._arrays:
            array = self._decode_array(member, sample[member.suffix])
            if member.kind == "padding":
                tensors[f"{member.feature}_is_pad"] = torch.from_numpy(array)
                continue
            array = array.astype(_LEROBOT_DTYPES.get(array.dtype.kind, np.int64), copy=False)
            is_scalar = self._shapes[member.feature] == (1,)
            tensors[member.feature] = torch.from_numpy(array[..., 0] if is_scalar else array)
        return tensors

    def _camera_tensor(self, camera: str, members: list[Member], sample: Sample) -> torch.Tensor:
        """A camera's picture with its channels first, or its window of them."""
        layout = self._camera_layouts[camera]
        height, width, channels = layout.shape
        dtype = np.float32 if layout.is_depth else np.uint8
        window = recycled_array((len(members), channels, height, width), dtype)
        for planes, member in zip(window, members):
            data = sample[member.suffix]
            if member.suffix.endswith(".jpg"):
                decode_planes(data, planes)
            else:
                planes[:] = np.atleast_3d(self.decode(member, data)).transpose(2, 0, 1)
        tensor = torch.from_numpy(window)
        if layout.is_like_video:
            return tensor.squeeze(0)
        # LeRobot scales pictures from the parquet, and keeps a window of one.
        if not layout.is_depth:
            tensor = tensor / _MAX_BRIGHTNESS
        return tensor if layout.has_window else tensor[0]


def _camera_layout(manifest: Manifest, camera: str) -> _CameraLayout:
    feature = manifest.features[camera]
    # A mixture's batch holds cameras that were stored either way, and they must stack.
    is_like_video = feature.dtype != "image" or manifest.settings.reshaping is not None
    return _CameraLayout(feature.shape, feature.is_depth, is_like_video, camera in manifest.settings.windows)


def _origin(fields: SampleJson) -> Sample:
    """Empty outside a mixture."""
    return {} if fields.dataset is None else {"dataset": fields.dataset, "embodiment": fields.embodiment}


class ChatFormat(Format):
    """`messages`, `images` and `tools`, with as many image placeholders as images."""

    def __init__(
        self, manifest: Manifest, cameras: Sequence[str] | None, scalings: Mapping[str, Scaling], decode: bool = True
    ) -> None:
        super().__init__(manifest, cameras, scalings, decode)
        self._tools = manifest.tools
        self._layout = ChatLayout(manifest, None if cameras is None else self.cameras)

    def __call__(self, sample: Sample) -> Sample:
        """A conversation with the pictures that its image blocks name or, if it has none, those of every camera."""
        fields = _decode_fields(sample["json"])
        pictures = self._layout.place_pictures(fields)
        images = [self._image(member, sample) for member in pictures]
        return {
            "messages": fields.messages,
            # TRL takes a sample with this key for one with pictures, and then refuses a text model.
            **({"images": images} if images or self._layout.cameras else {}),
            "tools": self._tools,
            "message_streams": fields.message_streams,
            "target_message_indices": fields.target_message_indices,
            "branch": fields.branch,
            "index": fields.index,
            "episode_index": fields.episode_index,
            "frame_index": fields.frame_index,
            **_origin(fields),
        }

    def collate(self, samples: list[Sample]) -> list[Sample]:
        """Conversations stay a list, which is what processors and `TargetCollator` take."""
        return samples

    def _image(self, member: Member, sample: Sample) -> Image.Image:
        pixels = self.decode(member, sample[member.suffix])
        if member.kind == "depth":
            pixels = depth_as_grey(pixels)
        image = Image.fromarray(pixels)
        return image if image.mode == "RGB" else image.convert("RGB")


FORMATS = {"raw": Format, "lerobot": LeRobotFormat, "chat": ChatFormat}
