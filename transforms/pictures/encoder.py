"""Turning a decoded frame or a stored picture into the JPEG or PNG of a sample."""

import math
from typing import Any

import av
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from robobake.schemas.dataset import Feature
from robobake.schemas.errors import RobobakeError
from robobake.schemas.settings import Pictures
from robobake.transforms.pictures.png import encode_png
from robobake.transforms.source.embedded import DEPTH_MODES, open_picture
from robobake.transforms.source.open_files import RecentlyUsed

# FFmpeg's numbers for colour matrices. Video that names none is BT.601, as every decoder assumes.
_MATRICES = {1: "bt709", 2: "bt470bg", 5: "bt470bg", 6: "bt470bg"}
_FULL_RANGE = 2
_ENDINGS = {"jpg": ("JPEG", b"\xff\xd9"), "png": ("PNG", b"IEND\xaeB`\x82")}

_converters: RecentlyUsed["_Converter"] = RecentlyUsed(16)
_png_decoders: RecentlyUsed[Any] = RecentlyUsed(1)


class PictureEncoder:
    def __init__(self, camera: Feature, pictures: Pictures) -> None:
        self._camera, self._pictures = camera, pictures
        self._millimetres = _depth_table(camera) if camera.is_depth and camera.dtype == "video" else None

    def from_video(self, frame: av.VideoFrame) -> bytes:
        if self._millimetres is not None:
            return self._depth(self._millimetres[frame.to_ndarray(format="gray12le").astype(np.uint16)])
        pictures = self._pictures
        key = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, pictures)
        planes = _converters.get(key, lambda: _Converter(frame, pictures))(frame)
        if len(planes) == 3:
            return bytes(simplejpeg.encode_jpeg_yuv_planes(*planes, quality=pictures.quality))
        rgb = np.ascontiguousarray(planes[0])
        if pictures.image_format == "png":
            return encode_png(rgb)
        return bytes(simplejpeg.encode_jpeg(rgb, pictures.quality, colorsubsampling=pictures.subsampling))

    def from_stored(self, data: bytes) -> bytes:
        with open_picture(data) as picture:
            if self._can_copy(picture, data):
                return data
            if (
                (picture.format, picture.mode) == ("PNG", "RGB")
                and "exif" not in picture.info
                and not self._camera.is_depth
            ):
                return self.from_video(_decode_png(data))
            ImageOps.exif_transpose(picture, in_place=True)
            if self._camera.is_depth:
                depth = np.asarray(picture if picture.mode in DEPTH_MODES else picture.convert("L"), np.float32)
                in_metres = self._camera.detail("depth_unit", "m" if picture.mode == "F" else "mm") == "m"
                return self._depth(_whole_millimetres(depth * 1000 if in_metres else depth))
            if picture.mode in DEPTH_MODES:
                message = 'its picture is depth. Set "is_depth_map": true under its `info` in meta/info.json.'
                raise RobobakeError(message, "damaged picture")
            rgb = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
        return self.from_video(av.VideoFrame.from_ndarray(rgb, format="rgb24"))

    def _can_copy(self, picture: Image.Image, data: bytes) -> bool:
        if self._camera.is_depth:
            wanted, plain = "png", picture.mode == "I;16" and self._camera.detail("depth_unit") != "m"
        else:
            wanted, plain = self._pictures.image_format, picture.mode == "RGB"
        name, ending = _ENDINGS[wanted]
        if not plain or picture.format != name or picture.size != self._pictures.fit(*picture.size):
            return False
        if not data.endswith(ending):
            return False
        if name == "PNG":
            with open_picture(data) as copy:
                copy.verify()  # its checksums, which is far cheaper than its pixels
        return "exif" not in picture.info or picture.getexif().get(ExifTags.Base.Orientation, 1) == 1

    def _depth(self, millimetres: NDArray[np.uint16]) -> bytes:
        # Averaging across an edge would invent surfaces between an object and what is behind it.
        picture = Image.fromarray(millimetres)
        return encode_png(np.asarray(picture.resize(self._pictures.fit(*picture.size), Image.Resampling.NEAREST)))


class _Converter:
    """Resizes frames of one kind, and brings their colours to JPEG's: full-range BT.601 planes, or else RGB."""

    def __init__(self, frame: av.VideoFrame, pictures: Pictures) -> None:
        width, height = pictures.fit(frame.width, frame.height)
        resized = (width, height) != (frame.width, frame.height)
        steps = [("scale", f"{width}:{height}:flags={'area' if resized else 'bilinear'}")]
        if (
            (pictures.image_format, pictures.subsampling, frame.format.name) == ("jpg", "420", "yuv420p")
            and frame.colorspace in _MATRICES
            and width % 2 == height % 2 == 0
        ):
            # This filter has SIMD code for what takes the scaler four to ten times as long.
            source = f"ispace={_MATRICES[frame.colorspace]}:irange={'pc' if frame.color_range == _FULL_RANGE else 'tv'}"
            steps += [("format", "yuv420p"), ("colorspace", f"iall=bt709:all=bt709:{source}:space=bt470bg:range=pc")]
        else:
            steps += [("format", "rgb24")]
        self._graph = graph = av.filter.Graph()
        self._input = graph.add(
            "buffer",
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
            f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}",
        )
        self._output = graph.add("buffersink")
        graph.link_nodes(self._input, *(graph.add(name, f"{it}:threads=1") for name, it in steps), self._output)
        graph.configure()

    def __call__(self, frame: av.VideoFrame) -> list[NDArray[np.uint8]]:
        self._input.push(frame)
        result: Any = self._output.pull()
        if len(result.planes) == 1:
            return [result.to_ndarray()]
        return [np.ndarray((it.height, it.width), np.uint8, it, strides=(it.line_size, 1)) for it in result.planes]


def _decode_png(data: bytes) -> av.VideoFrame:
    """LeRobot stores RGB PNG, which FFmpeg decodes in three quarters of Pillow's time."""
    decoder: Any = _png_decoders.get("png", lambda: av.CodecContext.create("png", "r"))
    if not decoder.is_open:
        decoder.thread_count, decoder.options = 1, {"err_detect": "explode+crccheck"}
    packet: Any = av.Packet(data)
    packet.is_keyframe = True  # or else it would be added to the picture before it
    try:
        frames: list[av.VideoFrame] = decoder.decode(packet)
    except av.FFmpegError as error:
        _png_decoders.forget("png")
        raise ValueError(error.strerror) from None
    (frame,) = frames
    return frame


def _depth_table(camera: Feature) -> NDArray[np.uint16]:
    """Millimetres for each of the 4096 codes, which LeRobot spaces evenly in depth or in log(depth + shift)."""
    try:
        near, far, shift = (
            float(camera.detail(*it)) for it in (("depth_min", 0.01), ("depth_max", 10), ("shift", 3.5))
        )
        logarithmic = camera.detail("use_log", True)
        low, high = (math.log(near + shift), math.log(far + shift)) if logarithmic else (near, far)
    except (TypeError, ValueError):
        raise RobobakeError("its depth_min, depth_max or shift in meta/info.json is not valid.", "metadata") from None
    metres = np.arange(4096, dtype=np.float32) * ((high - low) / 4095) + low
    if logarithmic:  # NumPy's float32 exp is inexact enough to put a few codes a millimetre off
        metres = np.exp(metres.astype(np.float64)).astype(np.float32) - shift
    return _whole_millimetres(metres.clip(near, far) * 1000)


def _whole_millimetres(depth: NDArray[Any]) -> NDArray[np.uint16]:
    whole: NDArray[np.uint16] = np.rint(np.nan_to_num(depth, posinf=0)).clip(0, 65535).astype(np.uint16)
    return whole
