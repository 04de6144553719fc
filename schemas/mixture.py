"""The `manifest.json` of a mixture: a folder of builds, one for each dataset, that are read by weight."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import Feature, Statistics
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import FORMAT_VERSION, Manifest, Shard, check_format_version, parse_manifest
from robobake.schemas.sample import Member

DATASET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")  # it is a folder's name, and goes into keys and cards


class MixedDataset(Struct, frozen=True, kw_only=True):
    """One dataset of a mixture. `OUT/<name>/` is an ordinary build of it."""

    name: str
    embodiment: str
    fingerprint: str  # of that build
    share: float  # of the samples that are drawn from the main split; the shares add up to 1
    fps: float
    widths: dict[str, int]  # of each padded feature, before padding
    missing_cameras: list[str]  # the slots that hold a black picture
    splits: dict[str, list[Shard]]  # their paths are inside the dataset's own folder
    stats: Statistics

    def samples(self, split: str) -> int:
        """0 if it lacks the split."""
        return sum(shard.samples for shard in self.splits.get(split, ()))


class MixtureManifest(Struct, frozen=True, kw_only=True):
    """A finished mixture. `docs/mixtures.md` describes each field."""

    format_version: int = FORMAT_VERSION
    kind: Literal["mixture"] = "mixture"
    fingerprint: str  # of the datasets' builds and their shares
    main_split: str  # the one that is read by weight
    datasets: list[MixedDataset]
    features: dict[str, Feature]  # as in each build, whose cameras may differ in `dtype` alone
    members: tuple[Member, ...]
    # Weighted by the shares, and over real dimensions only. A dimension that is padding everywhere has zeros.
    embodiment_stats: dict[str, Statistics]
    stats: Statistics
    notes: list[str]

    @property
    def splits(self) -> list[str]:
        """Those that any dataset has, with the main one first."""
        others = {split for dataset in self.datasets for split in dataset.splits} - {self.main_split}
        return [self.main_split, *sorted(others)]


def parse_any_manifest(data: bytes, place: str) -> Manifest | MixtureManifest:
    """Read the manifest of a build or of a mixture. `place` is what errors call it."""
    if check_format_version(data, place).kind != "mixture":
        return parse_manifest(data, place)
    try:
        manifest = msgspec.json.decode(data, type=MixtureManifest)
    except msgspec.DecodeError as error:
        raise RobobakeError(f"{place} is damaged: {error}.") from None
    for dataset in manifest.datasets:
        paths = [shard.path for shards in dataset.splits.values() for shard in shards]
        if not DATASET_NAME.fullmatch(dataset.name) or any(".." in path.split("/") for path in paths):
            raise RobobakeError(f"{place} lists {dataset.name!r} with files that are outside its folder.")
    return manifest
