"""The members of a sample: what each holds, and its name in the tar."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

import xxhash
from msgspec import Struct, structs

from robobake.schemas.dataset import Feature
from robobake.schemas.settings import Settings

MAX_MEMBER_NAME = 100  # what a USTAR header holds without the extensions that some readers lack
MAX_NAME = 40
_KEY_NUMBERS = len("_1234567_1234567.")


class Member(Struct, frozen=True, omit_defaults=True):
    """One file of every sample, named `KEY.<suffix>`."""

    suffix: str
    kind: Literal["json", "picture", "depth", "array", "padding"]
    feature: str = ""
    offset: int | None = None  # a picture's place in its camera's window

    @property
    def is_picture(self) -> bool:
        return self.kind in ("picture", "depth")


def key_prefix(name: str) -> str:
    """A name as it can stand in a key: readers cut keys at the first dot, and some lower their case."""
    return re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-_")[:MAX_NAME] or "dataset"


def name_members(features: Mapping[str, Feature], settings: Settings) -> tuple[Member, ...]:
    """The members of every sample of a build, in order, with distinct suffixes that any reader finds."""
    wanted = [each for name, feature in features.items() for each in _members(name, feature, settings)]
    room = MAX_MEMBER_NAME - len(settings.name or "") - _KEY_NUMBERS
    stems = {name: re.sub(r"[^a-z0-9_.-]+", "_", name.lower()).lstrip("_.") for name in features}
    uses = Counter(stems[member.feature] + member.suffix for member in wanted)
    members = [Member("json", "json")]
    for member in wanted:
        stem, tail = stems[member.feature], member.suffix
        if not stem or uses[stem + tail] > 1 or len(stem + tail) > room:
            mark = "-" + xxhash.xxh32_hexdigest(member.feature.encode())
            stem = (stem or "feature")[: room - len(mark + tail)] + mark
        members.append(structs.replace(member, suffix=stem + tail))
    return tuple(members)


def _members(name: str, feature: Feature, settings: Settings) -> Iterator[Member]:
    """A feature's members, each with only the tail of its suffix."""
    window = settings.windows.get(name)
    if feature.is_camera:
        kind: Literal["depth", "picture"] = "depth" if feature.is_depth else "picture"
        extension = "png" if feature.is_depth else settings.pictures.image_format
        if window:
            yield from (Member(f"_t{offset}.{extension}", kind, name, offset) for offset in window.offsets)
        else:
            yield Member(f".{extension}", kind, name)
    elif not feature.is_text:
        yield Member(".npy", "array", name)
    if window:
        yield Member("_is_pad.npy", "padding", name)
