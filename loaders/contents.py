"""The datasets in a folder, and how often each is drawn. A single build is a folder with one."""

import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real

from msgspec import Struct, structs

from robobake.loaders.order import Stream
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest, Shard
from robobake.schemas.mixture import MixtureManifest

_WEIGHT_UNITS = 1 << 62  # whole numbers keep the draws exact, however long training goes on


class DrawnDataset(Struct, frozen=True):
    """A build whose samples are read."""

    folder: str  # inside the location; empty for a single build, and otherwise ending with a slash
    fingerprint: str
    stream: Stream

    @property
    def name(self) -> str:
        """In its mixture; empty for a single build."""
        return self.folder.removesuffix("/")

    def shard(self, number: int) -> Shard:
        """With its path from the location."""
        shard = self.stream.shards[number]
        return structs.replace(shard, path=self.folder + shard.path)


class Contents(Struct, frozen=True):
    """What a loader reads of one split."""

    datasets: list[DrawnDataset]
    samples: int  # also those of the datasets that are not drawn
    is_weighted: bool  # or else every sample is read once an epoch


def contents_of(manifest: Manifest | MixtureManifest, split: str, weights: Mapping[str, float] | None) -> Contents:
    """`weights` replace a mixture's shares."""
    if split not in manifest.splits:
        raise RobobakeError(unknown("split", split, manifest.splits))
    if isinstance(manifest, Manifest):
        if weights is not None:
            raise RobobakeError("`weights` are for a mixture, and this is a single build. Leave them out.")
        whole = manifest.splits[split]
        dataset = DrawnDataset("", manifest.fingerprint, Stream(whole.shards, whole.samples))
        return Contents([dataset], whole.samples, is_weighted=False)

    sizes = {mixed.name: mixed.samples(split) for mixed in manifest.datasets}
    is_weighted = split == manifest.main_split
    if not is_weighted and weights is not None:
        raise RobobakeError(f"`weights` are for {manifest.main_split!r}, and {split!r} is read once. Leave them out.")
    if weights is None:
        weights = {mixed.name: mixed.share for mixed in manifest.datasets if sizes[mixed.name]}
    else:
        _check_weights(weights, sizes, split)
    units = _in_units(weights) if is_weighted else sizes
    datasets = [
        DrawnDataset(f"{mixed.name}/", mixed.fingerprint, Stream(mixed.splits[split], units[mixed.name]))
        for mixed in manifest.datasets
        if units.get(mixed.name)
    ]
    return Contents(datasets, sum(sizes.values()), is_weighted)


def _check_weights(weights: object, sizes: Mapping[str, int], split: str) -> None:
    if not isinstance(weights, Mapping):
        raise RobobakeError(f"`weights` must give a number for each name, such as {{{next(iter(sizes))!r}: 1}}.")
    for name, weight in weights.items():
        if name not in sizes:
            raise RobobakeError(unknown("dataset", str(name), sizes)).at("weights")
        if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise RobobakeError(f"weights: {name!r} has {weight!r}. Give a finite number that is 0 or more.")
        if weight and not sizes[name]:
            raise RobobakeError(f"weights: {name!r} has no samples in {split!r}. Leave it out.")
    if not any(weights.values()):
        raise RobobakeError("weights: no dataset would be drawn. Give at least one a weight above 0.")


def _in_units(weights: Mapping[str, float]) -> dict[str, int]:
    exact = {name: Fraction(float(weight)) for name, weight in weights.items()}
    total = sum(exact.values())
    return {name: round(weight * _WEIGHT_UNITS / total) for name, weight in exact.items()}
