"""`manifest.json`: what a finished build holds."""

from typing import Any

import msgspec
import xxhash
from msgspec import Struct

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import Problem, RobobakeError
from robobake.schemas.findings import Findings
from robobake.schemas.sample import Member
from robobake.schemas.settings import Settings

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Checksum = xxhash.xxh3_128


class Shard(Struct, frozen=True):
    path: str
    samples: int
    size: int
    checksum: str  # XXH3-128 in hex, as `xxhsum -H2` prints it

    @property
    def index_path(self) -> str:
        """Little-endian uint64 offsets of each sample, then of the end of the last."""
        return f"{self.path}.idx"


class Split(Struct, frozen=True):
    samples: int
    episodes: list[int]
    shards: list[Shard]


class Origin(Struct, frozen=True):
    """The source, described without its location, which could hold credentials."""

    name: str
    identity: str
    revision: str | None
    codebase_version: str
    fps: float
    robot_type: str | None


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    fingerprint: str
    libraries: dict[str, str]
    source: Origin
    recipe: dict[str, Any]
    settings: Settings
    features: dict[str, Feature]
    members: tuple[Member, ...]
    splits: dict[str, Split]
    findings: Findings
    skipped_episodes: list[Problem]
    examples: dict[str, list[tuple[str, int]]]  # by branch: a shard's path, and a sample's number in it
    tasks: dict[int, str]
    tools: list[dict[str, Any]]
    stats: Statistics
    computed_stats: list[str]  # the features whose statistics are not the dataset's own

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]


class _Version(Struct):
    format_version: int


def parse_manifest(data: bytes, place: str) -> Manifest:
    try:
        version = msgspec.json.decode(data, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise RobobakeError(f"{place} has format version {version}. Upgrade robobake to read it.")
        manifest = msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RobobakeError(f"{place} is not a robobake manifest, or is damaged: {error}") from None
    for shard in manifest.shards:
        if shard.path.startswith("/") or ".." in shard.path.split("/"):
            raise RobobakeError(f"{place} lists {shard.path!r}, which is outside its folder.")
    return manifest


def digest(value: object) -> str:
    """A short name for a value that can be written as JSON."""
    return Checksum(msgspec.json.encode(value)).hexdigest()
