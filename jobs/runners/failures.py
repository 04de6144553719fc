"""Getting robobake's errors back from a runner, with their types."""

import re
from collections.abc import Iterable

from robobake.schemas.errors import EnvironmentalError, RobobakeError, UnreadableFileError, error_types
from robobake.storage import Store

_STEP_SUFFIX = " [while running"  # Beam appends it, with the step's name
_LONGEST_LINE = 400
_JAVA_FRAME = re.compile(r"\s+(at |\.\.\. \d+ more)")
_MISSING_MODULE = re.compile(r"No module named '(\w+)")


class RunnerError(EnvironmentalError):
    """The runner cannot do the job, or has failed. That says nothing about any dataset."""


def own_error(error: Exception) -> RobobakeError | None:
    """The error that a step raised, if it was one of robobake's. A cluster reports only its type's name and text."""
    if isinstance(error, RobobakeError):
        return type(error)(str(error).partition(_STEP_SUFFIX)[0], error.kind)
    types = error_types()
    names = "|".join(types)
    pattern = rf"(?s)\b({names}): ((?:(?!\b(?:{names}): ).)*?){re.escape(_STEP_SUFFIX)}"
    reported = re.findall(pattern, f"{type(error).__name__}: {error}")
    if not reported:
        return None
    name, message = reported[-1]
    return types[name](message)


def would_recur(error: RobobakeError | None) -> bool:
    """Whether another try on another worker is sure to fail in the same way."""
    return error is not None and type(error) not in (EnvironmentalError, UnreadableFileError)


def runner_failure(error: Exception, stores: Iterable[Store]) -> RunnerError:
    """Any other failure of a cluster, cut down to its first line and its last cause."""
    text = f"{type(error).__name__}: {error}"
    for store in stores:
        text = store.redact(text)
    missing = _MISSING_MODULE.search(text)
    if missing:
        way_out = "Install robobake on them as it is on this machine, with the same extras, and run the command again."
        return RunnerError(f"The runner's workers have no module named {missing[1]}. {way_out}")
    lines = [line.strip() for line in text.splitlines() if re.search(r"\w", line) and not _JAVA_FRAME.match(line)]
    ends = dict.fromkeys(line[:_LONGEST_LINE] for line in (lines[0], lines[-1]))
    return RunnerError(f"The runner failed: {' ... '.join(ends)}\nRun the same command to resume.")
