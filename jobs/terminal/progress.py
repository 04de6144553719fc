"""A build's progress: a bar on a terminal, and now and then a line in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from tqdm import tqdm

from robobake.schemas.errors import RobobakeError
from robobake.transforms.output.folder import Folder
from robobake.transforms.shards.planning import read_progress

_FORMAT = "{desc} {percentage:3.0f}% {bar} {n:,}/{total:,}, {rate_noinv_fmt}, {remaining} left"
_LINE_EVERY = 10.0


@contextlib.contextmanager
def showing_progress(folder: Folder, local: bool) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_watch, args=(folder, local, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(0.5)


def _watch(folder: Folder, local: bool, stop: threading.Event) -> None:
    terminal = sys.stderr.isatty()
    pause = shortest = 0.2 if local and terminal else 2.0
    began = logged = time.monotonic()
    firsts: dict[str, tuple[float, int]] = {}  # when each stage was first seen, and how far it was
    while not stop.wait(pause):
        now = time.monotonic()
        try:
            progress = read_progress(folder)
        except RobobakeError:  # the build itself will say what is wrong with the store
            continue
        pause = max(shortest, 50 * (time.monotonic() - now))  # listing a large build is not free
        if progress is None:
            line = f"Rendering and checking, {tqdm.format_interval(now - began)}"
        else:
            encoding = progress.encoded < progress.samples
            stage, unit = ("Encoding", " samples") if encoding else ("Writing", " shards")
            done, total = (progress.encoded, progress.samples) if encoding else (progress.written, progress.shards)
            since, before = firsts.setdefault(stage, (now, done))
            shape = _FORMAT if terminal else _FORMAT.replace("{bar} ", "")
            line = tqdm.format_meter(done, total, now - since, 79, stage, unit=unit, bar_format=shape, initial=before)
        if terminal:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif now - logged >= _LINE_EVERY:
            logged = now
            print(line, file=sys.stderr)
    if terminal:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
