"""A lock on a local folder, which holds between the hosts that share it over NFS too."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator

# On NFS a lock on the folder itself would be seen by one host only.
LOCK = ".robobake-lock"

_ATTEMPTS = 5


@contextlib.contextmanager
def lock_folder(folder: str) -> Iterator[bool]:
    """Raise `BlockingIOError` if another process holds the lock. It ends with the process, however that ends.

    Gives False if the disk has no locks, or the folder cannot be written.
    """
    path = os.path.join(folder, LOCK)
    with contextlib.ExitStack() as stack:
        is_locked = _take(path, stack)
        if is_locked:
            stack.callback(_remove, path)  # before it is unlocked, so that the next holder makes a new one
        yield is_locked


def _take(path: str, stack: contextlib.ExitStack) -> bool:
    """The last holder may remove the file between our opening it and our locking it, and then it is opened again."""
    for _ in range(_ATTEMPTS):
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)  # NFS locks only for a writer
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return True
        except BlockingIOError:
            raise
        except OSError as error:
            if error.errno == errno.EACCES:  # if there is a file, it is another user's
                return False
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                break
        stack.close()
    stack.close()
    _remove(path)
    return False


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)
