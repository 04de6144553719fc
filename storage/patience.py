"""Sending a request again until it succeeds, for as long as its failure deserves."""

import random
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from robobake.storage.failures import BusyError, NoAnswerError, PassingError, RateLimitError, UnclearError
from robobake.storage.threads import abandonment

T = TypeVar("T")

_LONG_PATIENCE_SECONDS = 600
_SHORT_PATIENCE_SECONDS = 5
_FEWEST_ATTEMPTS = 2
_SECONDS_BETWEEN_LINES = 30
_CLEAR_LINE = "\r\x1b[K"  # a progress bar may be on it

# The longest pause is short, because it is added to what an outage costs.
_BACK_OFF = tenacity.wait_exponential(multiplier=0.1, max=4)
_JITTER = random.SystemRandom()  # the shared generator is a trainer's, which may have seeded it


class Contact:
    """What this process knows of one bucket or server.

    Silence is an outage if the address is known to be right, and else most likely a typing error. A worker takes it
    to be right, since the process that opened the store had an answer before it handed the store on.
    """

    def __init__(self, name: str, redact: Callable[[str], str]) -> None:
        self.was_opened_here = False
        self.has_succeeded = False
        self._name = name
        self._redact = redact
        self._has_answered = False
        self._was_given_up = False
        self._next_line = 0.0

    def patiently(self, request: Callable[[], T]) -> T:
        """Wait out rate limits however long they last, and passing errors for up to ten minutes."""
        abandoned = abandonment()
        if isinstance(sys.exception(), KeyboardInterrupt):  # tidying up after Ctrl-C is not worth a wait
            abandoned.set()
        is_abandoned = tenacity.stop_when_event_set(abandoned)

        def sleep(seconds: float) -> None:
            abandoned.wait(seconds)

        through_outages = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PassingError),
            wait=lambda state: _BACK_OFF(state) * _JITTER.uniform(0.5, 1),
            stop=lambda state: is_abandoned(state) or self._is_out_of_patience(state),
            before_sleep=self._tell_of_outage,
            sleep=sleep,
            reraise=True,
        )
        through_rate_limits = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RateLimitError),
            wait=lambda state: _error_of(state, RateLimitError).seconds + _JITTER.random(),
            stop=is_abandoned,
            before_sleep=self._tell_of_rate_limit,
            sleep=sleep,
            reraise=True,
        )
        result: T = through_rate_limits(through_outages, self._attempt, request)
        return result

    def _attempt(self, request: Callable[[], T]) -> T:
        try:
            result = request()
        except (BusyError, RateLimitError):
            self._has_answered = True
            raise
        except FileNotFoundError:
            self._has_answered = True
            self._was_given_up = False
            raise
        self.has_succeeded = True
        self._has_answered = True
        self._was_given_up = False
        return result

    def _deserves_long_wait(self, error: PassingError) -> bool:
        may_be_mistyped = isinstance(error, NoAnswerError) and self.was_opened_here and not self._has_answered
        return not (may_be_mistyped or self._was_given_up or isinstance(error, UnclearError))

    def _is_out_of_patience(self, state: tenacity.RetryCallState) -> bool:
        waited = state.seconds_since_start or 0
        if not self._deserves_long_wait(_error_of(state, PassingError)):
            return waited >= _SHORT_PATIENCE_SECONDS and state.attempt_number >= _FEWEST_ATTEMPTS
        if waited >= _LONG_PATIENCE_SECONDS:
            self._was_given_up = True  # or each step of tidying up would wait as long again
        return self._was_given_up

    def _tell_of_outage(self, state: tenacity.RetryCallState) -> None:
        error = _error_of(state, PassingError)
        if (state.seconds_since_start or 0) >= _SHORT_PATIENCE_SECONDS and self._deserves_long_wait(error):
            minutes = _LONG_PATIENCE_SECONDS // 60
            self._tell(f"Waiting up to {minutes} minutes for {self._name}: {error.cause} ({error}).", 0)

    def _tell_of_rate_limit(self, state: tenacity.RetryCallState) -> None:
        error = _error_of(state, RateLimitError)
        self._tell(str(error), error.seconds)

    def _tell(self, line: str, seconds_covered: float) -> None:
        """Many requests wait at once, and one line speaks for them all."""
        now = time.monotonic()
        if now >= self._next_line:
            self._next_line = now + (seconds_covered or _SECONDS_BETWEEN_LINES)
            tell(self._redact(line))


def tell(line: str) -> None:
    """Print to stderr, which a local worker shares with its command and a cluster's worker logs."""
    printable = "".join(character for character in line if character.isprintable())
    start = _CLEAR_LINE if sys.stderr.isatty() else ""
    print(f"{start}{printable}\n", end="", file=sys.stderr, flush=True)  # in one write, since workers print at once


def _error_of(state: tenacity.RetryCallState, kind: type[T]) -> T:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, kind)
    return error
