"""The `robobake` command. Everything heavy is imported after the arguments are parsed, so that help is instant."""

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from robobake.jobs.arguments import WRITING_COMMANDS, parse_arguments
from robobake.jobs.runners import NOTHING_WAS_RUN, NothingWasRun
from robobake.jobs.terminal.printing import say
from robobake.schemas.errors import RobobakeError

# Each of these modules has a `command(arguments)` that returns the exit status.
_COMMAND_MODULES = {
    "build": "robobake.jobs.build",
    "check": "robobake.jobs.check",
    "demo": "robobake.jobs.demo.command",
    "export": "robobake.jobs.export",
    "mixture": "robobake.jobs.mixtures.starter",
    "preview": "robobake.jobs.preview.command",
    "recipe": "robobake.jobs.recipe",
    "update": "robobake.jobs.update",
    "verify": "robobake.jobs.verify",
    "workers": "robobake.jobs.runners.worker_pool",
}
# Those that take the place of some of them when DATASET is a mixture file.
_MIXTURE_MODULES = {
    "build": "robobake.jobs.mixtures.build",
    "check": "robobake.jobs.mixtures.check",
    "preview": "robobake.jobs.mixtures.preview",
    "update": "robobake.jobs.mixtures.build",
}
_FAILED = 1
_INTERRUPTED = 128 + signal.SIGINT.value  # as a shell reports it
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = parse_arguments(argv)
    try:
        return _run_command(arguments)
    except RobobakeError as error:
        say(f"robobake: {error}", sys.stderr)
        return _FAILED
    except NothingWasRun:
        say(NOTHING_WAS_RUN)
        return 0
    except FileNotFoundError as error:
        say(f"robobake: {error}. It was there a moment ago; run the command again.", sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        message = "\nrobobake: stopped."
        if arguments.command in WRITING_COMMANDS:
            message += " Finished work is kept: run the same command to go on."
        say(message, sys.stderr)
        return _INTERRUPTED


def run() -> NoReturn:
    """The program's entry point: `main`, with the settings that suit a process of its own."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Searching Beam's modules for garbage, as they load and again at exit, would take a fifth of a short run.
    gc.disable()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        status = _FAILED
    gc.freeze()
    sys.exit(status)


def _run_command(arguments: argparse.Namespace) -> int:
    if hasattr(arguments, "workers"):
        importlib.import_module("robobake.jobs.runners.pool").warm_up()
    module = importlib.import_module(_module_for(arguments))
    if not gc.isenabled():  # `run` paused it for the imports, which are now done
        gc.freeze()
        gc.enable()
    return int(module.command(arguments))


def _module_for(arguments: argparse.Namespace) -> str:
    if arguments.command in _MIXTURE_MODULES:
        from robobake.jobs.mixtures.file import is_mixture_file

        if is_mixture_file(arguments.dataset):
            return _MIXTURE_MODULES[arguments.command]
    return _COMMAND_MODULES[arguments.command]


def _discard_output() -> None:
    """Python flushes stdout at exit, which would fail once more on a pipe that is closed."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stdout.fileno())
