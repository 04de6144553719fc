"""Numbers and times as people and spreadsheets write them. Each function raises `ValueError` with what to do."""

import datetime
import math
import re
from collections.abc import Iterable

_SPACES_IN_NUMBER = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}\b)")
_WHOLE = re.compile(r"\+?(?P<digits>\d{1,18})([.,]0*)?")
_SCIENTIFIC = re.compile(r"(?P<first>\d)([.,](?P<rest>\d{1,17}))?[eE]\+?(?P<exponent>\d{1,2})")
_DECIMAL = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,])\d{3}((?P=mark)\d{3})*)((?!(?P=mark))[.,](?P<fraction>\d+))?"
)
_ONE_GROUP = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}")  # a decimal, or a number of thousands
_CLOCK = re.compile(r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d([.,]\d+)?)")
_SECONDS_UNIT = re.compile(r"\s*(s|secs?|seconds)$", re.IGNORECASE)


def whole_number(value: object) -> int:
    """An episode's or a frame's number."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = _SPACES_IN_NUMBER.sub("", str(value))
    if isinstance(value, str) and _ONE_GROUP.fullmatch(text) and text.endswith("000"):
        raise ValueError(f"could be {text[:-4]} or {text[:-4]}000. Write it with digits alone")
    plain = _WHOLE.fullmatch(text)
    if plain:
        return int(plain["digits"])
    scientific = _SCIENTIFIC.fullmatch(text)
    if scientific:
        rest = scientific["rest"] or ""
        exponent = int(scientific["exponent"])
        if len(rest) < exponent:
            raise ValueError("may have been rounded. Write it with all its digits")
        if not rest[exponent:].strip("0"):
            return int(scientific["first"] + rest[:exponent])
    grouped = _GROUPED.fullmatch(text) if isinstance(value, str) else None
    if grouped and not (grouped["fraction"] or "").strip("0"):
        return int(grouped["whole"].replace(grouped["mark"], ""))
    raise ValueError("is not a whole number from 0 up. Write it like 12")


class Times:
    """Reads the times of one file. Where one could mean two things, the file's other times may settle it."""

    def __init__(self, all_times: Iterable[object]) -> None:
        self._decimal_marks: set[str] = set()
        self._has_commas = False
        self._has_true_hours = False
        for text in (_bare(time) for time in all_times if isinstance(time, str)):
            self._has_commas |= "," in text
            if _DECIMAL.fullmatch(text) and not _ONE_GROUP.fullmatch(text):
                self._decimal_marks.update(mark for mark in ".," if mark in text)
            self._has_true_hours |= text.count(":") == 2 and not text.endswith(":00")

    def seconds(self, value: object, episode_seconds: float) -> float:
        """A number of seconds, or `m:ss`. A reading that lies beyond the episode is no rival to one inside it."""
        if isinstance(value, datetime.timedelta):
            value = value.total_seconds()
        seconds = self._parse(_bare(value), episode_seconds) if isinstance(value, str) else _number(value)
        if not 0 <= seconds < math.inf:
            raise ValueError("is not a time in an episode. Write seconds, like 65.5, or m:ss, like 1:05.5")
        return seconds

    def _parse(self, text: str, episode_seconds: float) -> float:
        clock = _CLOCK.fullmatch(text)
        if clock:
            return self._on_clock(clock)
        one_group = _ONE_GROUP.fullmatch(text)
        if one_group and self._has_commas and self._decimal_marks != {one_group["mark"]}:
            thousands = int(text.replace(one_group["mark"], ""))
            if thousands <= episode_seconds:
                raise ValueError(f"could be {thousands / 1000} or {thousands} seconds. Write it as m:ss")
        if _DECIMAL.fullmatch(text):
            return float(text.replace(",", "."))
        grouped = _GROUPED.fullmatch(text)
        if grouped:
            return float(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}")
        return math.nan

    def _on_clock(self, clock: re.Match[str]) -> float:
        hours = float(clock["hours"] or 0)
        minutes = float(clock["minutes"])
        if clock["hours"] and clock["seconds"] == "00" and (hours or minutes) and not self._has_true_hours:
            raise ValueError(
                f"could be h:mm:ss, or what a spreadsheet makes of {hours:.0f}:{minutes:02.0f}. "
                "Write seconds, or format the column as text and write m:ss"
            )
        return 3600 * hours + 60 * minutes + float(clock["seconds"].replace(",", "."))


def _bare(text: str) -> str:
    return _SPACES_IN_NUMBER.sub("", _SECONDS_UNIT.sub("", text))


def _number(value: object) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(str(value))
    except ValueError:
        return math.nan
