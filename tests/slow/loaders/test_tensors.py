"""The memory in which pictures are decoded."""

import numpy as np
import torch

from robobake.loaders.tensors import recycled_array


def test_memory_is_used_again_only_when_its_last_view_is_gone():
    view = torch.from_numpy(recycled_array((3, 7, 11), np.uint8))[0]
    address = view.data_ptr()
    other = recycled_array((3, 7, 11), np.uint8)
    assert other.ctypes.data != address
    del view
    assert recycled_array((3, 7, 11), np.uint8).ctypes.data == address
