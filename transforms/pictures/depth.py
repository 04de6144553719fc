"""Depth's unit. However it was recorded, a build holds it as whole millimetres in 16 bits."""

import math
from collections.abc import Mapping
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from robobake.schemas.dataset import Feature, Statistics
from robobake.transforms.source.cameras.depth_scale import (
    MAX_MILLIMETRES,
    MILLIMETRES_PER_METRE,
    DepthScale,
    is_in_metres,
)
from robobake.transforms.source.cameras.embedded import DEPTH_MODES

Millimetres = NDArray[np.uint16]

_LEROBOT_CODES = 1 << 12
_CODES = 1 << 16


class DepthCodes:
    """The depths that a video's codes stand for. LeRobot spaces them evenly in depth or in log(depth + shift)."""

    def __init__(self, camera: Feature) -> None:
        scale = DepthScale.of(camera)
        self._pixel_format = "gray16le" if scale.depth_max_code else "gray12le"
        self._by_code = _whole_millimetres(_metres_by_code(scale) * MILLIMETRES_PER_METRE)

    def millimetres(self, frame: av.VideoFrame) -> Millimetres:
        """The depth at each pixel of a decoded frame."""
        codes = frame.to_ndarray(format=self._pixel_format).astype(np.uint16)
        return self._by_code[codes]


def picture_in_millimetres(picture: Image.Image, camera: Feature) -> Millimetres:
    """The depth at each pixel of a picture that was stored in the parquet."""
    grey = picture if picture.mode in DEPTH_MODES else picture.convert("L")
    depth = np.asarray(grey, np.float32)
    if is_in_metres(camera):
        return _whole_millimetres(depth * MILLIMETRES_PER_METRE)
    return _whole_millimetres(depth)


def holds_whole_millimetres(picture: Image.Image, camera: Feature) -> bool:
    """Whether a stored picture's pixels are already what a build holds."""
    return picture.mode == "I;16" and not is_in_metres(camera)


def statistics_in_millimetres(statistics: Statistics, cameras: Mapping[str, Feature]) -> Statistics:
    """Depth's statistics are in the unit that was recorded, and must match the pictures."""
    converted = dict(statistics)
    for name, camera in cameras.items():
        if name in statistics and camera.is_depth and is_in_metres(camera):
            converted[name] = _measures_in_millimetres(statistics[name])
    return converted


def _measures_in_millimetres(measures: Mapping[str, Any]) -> dict[str, Any]:
    """One camera's minimum, mean and so on. Its count of frames has no unit."""
    return {name: value if name == "count" else _scaled(value) for name, value in measures.items()}


def _scaled(metres: Any) -> Any:
    """A number, or nested lists of numbers, in millimetres. Anything else is left as it is."""
    if isinstance(metres, list):
        return [_scaled(item) for item in metres]
    if isinstance(metres, float | int):
        return metres * MILLIMETRES_PER_METRE
    return metres


def _metres_by_code(scale: DepthScale) -> NDArray[np.float32]:
    near = scale.depth_min
    far = scale.depth_max
    low = math.log(near + scale.shift) if scale.use_log else near
    high = math.log(far + scale.shift) if scale.use_log else far
    last_code = scale.depth_max_code or _LEROBOT_CODES - 1
    codes = np.arange(_CODES if scale.depth_max_code else _LEROBOT_CODES, dtype=np.float32).clip(0, last_code)
    evenly_spaced: NDArray[np.float32] = codes * ((high - low) / last_code) + low
    if not scale.use_log:
        return evenly_spaced.clip(near, far)
    # NumPy's float32 exp is inexact enough to put a few codes a millimetre off.
    shifted = np.exp(evenly_spaced.astype(np.float64)).astype(np.float32)
    return (shifted - scale.shift).clip(near, far)


def _whole_millimetres(depth: NDArray[Any]) -> Millimetres:
    """What is not finite becomes 0, which stands for no reading."""
    finite = np.nan_to_num(depth, posinf=0)
    whole: Millimetres = np.rint(finite).clip(0, MAX_MILLIMETRES).astype(np.uint16)
    return whole
