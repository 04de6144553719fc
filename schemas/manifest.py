"""`manifest.json`: what a finished build holds."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import Problem, RobobakeError
from robobake.schemas.findings import Findings
from robobake.schemas.sample import Member
from robobake.schemas.settings import Settings

T = TypeVar("T")

FORMAT_VERSION = 2
MANIFEST = "manifest.json"

_INDEX_ENTRY_BYTES = 8


class ListedFile(Struct, frozen=True):
    """A file of a build, with what shows that it is intact."""

    path: str
    size: int
    checksum: str | None  # XXH3-128 in hex; None for an index of format version 1


class Shard(Struct, frozen=True):
    """A tar file, with the index and the table beside it. Format version 1 has no tables."""

    path: str
    samples: int
    size: int
    checksum: str
    index_checksum: str | None = None
    table_size: int = 0
    table_checksum: str | None = None

    @property
    def index_path(self) -> str:
        """Little-endian uint64 offsets of each sample, then of the end of the last."""
        return f"{self.path}.idx"

    @property
    def table_path(self) -> str:
        """The table that `schemas.table` describes."""
        return table_path(self.path)

    @property
    def files(self) -> list[ListedFile]:
        """The tar, its index and its table."""
        files = [
            ListedFile(self.path, self.size, self.checksum),
            ListedFile(self.index_path, _INDEX_ENTRY_BYTES * (self.samples + 1), self.index_checksum),
        ]
        if self.table_checksum:
            files.append(ListedFile(self.table_path, self.table_size, self.table_checksum))
        return files


class Split(Struct, frozen=True):
    """A folder of shards. `episodes` are those that have samples in it."""

    samples: int
    episodes: list[int]
    shards: list[Shard]


class PartFiles(Struct, frozen=True):
    """The files that describe a part; `schemas.part` has their formats."""

    record: ListedFile
    columns: ListedFile
    statistics: ListedFile

    @property
    def files(self) -> list[ListedFile]:
        """All three."""
        return [self.record, self.columns, self.statistics]


class Part(Struct, frozen=True):
    """Whole episodes of one split, shuffled together into shards of their own."""

    split: str
    number: int  # among the split's parts; with the seed, it decides the order of the samples
    samples: int
    episodes: list[int]
    shards: list[int]  # their numbers in the split, in the order of the part's samples
    files: PartFiles | None  # None in format version 1


class Origin(Struct, frozen=True):
    """The source, described without its location, which could hold credentials."""

    name: str
    identity: str  # a digest of all that the build took from it
    revision: str | None
    codebase_version: str
    fps: float
    robot_type: str | None
    metadata: str | None = None  # a digest of its tasks, statistics and other facts outside the episodes


class Manifest(Struct, frozen=True, kw_only=True):
    """A finished build. `docs/output.md` describes each field."""

    format_version: int = FORMAT_VERSION
    fingerprint: str
    libraries: dict[str, str]
    source: Origin
    recipe: dict[str, Any]
    settings: Settings
    edited_by: str | None = None  # the name of the user's function that the samples went through
    features: dict[str, Feature]
    members: tuple[Member, ...]
    splits: dict[str, Split]
    parts: list[Part] = []
    # By episode, for those that have samples. Both are empty in format version 1.
    episode_samples: dict[int, int] = {}
    episode_tasks: dict[int, int] = {}  # the first that the source's episode table lists, if it is among `tasks`
    findings: Findings
    skipped_episodes: list[Problem]
    examples: dict[str, list[tuple[str, int]]]  # by branch: a shard's path, and a sample's number in it
    tasks: dict[int, str]
    tools: list[dict[str, Any]]
    stats: Statistics
    computed_stats: list[str]  # the features whose statistics are not the dataset's own

    @property
    def shards(self) -> list[Shard]:
        """Those of every split."""
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def files(self) -> list[ListedFile]:
        """The files of every shard and part."""
        files = [file for shard in self.shards for file in shard.files]
        for part in self.parts:
            files += part.files.files if part.files else []
        return files

    def shards_of(self, part: Part) -> list[Shard]:
        """In the order of the part's samples."""
        return [self.splits[part.split].shards[number] for number in part.shards]


class NewerFormatError(RobobakeError):
    """A later release wrote the build, so this one must neither read nor mend it."""


class MixtureError(RobobakeError):
    """The folder holds a mixture, where one build was wanted."""


class Format(Struct, frozen=True):
    """What every manifest says about itself."""

    format_version: int
    kind: str = "build"


def shard_path(split: str, number: int) -> str:
    """Where a shard is, inside its build."""
    return f"{split}/shard-{number:06d}.tar"


def table_path(shard: str) -> str:
    """Where the table of the shard with this path is."""
    return f"{shard}.npy"


def main_split(samples: Mapping[str, int]) -> str:
    """The split that `--shards` and the statistics are about, given each one's size: `train`, or else the largest."""
    if samples.get("train"):
        return "train"
    return max(sorted(samples), key=samples.__getitem__)


def check_format_version(data: bytes, place: str) -> Format:
    """Raise unless this release can read the manifest. `place` is what errors call it."""
    found = _decode(data, Format, place)
    if found.format_version > FORMAT_VERSION:
        raise NewerFormatError(f"{place} has format version {found.format_version}. Upgrade robobake to read it.")
    return found


def parse_manifest(data: bytes, place: str) -> Manifest:
    """Read a build's manifest, of any released format."""
    if check_format_version(data, place).kind == "mixture":
        raise MixtureError(f"{place} is that of a mixture. Give a mixture file, or one of the folders beside it.")
    manifest = _decode(data, Manifest, place)
    if manifest.format_version == 1:
        manifest = structs.replace(manifest, parts=_one_part_for_each_split(manifest))
    _check_references(manifest, place)
    return manifest


def _decode(data: bytes, shape: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RobobakeError(f"{place} is not a robobake manifest, or is damaged: {error}.") from None


def _one_part_for_each_split(manifest: Manifest) -> list[Part]:
    return [
        Part(name, 0, split.samples, split.episodes, list(range(len(split.shards))), files=None)
        for name, split in manifest.splits.items()
    ]


def _check_references(manifest: Manifest, place: str) -> None:
    for path in [*manifest.splits, *(file.path for file in manifest.files)]:
        if path.startswith("/") or ".." in path.split("/"):
            raise RobobakeError(f"{place} lists {path!r}, which is outside its folder.")
    for part in manifest.parts:
        listed = len(manifest.splits[part.split].shards) if part.split in manifest.splits else 0
        if not all(0 <= number < listed for number in part.shards):
            raise RobobakeError(f"{place} is damaged: a part of {part.split!r} has shards that are not listed.")
