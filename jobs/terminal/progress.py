"""The progress of a build or an export: a bar on a terminal, and now and then a line in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from tqdm import tqdm

from robobake.schemas.errors import RobobakeError
from robobake.transforms.export.folder import count_written
from robobake.transforms.export.job import ExportJob
from robobake.transforms.output.folder import Folder
from robobake.transforms.shards.progress import Progress, read_progress

_BAR_FORMAT = "{desc} {percentage:3.0f}% {bar} {n:,}/{total:,}, {rate_noinv_fmt}, {remaining} left"
_LOG_FORMAT = _BAR_FORMAT.replace("{bar} ", "")
_CLEAR_LINE = "\r\x1b[K"
_WIDTH = 79
_SECONDS_BETWEEN_BARS = 0.2
_SECONDS_BETWEEN_REQUESTS = 2.0
_SECONDS_BETWEEN_LINES = 10.0
_SHARE_OF_TIME_LISTING = 0.02  # listing a large build is not free
_SECONDS_TO_STOP = 0.5


def showing_progress(folders: Sequence[Folder], local: bool) -> contextlib.AbstractContextManager[None]:
    """Watch the builds' staging folders from a thread, for as long as the block lasts."""
    return _showing(lambda meter: meter.build_line(read_progress(folders)), local)


def showing_export_progress(
    job: ExportJob, paths: Collection[str], local: bool
) -> contextlib.AbstractContextManager[None]:
    """The same for an export that is to write these files."""
    return _showing(lambda meter: meter.export_line(count_written(job, paths), len(paths)), local)


@contextlib.contextmanager
def _showing(read_line: Callable[["_Meter"], str], local: bool) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_watch, args=(read_line, local, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_SECONDS_TO_STOP)


class _Meter:
    """Words the progress, with a rate that leaves out what earlier runs did."""

    def __init__(self, bar_format: str) -> None:
        self._format = bar_format
        self._began = time.monotonic()
        self._first_seen: dict[str, tuple[float, int]] = {}  # for each stage: when, and how far it was

    def build_line(self, progress: Progress | None) -> str:
        if progress is None:
            return f"Rendering and checking, {tqdm.format_interval(time.monotonic() - self._began)}"
        if progress.encoded < progress.samples:
            return self._meter("Encoding", " samples", progress.encoded, progress.samples)
        if progress.shards:
            return self._meter("Writing", " shards", progress.written, progress.shards)
        return "Publishing"

    def export_line(self, written: int, files: int) -> str:
        return self._meter("Exporting", " files", written, files) if written < files else "Publishing"

    def _meter(self, stage: str, unit: str, done: int, total: int) -> str:
        now = time.monotonic()
        since, initial = self._first_seen.setdefault(stage, (now, done))
        elapsed = now - since
        return tqdm.format_meter(
            done, total, elapsed, _WIDTH, stage, unit=unit, bar_format=self._format, initial=initial
        )


def _watch(read_line: Callable[[_Meter], str], local: bool, stop: threading.Event) -> None:
    is_terminal = sys.stderr.isatty()
    meter = _Meter(_BAR_FORMAT if is_terminal else _LOG_FORMAT)
    shortest_pause = _SECONDS_BETWEEN_BARS if local else _SECONDS_BETWEEN_REQUESTS
    if not is_terminal:
        shortest_pause = _SECONDS_BETWEEN_REQUESTS
    logged = time.monotonic()
    pause = shortest_pause
    while not stop.wait(pause):
        asked = time.monotonic()
        try:
            line = read_line(meter)
        except RobobakeError:  # the job itself will say what is wrong with the store
            continue
        pause = max(shortest_pause, (time.monotonic() - asked) / _SHARE_OF_TIME_LISTING)
        if is_terminal:
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
        elif asked - logged >= _SECONDS_BETWEEN_LINES:
            logged = asked
            print(line, file=sys.stderr)
    if is_terminal:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
