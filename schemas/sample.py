"""The members of a sample: what each holds, and its name in the tar."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import xxhash
from msgspec import Struct, structs

from robobake.schemas.dataset import Feature
from robobake.schemas.settings import Settings

MAX_MEMBER_NAME = 100  # what a USTAR header holds without the extensions that some readers lack
MAX_NAME = 40  # of the build's name, which begins every key
_KEY_NUMBERS = len("_1234567_1234567.")  # the episode and the frame, between the build's name and a suffix


class SampleJson(Struct, frozen=True, omit_defaults=True):
    """A sample's `KEY.json`, with its fields in the order in which a build writes them."""

    messages: list[dict[str, Any]]
    message_streams: list[str]  # one for each message
    target_message_indices: list[int]  # the messages to train on
    branch: str | None  # the blend's component; None without a blend, and for a fallback
    fallback: bool  # whether the recipe rendered nothing, so that the task stands in
    task: str
    episode_index: int
    index: int  # of the frame in the dataset
    frame_index: int  # of the frame in its episode
    timestamp: float
    features: dict[str, Any] | None = None  # the text columns; left out when there are none
    # Only in a mixture:
    dataset: str | None = None
    embodiment: str | None = None
    fps: float | None = None
    missing_cameras: list[str] | None = None  # the slots that hold a black picture
    widths: dict[str, int] | None = None  # of each padded feature, before padding


class Member(Struct, frozen=True, omit_defaults=True):
    """One file of every sample, named `KEY.<suffix>`."""

    suffix: str
    kind: Literal["json", "picture", "depth", "array", "padding"]
    feature: str = ""
    offset: int | None = None  # a picture's place in its camera's window

    @property
    def is_picture(self) -> bool:
        """Whether it comes from a camera, of colour or of depth."""
        return self.kind in ("picture", "depth")


def nearest_pictures(members: Iterable[Member]) -> dict[str, Member]:
    """For each camera, the picture nearest the sample's own frame. Of two that are equally near, the later member."""
    pictures = [member for member in members if member.is_picture]
    farthest_first = sorted(pictures, key=lambda member: -abs(member.offset or 0))
    return {member.feature: member for member in farthest_first}


def key_prefix(name: str) -> str:
    """A name as it can stand in a key: readers cut keys at the first dot, and some lower their case."""
    safe_name = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).lstrip("-_")
    if not name.isascii():  # what was dropped may be all that tells it from another name
        ending = "-" + xxhash.xxh32_hexdigest(name.encode(errors="surrogatepass"))
        return (safe_name[: MAX_NAME - len(ending)].rstrip("-_") or "dataset") + ending
    if len(name) != MAX_NAME or safe_name != name:  # a prefix that was cut short before stays as it is
        safe_name = safe_name.rstrip("-_")
    return safe_name[:MAX_NAME] or "dataset"


def name_members(features: Mapping[str, Feature], settings: Settings) -> tuple[Member, ...]:
    """The members of every sample of a build, in order, with distinct suffixes that any reader finds."""
    unnamed: list[Member] = []
    for name, feature in features.items():
        unnamed += _members_with_tails(name, feature, settings)
    stems = {name: _stem(name) for name in features}
    uses = Counter(stems[member.feature] + member.suffix for member in unnamed)
    room = MAX_MEMBER_NAME - len(settings.name or "") - _KEY_NUMBERS

    members = [Member("json", "json")]
    for member in unnamed:
        stem = stems[member.feature]
        suffix = stem + member.suffix
        if not stem or uses[suffix] > 1 or len(suffix) > room:
            suffix = _hashed_suffix(member, stem, room)
        members.append(structs.replace(member, suffix=suffix))
    return tuple(members)


def _stem(feature_name: str) -> str:
    return re.sub(r"[^a-z0-9_.-]+", "_", feature_name.lower()).lstrip("_.")


def _hashed_suffix(member: Member, stem: str, room: int) -> str:
    """A suffix of at most `room` characters, which the hash of the feature's name keeps distinct."""
    ending = f"-{xxhash.xxh32_hexdigest(member.feature.encode())}{member.suffix}"
    return (stem or "feature")[: room - len(ending)] + ending


def _members_with_tails(name: str, feature: Feature, settings: Settings) -> Iterator[Member]:
    """A feature's members, each with only the tail of its suffix."""
    window = settings.windows.get(name)
    if feature.is_camera:
        kind: Literal["depth", "picture"] = "depth" if feature.is_depth else "picture"
        extension = "png" if feature.is_depth else settings.pictures.image_format
        if window:
            for offset in window.offsets:
                yield Member(f"_t{offset}.{extension}", kind, name, offset)
        else:
            yield Member(f".{extension}", kind, name)
    elif not feature.is_text:
        yield Member(".npy", "array", name)
    if window:
        yield Member("_is_pad.npy", "padding", name)
