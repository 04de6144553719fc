"""Depth's unit. However it was recorded, a build holds it as whole millimetres in 16 bits."""

import math
from collections.abc import Mapping
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import RobobakeError
from robobake.transforms.source.embedded import DEPTH_MODES

Millimetres = NDArray[np.uint16]

_MILLIMETRES_PER_METRE = 1000
_MAX_MILLIMETRES = 65535
_VIDEO_CODES = 4096  # depth video has 12 bits

# LeRobot's defaults for depth video, in metres.
_DEFAULT_NEAR = 0.01
_DEFAULT_FAR = 10
_DEFAULT_SHIFT = 3.5


class DepthCodes:
    """The depths that a video's codes stand for. LeRobot spaces them evenly in depth or in log(depth + shift)."""

    def __init__(self, camera: Feature) -> None:
        self._by_code = _whole_millimetres(_metres_by_code(camera) * _MILLIMETRES_PER_METRE)

    def millimetres(self, frame: av.VideoFrame) -> Millimetres:
        """The depth at each pixel of a decoded frame."""
        codes = frame.to_ndarray(format="gray12le").astype(np.uint16)
        return self._by_code[codes]


def picture_in_millimetres(picture: Image.Image, camera: Feature) -> Millimetres:
    """The depth at each pixel of a picture that was stored in the parquet."""
    grey = picture if picture.mode in DEPTH_MODES else picture.convert("L")
    depth = np.asarray(grey, np.float32)
    if _is_in_metres(camera, has_float_pixels=picture.mode == "F"):
        return _whole_millimetres(depth * _MILLIMETRES_PER_METRE)
    return _whole_millimetres(depth)


def holds_whole_millimetres(picture: Image.Image, camera: Feature) -> bool:
    """Whether a stored picture's pixels are already what a build holds."""
    return picture.mode == "I;16" and not _is_in_metres(camera)


def statistics_in_millimetres(statistics: Statistics, cameras: Mapping[str, Feature]) -> Statistics:
    """Depth's statistics are in the unit that was recorded, and must match the pictures."""
    converted = dict(statistics)
    for name, camera in cameras.items():
        if name in statistics and camera.is_depth and _is_in_metres(camera):
            converted[name] = _measures_in_millimetres(statistics[name])
    return converted


def _is_in_metres(camera: Feature, *, has_float_pixels: bool = False) -> bool:
    """The declared unit decides. Without one, only a picture of floats is taken for metres."""
    assumed = "m" if has_float_pixels else "mm"
    unit: object = camera.detail("depth_unit", assumed)
    return unit == "m"


def _measures_in_millimetres(measures: Mapping[str, Any]) -> dict[str, Any]:
    """One camera's minimum, mean and so on. Its count of frames has no unit."""
    return {name: value if name == "count" else _scaled(value) for name, value in measures.items()}


def _scaled(metres: Any) -> Any:
    """A number, or nested lists of numbers, in millimetres. Anything else is left as it is."""
    if isinstance(metres, list):
        return [_scaled(item) for item in metres]
    if isinstance(metres, float | int):
        return metres * _MILLIMETRES_PER_METRE
    return metres


def _metres_by_code(camera: Feature) -> NDArray[np.float32]:
    is_logarithmic = camera.detail("use_log", True)
    try:
        near = float(camera.detail("depth_min", _DEFAULT_NEAR))
        far = float(camera.detail("depth_max", _DEFAULT_FAR))
        shift = float(camera.detail("shift", _DEFAULT_SHIFT))
        low = math.log(near + shift) if is_logarithmic else near
        high = math.log(far + shift) if is_logarithmic else far
    except (TypeError, ValueError):
        raise RobobakeError("its depth_min, depth_max or shift in meta/info.json is not valid.", "metadata") from None
    step = (high - low) / (_VIDEO_CODES - 1)
    evenly_spaced = np.arange(_VIDEO_CODES, dtype=np.float32) * step + low
    if not is_logarithmic:
        return evenly_spaced.clip(near, far)
    # NumPy's float32 exp is inexact enough to put a few codes a millimetre off.
    shifted = np.exp(evenly_spaced.astype(np.float64)).astype(np.float32)
    return (shifted - shift).clip(near, far)


def _whole_millimetres(depth: NDArray[Any]) -> Millimetres:
    """What is not finite becomes 0, which stands for no reading."""
    finite = np.nan_to_num(depth, posinf=0)
    whole: Millimetres = np.rint(finite).clip(0, _MAX_MILLIMETRES).astype(np.uint16)
    return whole
