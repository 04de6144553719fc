"""`robobake`, with all that its driver asks of the workers noted: python -m benchmarks.traced FILE ARGUMENTS."""

import atexit
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from robobake.jobs.cli import run
from robobake.jobs.runners.pool import Pool


class Task(Struct):
    """One task, and how long it took in its worker."""

    step: str
    seconds: float = 0.0


class Event(Struct):
    """The driver hands a task out when it first names it, and waits for it when it names it again."""

    task: int
    driver_seconds: float  # that it worked since the event before


class Trace(Struct):
    """A whole command."""

    tasks: list[Task] = []
    events: list[Event] = []
    waiting_seconds: float = 0.0


def timed_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A task's result, and the seconds that it took in its worker."""
    started = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - started


def trace_pool(log: Path) -> None:
    """Write the `Trace` to `log` at exit. The time before the first event and after the last is not in it."""
    trace = Trace()
    call = Pool.call
    working_since = None

    def note(task: int) -> None:
        nonlocal working_since
        now = time.perf_counter()
        trace.events.append(Event(task, now - (working_since or now)))
        working_since = now

    def traced_call(pool: Pool, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        number = len(trace.tasks)
        trace.tasks.append(Task(step=arguments[0].__name__))
        note(number)
        wait = call(pool, timed_call, function, *arguments)

        def result() -> Any:
            nonlocal working_since
            note(number)
            (value, trace.tasks[number].seconds), waited = timed_call(wait)
            trace.waiting_seconds += waited
            working_since = time.perf_counter()
            return value

        return result

    Pool.call = traced_call
    atexit.register(lambda: log.write_bytes(msgspec.json.encode(trace)))


if __name__ == "__main__":
    trace_pool(Path(sys.argv.pop(1)))
    run()
