"""Real `robobake` processes, held at an exact step until a test says what happens to them."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAUNCHER = Path(__file__).with_name("launcher.py")

# Patterns of store operations; see the launcher.
RENDERING = r"create .*/runs/.*"
CLAIMING = r"create .*/claim"
ENCODING = r"create .*/encoded-.*"
ASSEMBLING = r"create .*/shard-\d+\.tar"
RECEIPTING = r"create .*/receipt-\d+"
FINISHING = r"create .*/record\.json"
FREEING = r"remove .*/encoded-.*"
SWITCHING = r"create .*/switch"
WITHDRAWING = r"remove manifest\.json"
MOVING = r"move train/.*"
DROPPING = r"remove train/.*"
RECORDING = r"create \.robobake/state"
DESCRIBING = r"create README\.md"
ANNOUNCING = r"create manifest\.json"
CLEANING = r"remove .*/receipt-\d+"
RELEASING = r"remove .*/switch"

_PATIENCE = 120  # seconds


class Halted:
    """A command whose processes are all stopped."""

    def __init__(self, process, marker):
        self.process = process
        self._marker = marker

    def kill(self, workers_too=True):
        """Kill it where it stands, and make sure that it died of that."""
        send = os.killpg if workers_too else os.kill
        send(self.process.pid, signal.SIGKILL)
        self.wait()
        assert self.process.returncode == -signal.SIGKILL

    def go_on(self):
        """Let it run to its end. Gives its stderr."""
        self._marker.unlink()
        return self.wait()

    def wait(self):
        """The same, but the halted operation stays undone. The output ends only when every worker has gone too."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGCONT)
        _, errors = self.process.communicate(timeout=_PATIENCE)
        return errors


@contextlib.contextmanager
def halted(words, pattern, count=1):
    """Run a command up to the `count`th operation that matches. It is an error if that never comes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, LAUNCHER, folder, pattern, count, *words]
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        try:
            _wait_until_stopped(process, f"match {count} of {pattern}")
            yield Halted(process, Path(folder, "halted"))
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()


def kill_at(words, pattern, count=1, workers_too=True):
    with halted(words, pattern, count) as command:
        command.kill(workers_too)


def _wait_until_stopped(process, moment):
    deadline = time.monotonic() + _PATIENCE
    while True:
        changed, status = os.waitpid(process.pid, os.WUNTRACED | os.WNOHANG)
        if changed:
            assert os.WIFSTOPPED(status), f"it ended before {moment}: {process.communicate()}"
            return
        assert time.monotonic() < deadline, f"it never came to {moment}"
        time.sleep(0.01)
