"""Reading and writing PNG faster than Pillow does."""

import struct
from typing import Any

import av
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from robobake.transforms.source.open_files import RecentlyUsed

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = ">IIBBxxx"  # width, height, bits and colour type; then zeros for compression, filtering and interlacing
_COLOUR_TYPE_GREY = 0
_COLOUR_TYPE_RGB = 2
_FILTER_UP = 2  # stores each byte's difference from the one above
_DEFLATE_LEVEL = 2

_decoders: RecentlyUsed[Any] = RecentlyUsed(1)


def encode_png(pixels: NDArray[Any]) -> bytes:
    """8-bit RGB of shape (height, width, 3), or 16-bit grey of shape (height, width).

    With one fixed filter and ISA-L's deflate it is several times faster than Pillow, and no larger.
    """
    height, width = pixels.shape[:2]
    if pixels.ndim == 3:
        bits = 8
        colour_type = _COLOUR_TYPE_RGB
    else:
        bits = 16
        colour_type = _COLOUR_TYPE_GREY
    big_endian = np.ascontiguousarray(pixels, f">u{bits // 8}")
    rows = big_endian.view(np.uint8).reshape(height, -1)
    header = struct.pack(_HEADER, width, height, bits, colour_type)
    compressed = isal_zlib.compress(_filtered(rows).data, _DEFLATE_LEVEL)
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", compressed) + _chunk(b"IEND", b"")


def _filtered(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each row as PNG stores it: the filter's number, then the differences from the row above."""
    height, row_bytes = rows.shape
    filtered = np.empty((height, 1 + row_bytes), np.uint8)
    filtered[:, 0] = _FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return filtered


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return len(data).to_bytes(4) + kind + data + checksum.to_bytes(4)


def decode_png(data: bytes) -> av.VideoFrame:
    """Decode with FFmpeg, which takes three quarters of Pillow's time for RGB. Damage raises `ValueError`."""
    decoder = _decoders.get("png", _new_decoder)
    packet: Any = av.Packet(data)
    packet.is_keyframe = True  # or else it would be added to the picture before it
    try:
        frames: list[av.VideoFrame] = decoder.decode(packet)
    except av.FFmpegError as error:
        _decoders.forget("png")
        raise ValueError(error.strerror) from None
    (frame,) = frames
    return frame


def _new_decoder() -> Any:
    decoder = av.CodecContext.create("png", "r")
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode+crccheck"}  # fail on damage instead of concealing it
    return decoder
