"""Pictures to tensors and tensors to batches, with few copies: together they cost as much as JPEG decoding."""

import os
from typing import Any

import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate, get_worker_info

_LARGE = 1 << 16


def decode_planes(jpeg: memoryview, planes: NDArray[np.uint8]) -> None:
    """Decode into (3, height, width). Shifting whole pixels is vectorised, and picking every third byte is not."""
    pixels = simplejpeg.decode_jpeg(jpeg, "RGBX").view("<u4")[..., 0]
    for number, plane in enumerate(planes):
        if number:
            pixels >>= 8
        np.copyto(plane, pixels, "unsafe")


class _Small(torch.Tensor):
    """Leaves its worker by value and arrives as a plain tensor, since handing over shared memory takes a connection."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        data = self.detach().as_subclass(torch.Tensor).flatten().view(torch.uint8).numpy()
        return _rebuild, (data, self.dtype, tuple(self.shape))


def _rebuild(data: NDArray[np.uint8], dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(data).view(dtype).view(shape)


def stack(values: list[Any]) -> Any:
    """Like `default_collate`, which in a worker stacks into shared memory."""
    first = torch.as_tensor(values[0])
    by_descriptor = torch.multiprocessing.get_sharing_strategy() == "file_descriptor"  # type: ignore[no-untyped-call]
    if get_worker_info() is None or not by_descriptor or len({it.shape for it in values}) > 1:
        return default_collate(values)
    if first.nbytes < _LARGE:
        return torch.stack([torch.as_tensor(value) for value in values]).as_subclass(_Small)
    # Writing to the shared file fills it without a page fault for every 4 kB.
    storage: Any = torch.UntypedStorage._new_shared(first.nbytes * len(values))  # type: ignore[no-untyped-call]
    descriptor, _ = storage._share_fd_cpu_()
    for number, value in enumerate(values):
        data = torch.as_tensor(value, dtype=first.dtype).contiguous().view(torch.uint8).numpy().data
        if os.pwrite(descriptor, data, number * first.nbytes) < first.nbytes:
            raise OSError("There is not enough shared memory for a batch.")
    return first.new_empty(0).set_(storage).view(len(values), *first.shape)
