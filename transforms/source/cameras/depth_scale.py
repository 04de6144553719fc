"""What a depth camera's values stand for. It is settled when the dataset is opened, for pixels and statistics alike."""

from collections.abc import Iterable

import msgspec
import numpy as np
from msgspec import Struct, structs
from PIL import Image

from robobake.schemas.dataset import Feature, File, Info
from robobake.schemas.errors import EpisodeError, RobobakeError
from robobake.storage import Store
from robobake.transforms.source.cameras.embedded import DEPTH_MODES, first_picture

MAX_MILLIMETRES = 65535
MILLIMETRES_PER_METRE = 1000

_UNIT = "depth_unit"
_IS_INFERRED = "depth_unit_is_inferred"  # from a picture of floats
_LEROBOT_PIXEL_FORMATS = ("gray12le", "yuv420p12le")
_PLAIN_MILLIMETRES = '{"depth_min": 0, "depth_max": 65.535, "use_log": false, "depth_max_code": 65535}'
_STRAY_READINGS = 0.01  # the share of a picture that may be noise
_COLOUR_CHANNELS = 3
_KIND = "depth scale"


class DepthScale(Struct, frozen=True):
    """How a video's codes are spread over depths in metres. The names and the defaults are LeRobot's, but the last."""

    depth_min: float = 0.01
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True
    depth_max_code: int | None = None  # with frames read as 16-bit grey; without it they are read as 12-bit codes

    @classmethod
    def of(cls, camera: Feature) -> "DepthScale":
        """Raises `msgspec.ValidationError` unless `settle_depth` has passed the camera."""
        details = {name: camera.detail(name) for name in cls.__struct_fields__}
        return msgspec.convert({name: value for name, value in details.items() if value is not None}, cls, strict=False)

    def __post_init__(self) -> None:
        if not -np.inf < self.depth_min < self.depth_max < np.inf:
            raise ValueError("depth_min must be less than depth_max")
        if self.use_log and not 0 < self.depth_min + self.shift < np.inf:
            raise ValueError("depth_min + shift must be positive")
        if self.depth_max_code is not None and not 0 < self.depth_max_code <= MAX_MILLIMETRES:
            raise ValueError("depth_max_code must fit 16 bits")


def is_in_metres(camera: Feature) -> bool:
    """Whether its statistics and its stored pictures are, and not in millimetres."""
    unit: object = camera.detail(_UNIT)
    return unit == "m"


def has_statistics_in_no_unit(camera: Feature) -> bool:
    """A depth video's are in whichever unit it was recorded in, and its frames do not show which."""
    return camera.is_depth and camera.dtype == "video" and camera.detail(_UNIT) is None


def settle_depth(name: str, feature: Feature, store: Store, data_files: Iterable[File]) -> Feature:
    """The feature, with what older datasets leave unsaid: that stored pictures are depth, and in which unit."""
    if feature.is_depth:
        _check_declaration(name, feature)
    may_say_too_little = feature.detail(_UNIT) is None if feature.is_depth else not _has_colour_shape(feature)
    if feature.dtype != "image" or not may_say_too_little:
        return feature
    picture = first_picture(store, data_files, name)
    if picture is None or picture.mode not in DEPTH_MODES:
        return feature
    details = dict(feature.info or {})
    if not feature.is_depth:
        details["is_depth_map"] = True
    if picture.mode == "F" and feature.detail(_UNIT) is None:
        details |= {_UNIT: _unit_of_floats(picture), _IS_INFERRED: True}
    return structs.replace(feature, info=details)


def check_stored_mode(camera: Feature, mode: str) -> None:
    """Refuse a stored picture whose mode in Pillow is not of the kind that its camera was settled to have."""
    if not camera.is_depth:
        if mode in DEPTH_MODES:
            message = 'its picture is depth. Set "is_depth_map": true under its `info` in meta/info.json.'
            raise EpisodeError(message, _KIND)
        return
    is_unit_unknown = camera.detail(_UNIT) is None if mode == "F" else camera.detail(_IS_INFERRED)
    if is_unit_unknown:
        raise EpisodeError(
            "some of this camera's pictures hold floats and others whole numbers, so they may differ in unit. Store "
            'them all in one, and set "depth_unit" to "m" or "mm" under its `info` in meta/info.json.',
            _KIND,
        )


def check_video_scale(info: Info, name: str, pixel_format: str | None) -> None:
    """LeRobot's default scale is believed only of video in LeRobot's own format."""
    camera = info.features[name]
    is_declared = camera.detail("depth_min") is not None and camera.detail("depth_max") is not None
    if not camera.is_depth or is_declared or pixel_format in _LEROBOT_PIXEL_FORMATS:
        return
    others = ",".join(other for other in info.cameras if other != name)
    without_it = f"--cameras {others}" if others else "--no-images"
    raise EpisodeError(
        f"this depth video is {pixel_format}, not LeRobot's 12-bit format, and its scale is unknown. Declare it under "
        f"the camera's `info` in meta/info.json. For plain millimetres, written as 16-bit grey: {_PLAIN_MILLIMETRES}. "
        "For codes: depth_min, depth_max and shift in metres, use_log, and depth_max_code, the 16-bit grey value that "
        f"was written for depth_max. Or leave the camera out with {without_it}.",
        _KIND,
    )


def _check_declaration(name: str, camera: Feature) -> None:
    place = f"meta/info.json, the depth camera {name!r}"
    if camera.detail(_UNIT) not in (None, "m", "mm"):
        raise RobobakeError(f'{place}: depth_unit must be "m" or "mm". Correct that entry.', "metadata")
    try:
        if camera.dtype == "video":
            DepthScale.of(camera)
    except msgspec.ValidationError as error:
        raise RobobakeError(f"{place}: {error}. Correct that entry.", "metadata") from None


def _unit_of_floats(picture: Image.Image) -> str:
    """LeRobot records floats as metres, but a scene with next to nothing within 65 m is in millimetres."""
    depth = np.asarray(picture)
    readings = depth[np.isfinite(depth) & (depth > 0)]
    is_too_far = len(readings) and np.quantile(readings, _STRAY_READINGS) * MILLIMETRES_PER_METRE > MAX_MILLIMETRES
    return "mm" if is_too_far else "m"


def _has_colour_shape(feature: Feature) -> bool:
    """The channels may come first or last."""
    return len(feature.shape) == 3 and _COLOUR_CHANNELS in (feature.shape[0], feature.shape[-1])
