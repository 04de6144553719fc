"""Turning a decoded frame or a stored picture into the JPEG or PNG of a sample."""

import av
import numpy as np
import simplejpeg
from msgspec import Struct
from PIL import ExifTags, Image, ImageOps

from robobake.schemas.dataset import Feature
from robobake.schemas.settings import Pictures
from robobake.transforms.pictures.colour import convert_frame
from robobake.transforms.pictures.depth import DepthCodes, Millimetres, holds_whole_millimetres, picture_in_millimetres
from robobake.transforms.pictures.png import decode_png, encode_png
from robobake.transforms.source.cameras.embedded import open_picture


class _Format(Struct, frozen=True):
    pillow_name: str
    ending: bytes  # the last bytes of a file that is whole


_JPEG = _Format("JPEG", b"\xff\xd9")
_PNG = _Format("PNG", b"IEND\xaeB`\x82")
_FORMATS = {"jpg": _JPEG, "png": _PNG}
_EXIF_UPRIGHT = 1
_YUV_PLANES = 3


class PictureEncoder:
    """Encodes one camera's pictures. Colour follows the settings; depth is always 16-bit PNG."""

    def __init__(self, camera: Feature, pictures: Pictures) -> None:
        self._camera = camera
        self._pictures = pictures.for_camera(*camera.size)
        is_depth_video = camera.is_depth and camera.dtype == "video"
        self._depth_codes = DepthCodes(camera) if is_depth_video else None

    def from_video(self, frame: av.VideoFrame) -> bytes:
        """Encode a frame of the camera's video."""
        if self._depth_codes is not None:
            return self._encode_depth(self._depth_codes.millimetres(frame))
        return self._encode_colour(frame)

    def from_stored(self, data: bytes) -> bytes:
        """Encode a picture that was stored in the parquet. One that is already as wanted is returned unchanged."""
        with open_picture(data) as picture:
            if self._can_copy(picture, data):
                return data
            if not self._camera.is_depth and _is_plain_rgb_png(picture):
                return self._encode_colour(decode_png(data))
            ImageOps.exif_transpose(picture, in_place=True)
            if self._camera.is_depth:
                return self._encode_depth(picture_in_millimetres(picture, self._camera))
            rgb = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
        return self._encode_colour(av.VideoFrame.from_ndarray(rgb, format="rgb24"))

    def _encode_colour(self, frame: av.VideoFrame) -> bytes:
        pictures = self._pictures
        planes = convert_frame(frame, pictures)
        if len(planes) == _YUV_PLANES:
            return bytes(simplejpeg.encode_jpeg_yuv_planes(*planes, quality=pictures.quality))
        rgb = np.ascontiguousarray(planes[0])
        if pictures.image_format == "png":
            return encode_png(rgb)
        return bytes(simplejpeg.encode_jpeg(rgb, pictures.quality, colorsubsampling=pictures.subsampling))

    def _encode_depth(self, millimetres: Millimetres) -> bytes:
        picture = Image.fromarray(millimetres)
        # Averaging across an edge would invent surfaces between an object and what is behind it.
        resized = picture.resize(self._pictures.fit(*picture.size), Image.Resampling.NEAREST)
        return encode_png(np.asarray(resized))

    def _can_copy(self, picture: Image.Image, data: bytes) -> bool:
        """Whether the picture is whole and upright, with the wanted pixels, format and size."""
        if self._camera.is_depth:
            wanted = _PNG
            has_wanted_pixels = holds_whole_millimetres(picture, self._camera)
        else:
            wanted = _FORMATS[self._pictures.image_format]
            has_wanted_pixels = picture.mode == "RGB"
        if not has_wanted_pixels or picture.format != wanted.pillow_name:
            return False
        if picture.size != self._pictures.fit(*picture.size):
            return False
        if not data.endswith(wanted.ending):
            return False
        if wanted is _PNG:
            _verify_checksums(data)
        return _is_upright(picture)


def _is_plain_rgb_png(picture: Image.Image) -> bool:
    """This is what LeRobot stores, and it needs nothing of Pillow's."""
    return picture.format == "PNG" and picture.mode == "RGB" and "exif" not in picture.info


def _is_upright(picture: Image.Image) -> bool:
    if "exif" not in picture.info:
        return True
    orientation: object = picture.getexif().get(ExifTags.Base.Orientation, _EXIF_UPRIGHT)
    return orientation == _EXIF_UPRIGHT


def _verify_checksums(png: bytes) -> None:
    """This is far cheaper than decoding the pixels. It uses a picture up, so one is opened for the purpose."""
    with open_picture(png) as picture:
        picture.verify()
