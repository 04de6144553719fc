"""`.robobake/state`: what the last job knew that readers do not need. Losing it costs time, and nothing else."""

from msgspec import Struct

from robobake.schemas.errors import Problem
from robobake.schemas.hashing import checksum_of
from robobake.schemas.packing import pack, unpack
from robobake.storage import Store

STATE = ".robobake/state"

_CHECKSUM_LENGTH = 32


class Damage(Struct, frozen=True):
    """An episode that could not be decoded. It stays bad for as long as the data behind its pictures is the same."""

    problem: Problem
    pictures: int


class BuildState(Struct, frozen=True):
    """Written after every file that the manifest lists, so that one with a later time has been changed since."""

    manifest: bytes  # a second copy, from which a lost or damaged one is restored
    request: str
    is_fresh: bool  # whether the parts are those that a build from nothing would have
    recipe_lines: list[int]  # of each turn, in the file that the recipe came from
    card_checksum: str  # of the card as it was generated
    stamps: dict[int, int]  # by episode; see `PictureSources.stamp`
    landmarks: dict[int, int]  # the episode that has each
    damage: list[Damage]


def dump_state(state: BuildState) -> bytes:
    """The bytes of the file, which start with their own checksum."""
    data = pack(state)
    return checksum_of(data).encode() + data


def read_state(store: Store) -> BuildState | None:
    """None if it is missing or damaged."""
    return parse_state(store.read_if_present(STATE) or b"")


def parse_state(stored: bytes) -> BuildState | None:
    """None if it is damaged."""
    data = stored[_CHECKSUM_LENGTH:]
    if stored[:_CHECKSUM_LENGTH] != checksum_of(data).encode():
        return None
    return unpack(data, BuildState)
