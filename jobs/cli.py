"""The `robobake` command. Everything heavy is imported after the arguments are parsed, so that help is instant."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from robobake.jobs.arguments import parse_arguments
from robobake.jobs.terminal.printing import say
from robobake.schemas.errors import RobobakeError

_COMMANDS = {
    "build": "robobake.jobs.build",
    "check": "robobake.jobs.check",
    "demo": "robobake.jobs.demo.command",
    "preview": "robobake.jobs.preview.command",
    "recipe": "robobake.jobs.recipe",
    "verify": "robobake.jobs.verify",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = parse_arguments(argv)
    try:
        if hasattr(arguments, "workers"):
            importlib.import_module("robobake.transforms.workers").warm_up()
        module = importlib.import_module(_COMMANDS[arguments.command])
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        return int(module.command(arguments))
    except (RobobakeError, FileNotFoundError) as error:
        vanished = "" if isinstance(error, RobobakeError) else ". It was there a moment ago; run the command again."
        say(f"robobake: {error}{vanished}", sys.stderr)
        return 1
    except KeyboardInterrupt:
        resume = " Finished work is kept: run the same command to go on." if arguments.command == "build" else ""
        say(f"\nrobobake: stopped.{resume}", sys.stderr)
        return 130


def run() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Searching Beam's modules for garbage, as they load and again at exit, would take a fifth of a short run.
    gc.disable()
    gc.set_threshold(50_000)
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    gc.freeze()
    sys.exit(status)
