"""Running one task of one step, with the response to an error that its type calls for, on any runner."""

import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from robobake.schemas.errors import EnvironmentalError, RobobakeError, UnreadableFileError
from robobake.transforms.job import Job
from robobake.transforms.source.open_files import OpenFiles

Task = TypeVar("Task")
Result = TypeVar("Result")
Step = Callable[[Job, Task, OpenFiles], Result]

_PAUSES = (0.2, 1.0, 3.0)  # seconds, before each further try of a file that cannot be read


class Workers(Protocol):
    """Processes on this machine that run tasks."""

    def submit(self, step: Step[Task, Result], job: Job, task: Task) -> Callable[[], Result | None]:
        """Start `run_task`. Returns a function that waits for its result."""

    def call(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """The same for any function."""


def run_task(step: Step[Task, Result], job: Job, task: Task, open_files: OpenFiles) -> Result | None:
    """None means that there is nothing to do: a twin has finished the build, or its dataset has failed in a mixture."""
    folder = job.out
    if folder and folder.mixture and folder.failure():
        return None
    try:
        if folder and folder.has_newer_build() and not folder.is_settled():
            folder.check_claim()
        return _with_retries(step, job, task, open_files)
    except (FileNotFoundError, RobobakeError) as raised:
        error = went_missing(raised) if isinstance(raised, FileNotFoundError) else raised
        if folder and isinstance(error, EnvironmentalError) and folder.is_settled():
            return None
        concerns_every_dataset = type(error) is EnvironmentalError  # such as a full disk
        if not folder or not folder.mixture or concerns_every_dataset:
            raise error from None
        folder.note_failure(error)
        return None


def went_missing(error: FileNotFoundError) -> EnvironmentalError:
    """The error for a file that the build itself wrote or listed."""
    return EnvironmentalError(
        f"{error.filename or str(error)!r} went missing during the build. "
        "Make sure that nothing else uses these folders, then run the command again."
    )


def _with_retries(step: Step[Task, Result], job: Job, task: Task, open_files: OpenFiles) -> Result:
    for pause in _PAUSES:
        try:
            return step(job, task, open_files)
        except UnreadableFileError:
            open_files.close()
            time.sleep(pause)
    return step(job, task, open_files)
