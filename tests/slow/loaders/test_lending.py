"""A worker uses a batch's shared memory again, but never while any of it is in use."""

import torch
from torch.utils.data import DataLoader

from robobake.loaders import lending
from robobake.loaders.tensors import stack


def stack_and_count_files(values):
    return stack(values), len(lending._files)


def loader_of(batches):
    """Each batch holds its own number."""
    pictures = [torch.full((3, 100, 100), number // 2, dtype=torch.float32) for number in range(2 * batches)]
    return DataLoader(pictures, batch_size=2, num_workers=1, collate_fn=stack_and_count_files)


def test_a_few_files_serve_a_whole_epoch():
    for number, (batch, files) in enumerate(loader_of(30)):
        assert batch.equal(torch.full((2, 3, 100, 100), float(number)))
        assert 1 <= files <= 6


def test_a_view_that_the_trainer_keeps_is_never_overwritten():
    corners = [batch[1, :, -1, -1] for number, (batch, _) in enumerate(loader_of(90)) if number % 2]
    assert [corner.tolist() for corner in corners] == [[number] * 3 for number in range(1, 90, 2)]
