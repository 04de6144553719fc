"""What runs inside each process of the local pool."""

import gc
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000  # samples are many small objects, with no cycles among them

_open_files: dict[Callable[..., Any], Any] = {}  # those of the step that this process is working on


def start(watched: Connection) -> None:
    """Set the process up. It ends when the pipe closes, as it does when the driver stops the pool or is killed."""

    def exit_with_driver() -> None:
        watched.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_driver, daemon=True).start()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def run_step(step: Callable[..., Any], job: Any, task: Any) -> Any:
    """Run one task. As in Beam, a step's open files last from its first task to its last."""
    # The driver imports this module before it starts the fork server, so it must stay light.
    from robobake.transforms.source.open_files import OpenFiles
    from robobake.transforms.steps import run_task

    if step not in _open_files:
        _open_files.clear()
        _open_files[step] = OpenFiles()
    result = run_task(step, job, task, _open_files[step])
    gc.collect()  # a parquet footer is one cycle of a few objects, which holds many megabytes
    return result
