"""Errors keep their types on the way back from a runner."""

import pytest

from robobake.jobs.runners.failures import own_error, runner_failure
from robobake.schemas import errors
from robobake.storage import open_store

NAMES = ["RobobakeError", "RecipeError", "EpisodeError", "MissingDataError", "SourceChangedError", "DamageFoundError"]
MESSAGE = "Episode 3, frame 2: it is wrong.\nRestore it [if you can]."


def reported(name, message):
    return (
        'Traceback (most recent call last):\n  File "steps.py", line 28, in run_task\n'
        f"robobake.schemas.errors.{name}: {message} [while running 'Bake/Encode']\n"
    )


@pytest.mark.parametrize("name", NAMES)
def test_an_error_is_recovered_from_a_clusters_text(name):
    text = f"Pipeline failed in state FAILED: java.lang.RuntimeException: {reported(name, MESSAGE)}\tat org.apache"
    error = own_error(RuntimeError(text))
    assert type(error) is getattr(errors, name)
    assert str(error) == MESSAGE


def test_of_chained_errors_the_one_that_left_the_step_counts():
    text = "EpisodeError: first\n\nDuring handling of the above exception:\n\n" + reported("SourceChangedError", "last")
    error = own_error(RuntimeError(text))
    assert type(error) is errors.SourceChangedError
    assert str(error) == "last"


def test_an_error_from_this_process_loses_only_the_steps_name():
    error = own_error(errors.EpisodeError(f"{MESSAGE} [while running 'Bake']", "damaged video"))
    assert type(error) is errors.EpisodeError
    assert str(error) == MESSAGE
    assert error.kind == "damaged video"


def test_any_other_failure_is_the_environments_and_is_short_and_without_secrets():
    failure = RuntimeError("Job failed\n" + "\tat org.apache\n" * 500 + "KeyError: hunter22 [while running 'Bake']")
    assert own_error(failure) is None
    error = runner_failure(failure, [open_store("memory://out", {"memory": {"secret": "hunter22"}})])
    assert isinstance(error, errors.EnvironmentalError)
    assert "Job failed ... KeyError: ***" in str(error)
    assert "org.apache" not in str(error)
