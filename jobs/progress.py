"""A build's progress bar."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from robobake.schemas.errors import RobobakeError
from robobake.transforms.folder import Folder
from robobake.transforms.planning import read_progress

_FORMAT = "{desc} {percentage:3.0f}% {bar} {n:,}/{total:,}, {rate_noinv_fmt}, {remaining} left"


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
    pause = shortest = 0.1 if terminal and local else 2.0 if terminal else 10.0
    bar: Any = tqdm(desc="Checking", bar_format="{desc} {elapsed}", leave=False, disable=not terminal)
    stage = "Checking"
    while not stop.wait(pause):
        started = time.monotonic()
        try:
            progress = read_progress(folder)
        except RobobakeError:  # the build itself will say what is wrong with the store
            continue
        pause = max(shortest, 50 * (time.monotonic() - started))  # listing a large build is not free
        if progress is None:
            bar.refresh()
            continue
        if progress.encoded < progress.samples:
            now, unit, done, total = "Encoding", " samples", progress.encoded, progress.samples
        else:
            now, unit, done, total = "Writing", " shards", progress.written, progress.shards
        if now != stage:
            bar.close()
            stage = now
            bar = tqdm(
                desc=now,
                total=total,
                initial=done,
                unit=unit,
                bar_format=_FORMAT,
                leave=False,
                smoothing=0.05,
                disable=not terminal,
                mininterval=0,
            )
            since, before = time.monotonic(), done
        if terminal:
            bar.update(done - bar.n)
        else:
            say = tqdm.format_meter(
                done,
                total,
                time.monotonic() - since,
                prefix=now,
                unit=unit,
                bar_format=_FORMAT.replace("{bar} ", ""),
                initial=before,
            )
            print(say, file=sys.stderr)
    bar.close()
