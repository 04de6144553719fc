"""Shared memory in which a worker lends its batches to the trainer, and which it then uses again. Linux only.

Fresh shared memory is most of what a batch costs beside decoding. With torch's own `default_collate`, stacking a
640 × 480 picture takes 0.65 ms of processor time, and decoding it 0.95 ms. Here stacking takes 0.12 ms.
"""

import fcntl
import os
import tempfile
from collections import deque
from collections.abc import Sequence
from typing import IO

import torch

_FILES_KEPT = 32  # enough for the batches of a few cameras that are on their way at once

_files: deque[IO[bytes]] = deque()


def join_in_shared_memory(pieces: Sequence[torch.Tensor]) -> torch.Tensor:
    """The bytes of these tensors, one after another, as a tensor that leaves a worker without another copy."""
    size = sum(piece.nbytes for piece in pieces)
    descriptor = _borrow(size)
    try:
        offset = 0
        for piece in pieces:  # writing to the file spares the page fault for every 4 kB that its mapping would cost
            offset += os.pwrite(descriptor, piece.contiguous().view(torch.uint8).numpy().data, offset)
        if offset < size:
            raise OSError("There is not enough shared memory for a batch.")
        # This is private to torch, which has no public way to share a file by its descriptor. See above for the gain.
        storage = torch.UntypedStorage._new_shared_fd_cpu(descriptor, size)  # type: ignore[attr-defined]
    finally:
        os.close(descriptor)  # torch has a duplicate
    return torch.empty(0, dtype=torch.uint8).set_(storage)


def _borrow(size: int) -> int:
    """A descriptor of a file of this size that no tensor uses.

    It holds a lock, as do its duplicates in any process. So the kernel frees the file for another batch exactly when
    the last view of this one is gone.
    """
    for file in _files:
        descriptor = _open_locked(file) if os.fstat(file.fileno()).st_size == size else None
        if descriptor is not None:
            return descriptor
    if len(_files) == _FILES_KEPT:
        _files.popleft().close()
    file = tempfile.TemporaryFile(dir="/dev/shm")  # noqa: SIM115
    file.truncate(size)
    _files.append(file)
    return _borrow(size)


def _open_locked(file: IO[bytes]) -> int | None:
    """None if the file is locked already."""
    descriptor = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDWR)  # a duplicate would share the lock
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
