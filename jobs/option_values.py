"""Reading the values of options that are more than a word or a number. Each parser is an argparse `type`."""

import argparse
import contextlib
import json
import re
from typing import Any, NamedTuple

from robobake.schemas.conditions import Condition, Idle
from robobake.schemas.settings import Window

_BEYOND_ANY_EPISODE = 2**62  # where a range without an end stops
_CREDENTIAL_KEY = "key|secret|pass"


class FeatureWindow(NamedTuple):
    """One `--window`."""

    feature: str
    window: Window


class StorageOption(NamedTuple):
    """One `--storage-option`."""

    protocol: str
    key: str
    value: Any


def parse_names(text: str) -> tuple[str, ...]:
    """Names between commas, as in `front,wrist`."""
    names = (name.strip() for name in text.split(","))
    return tuple(name for name in names if name)


def parse_workers(text: str) -> int:
    """A number of processes, from 1 to 999."""
    match = _match(r"[1-9]\d{0,2}", text, example="8, from 1 to 999")
    return int(match[0])


def parse_port(text: str) -> int:
    """A TCP port."""
    port = int(_match(r"[1-9]\d{0,4}", text, example="50000")[0])
    if port > 65535:
        raise argparse.ArgumentTypeError("a port is at most 65535")
    return port


def parse_size(text: str) -> tuple[int, int]:
    """A width and a height, as in `224x224`."""
    match = _match(r"(?P<width>\d+)[xX×](?P<height>\d+)", text, example="224x224")
    return int(match["width"]), int(match["height"])


def parse_episodes(text: str) -> tuple[tuple[int, int], ...]:
    """Episodes and ranges of them, as in `0:100,205`. Each becomes a half-open range."""
    return tuple(_episode_range(entry) for entry in text.split(","))


def parse_condition(text: str) -> Condition:
    """A condition of `--where`."""
    try:
        return Condition.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def parse_idle(text: str) -> Idle:
    """A threshold, perhaps after a feature, as in `action=0.001`."""
    match = _match(r"((?P<feature>.+)=)?(?P<threshold>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)", text, "0.001 or action=0.001")
    threshold = float(match["threshold"])
    return Idle(threshold, match["feature"].strip()) if match["feature"] else Idle(threshold)


def parse_window(text: str) -> FeatureWindow:
    """A feature and a range of frame offsets, as in `action=0:50`."""
    pattern = r"(?P<feature>.+)=(?P<start>-?\d+):(?P<stop>-?\d+)(?::(?P<step>-?\d+))?"
    match = _match(pattern, text, example="action=0:50")
    window = Window(start=int(match["start"]), stop=int(match["stop"]), step=int(match["step"] or 1))
    return FeatureWindow(match["feature"], window)


def parse_language(text: str) -> tuple[str, str]:
    """A style and a column, as in `subtask=step_text`."""
    match = _match(r"([\w-]+)=(.+)", text, example="subtask=COLUMN")
    return match[1], match[2]


def parse_storage_option(text: str) -> StorageOption:
    """An fsspec option, as in `s3.endpoint_url=URL`. A value that is JSON is read as JSON."""
    match = _match(r"(\w+)\.(\w+)=(.*)", text, example="s3.endpoint_url=URL")
    protocol, key, value = match.groups()
    is_credential = re.search(_CREDENTIAL_KEY, key) and not value.startswith("{")
    if not is_credential:  # a password of digits is still text
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    return StorageOption(protocol, key, value)


def _episode_range(text: str) -> tuple[int, int]:
    match = _match(r"(?P<single>\d+)|(?P<start>\d*):(?P<stop>\d*)", text, example="0:100,205")
    if match["single"]:
        episode = int(match["single"])
        return episode, episode + 1
    return int(match["start"] or 0), int(match["stop"] or _BEYOND_ANY_EPISODE)


def _match(pattern: str, text: str, example: str) -> re.Match[str]:
    match = re.fullmatch(pattern, text.strip(), re.ASCII | re.DOTALL)
    if not match:
        raise argparse.ArgumentTypeError(f"write it like {example}")
    return match
