"""`robobake`, with the time of each task written to a file: python -m benchmarks.traced FILE ARGUMENTS."""

import atexit
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robobake.jobs.cli import run
from robobake.jobs.runners.pool import Pool
from robobake.jobs.runners.worker import run_step


def timed_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A task's result, and the seconds that it took in its worker."""
    started = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - started


def trace(log: Path) -> None:
    """Time every task that the local pool is given, and write the times to `log` at exit, by stage."""
    task_seconds: dict[str, list[float]] = {}

    def submit_timed(pool: Pool, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        wait = pool.call(timed_call, run_step, function, *arguments)

        def result() -> Any:
            value, seconds = wait()
            task_seconds.setdefault(function.__name__, []).append(seconds)
            return value

        return result

    Pool.submit = submit_timed
    atexit.register(lambda: log.write_text(json.dumps(task_seconds)))


if __name__ == "__main__":
    trace(Path(sys.argv.pop(1)))
    run()
