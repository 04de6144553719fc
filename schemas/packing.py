"""Typed records with NumPy arrays in them, as MessagePack."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")
Array = np.ndarray[Any, Any]  # spelt without `NDArray`, whose alias msgspec cannot follow


def pack(value: object) -> bytes:
    """An array is written as its dtype, shape and bytes."""
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def unpack(data: bytes | memoryview, shape: type[T]) -> T:
    """Arrays come back read-only. Raises `ValueError` on anything but what `pack` wrote."""
    try:
        return msgspec.msgpack.decode(data, type=shape, dec_hook=_unpack_array)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def _pack_array(array: Array) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _unpack_array(_: type, packed: tuple[str, list[int], bytes]) -> Array:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)
