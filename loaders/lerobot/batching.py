"""Getting LeRobot's collate function to stack items as `ShardDataset` does, which in a worker is much quicker."""

from typing import Any

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from robobake.loaders.formats import Sample
from robobake.loaders.tensors import stack


class _ToStack(torch.Tensor):
    """A tensor like any other, but for the function that `default_collate` chooses by its type."""

    __torch_function__ = torch.nn.Parameter.__torch_function__  # what is computed from it is a plain tensor


def ready_to_collate(item: Sample) -> Sample:
    """Outside a DataLoader's worker, the item as it is."""
    if get_worker_info() is None:
        return item
    return {key: value.as_subclass(_ToStack) if type(value) is torch.Tensor else value for key, value in item.items()}


def _collate(values: list[torch.Tensor], *, collate_fn_map: object = None) -> Any:
    return stack([value.as_subclass(torch.Tensor) for value in values])


default_collate_fn_map[_ToStack] = _collate  # the way to extend it that `default_collate` documents
