"""Writing PNG. With one fixed filter and ISA-L's deflate it is several times faster than Pillow, and no larger."""

import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_UP = 2  # the filter that stores each byte's difference from the one above


def encode_png(pixels: NDArray[Any]) -> bytes:
    """8-bit RGB of shape (height, width, 3), or 16-bit grey of shape (height, width)."""
    height, width = pixels.shape[:2]
    bits, colour_type = (8, 2) if pixels.ndim == 3 else (16, 0)
    rows = np.ascontiguousarray(pixels, f">u{bits // 8}").view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = struct.pack(">IIBBxxx", width, height, bits, colour_type)
    return (
        _SIGNATURE
        + _chunk(b"IHDR", header)
        + _chunk(b"IDAT", isal_zlib.compress(filtered.data, 2))
        + _chunk(b"IEND", b"")
    )


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + kind + data + isal_zlib.crc32(data, isal_zlib.crc32(kind)).to_bytes(4)
