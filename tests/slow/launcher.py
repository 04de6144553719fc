"""The `robobake` command, which halts at a chosen store operation: launcher.py FOLDER PATTERN COUNT WORDS...

Operations are spelt `create PATH`, `move TARGET` and `remove PATH`. The one that is the COUNTth to match PATTERN is
written to FOLDER/halted, and all the command's processes are stopped. It waits until that file is deleted, even if
they are continued. A file that is being created has its bytes by then, but not its name.

Each worker of the pool imports this script too, with the same arguments.
"""

import os
import re
import signal
import sys
import time
from pathlib import Path

from robobake.jobs import cli
from robobake.storage import LocalStore, RemoteStore

FOLDER = Path(sys.argv[1])
PATTERN = re.compile(sys.argv[2])
COUNT = int(sys.argv[3])


def count_match():
    """Appending is atomic, so no two processes get the same number."""
    with open(FOLDER / "matches", "ab", buffering=0) as matches:
        matches.write(b".")
        return matches.tell()


def reach(operation):
    if PATTERN.fullmatch(operation) and count_match() == COUNT:
        halted = FOLDER / "halted"
        halted.write_text(operation)
        os.killpg(0, signal.SIGSTOP)
        while halted.exists():
            time.sleep(0.01)


def watch(kind):
    create = kind.create
    move = kind.move
    remove = kind.remove

    def watched_create(store, path, fill, scratch):
        def fill_and_reach(write):
            result = fill(write)
            reach(f"create {path}")
            return result

        return create(store, path, fill_and_reach, scratch)

    def watched_move(store, moves):
        for source, target in moves:
            reach(f"move {target}")
            move(store, [(source, target)])

    def watched_remove(store, paths):
        for path in list(paths):
            reach(f"remove {path}")
            remove(store, [path])

    kind.create = watched_create
    kind.move = watched_move
    kind.remove = watched_remove


watch(LocalStore)
watch(RemoteStore)

if __name__ == "__main__":
    os.setsid()  # so that its signals reach no process but its own
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts by ignoring it
    main = cli.main
    cli.main = lambda: main(sys.argv[4:])
    cli.run()
