"""Pictures to tensors and tensors to batches, with few copies: together they cost as much as JPEG decoding."""

import io
import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np
import simplejpeg
import torch
from numpy.typing import DTypeLike, NDArray
from PIL import Image
from torch.utils.data import default_collate, get_worker_info

from robobake.loaders.lending import join_in_shared_memory

_MIN_SHARED_BYTES = 1 << 16  # of one sample's value; smaller ones are quicker to copy than to share
_BITS_PER_CHANNEL = 8
_SPARE_BYTES = 256 << 20  # of each size; a batch's worth, or else most of it

_spare_buffers: dict[int, deque[bytearray]] = defaultdict(deque)  # by size


def recycled_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, in memory that is used again once no array or tensor views it.

    The allocator would hand each batch's memory back to the system, and fault it in again for the next.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        buffer = _spare_buffers[size].pop()
    except IndexError:
        buffer = bytearray(size)
    values = np.frombuffer(buffer, dtype)
    weakref.finalize(values, _keep_spare, buffer)
    return values.reshape(shape)


def _keep_spare(buffer: bytearray) -> None:
    spares = _spare_buffers[len(buffer)]
    if len(spares) * len(buffer) < _SPARE_BYTES:
        spares.append(buffer)


def decode_jpeg(jpeg: memoryview, channels: str = "RGB") -> NDArray[np.uint8]:
    """Of shape (height, width, channels)."""
    try:
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(jpeg, channels)
    except ValueError:
        # A camera's own JPEG is copied as it is. simplejpeg refuses stray bytes in a header even when not `strict`.
        pixels = np.array(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert(channels))
    return pixels


def decode_planes(jpeg: memoryview, planes: NDArray[np.uint8]) -> None:
    """Decode into (3, height, width). Shifting whole pixels is vectorised, and picking every third byte is not."""
    pixels = decode_jpeg(jpeg, "RGBX").view("<u4")[..., 0]
    for channel, plane in enumerate(planes):
        if channel:
            pixels >>= _BITS_PER_CHANNEL
        np.copyto(plane, pixels, "unsafe")  # keeps each pixel's lowest byte


def as_byte_tensor(data: memoryview) -> torch.Tensor:
    """A file's bytes, as `torchvision.io.decode_jpeg` takes them."""
    return torch.from_numpy(np.frombuffer(data, np.uint8).copy())


def list_of_files(files: list[torch.Tensor]) -> list[torch.Tensor]:
    """Byte tensors for a batch. They differ in length, so they cannot be stacked."""
    return _SentAsOne(files) if _is_worker_sharing_by_descriptor() else files


class _SentAsOne(list[torch.Tensor]):
    """Leaves its worker as one tensor and arrives as a plain list, since each tensor would take a connection."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _split, (join_in_shared_memory(self), [len(file) for file in self])


def _split(joined: torch.Tensor, sizes: list[int]) -> list[torch.Tensor]:
    return list(torch.split(joined, sizes))


def stack(values: list[Any]) -> Any:
    """Like `default_collate`, which in a worker stacks into shared memory."""
    if not _is_worker_sharing_by_descriptor():
        return default_collate(values)
    shapes = {value.shape for value in values}
    if len(shapes) > 1:
        return default_collate(values)  # for its error
    first = torch.as_tensor(values[0])
    if first.nbytes < _MIN_SHARED_BYTES:
        tensors = [torch.as_tensor(value) for value in values]
        return torch.stack(tensors).as_subclass(_SentByValue)
    joined = join_in_shared_memory([torch.as_tensor(value, dtype=first.dtype) for value in values])
    return joined.view(first.dtype).view(len(values), *first.shape)


def _is_worker_sharing_by_descriptor() -> bool:
    strategy: str = torch.multiprocessing.get_sharing_strategy()  # type: ignore[no-untyped-call]
    return get_worker_info() is not None and strategy == "file_descriptor"


class _SentByValue(torch.Tensor):
    """Leaves its worker by value and arrives as a plain tensor, since handing over shared memory takes a connection."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = self.detach().as_subclass(torch.Tensor)
        data = plain.flatten().view(torch.uint8).numpy()
        return _rebuild, (data, self.dtype, tuple(self.shape))


def _rebuild(data: NDArray[np.uint8], dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(data).view(dtype).view(shape)
