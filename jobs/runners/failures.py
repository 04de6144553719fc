"""Getting robobake's errors back from a runner, with their types."""

import re
from collections.abc import Iterable

from robobake.schemas.errors import EnvironmentalError, RobobakeError, error_types
from robobake.storage import Store

_STEP_SUFFIX = " [while running"  # Beam appends it, with the step's name
_LONGEST_LINE = 400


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


def runner_failure(error: Exception, stores: Iterable[Store]) -> EnvironmentalError:
    """Any other failure of a cluster, cut down to its first and last lines."""
    text = f"{type(error).__name__}: {error}"
    for store in stores:
        text = store.redact(text)
    lines = text.strip().splitlines()
    ends = dict.fromkeys(line.strip()[:_LONGEST_LINE] for line in (lines[0], lines[-1]))
    return EnvironmentalError(f"The runner failed: {' ... '.join(ends)}\nRun the same command to resume.")
