"""The manifest of a mixture whose datasets are built."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import Manifest, main_split
from robobake.schemas.mixture import MixedDataset, MixtureManifest
from robobake.storage import Store
from robobake.transforms.shards.pooling import Pool, WeighedDataset

_NAMES_SHOWN = 3


def main_split_of(builds: Mapping[str, Manifest]) -> str:
    """The split that is read by weight."""
    samples: dict[str, int] = defaultdict(int)
    for manifest in builds.values():
        for name, split in manifest.splits.items():
            samples[name] += split.samples
    return main_split(samples)


def describe_mixture(
    store: Store, builds: Mapping[str, Manifest], shares: Mapping[str, float], notes: Sequence[str]
) -> MixtureManifest:
    """`builds` are in the folders below `store` that have their names."""
    _check_same_shape(builds)
    split = main_split_of(builds)
    datasets = [_mixed_dataset(name, manifest, shares[name]) for name, manifest in builds.items()]
    whole = Pool()
    by_embodiment: dict[str, Pool] = defaultdict(Pool)
    for dataset in datasets:
        if dataset.share:
            weighed = WeighedDataset.of(store.below(dataset.name), builds[dataset.name], split, dataset.share)
            whole.add(weighed)
            by_embodiment[dataset.embodiment].add(weighed)
    statistics = whole.statistics()
    embodiment_stats = {
        embodiment: statistics if len(by_embodiment) == 1 else pool.statistics()
        for embodiment, pool in by_embodiment.items()
    }
    undrawn = [dataset for dataset in datasets if not dataset.share]
    for dataset in undrawn:  # its other splits are still read, and may be normalised
        embodiment_stats.setdefault(dataset.embodiment, dataset.stats)
    first = next(iter(builds.values()))
    return MixtureManifest(
        fingerprint=digest([(dataset.name, dataset.fingerprint, dataset.share) for dataset in datasets]),
        main_split=split,
        datasets=datasets,
        features=first.features,
        members=first.members,
        embodiment_stats=embodiment_stats,
        stats=statistics,
        notes=[*notes, *(f"{dataset.name} has no split {split}, so it is never drawn." for dataset in undrawn)],
    )


def _mixed_dataset(name: str, manifest: Manifest, share: float) -> MixedDataset:
    reshaping = manifest.settings.reshaping
    assert reshaping is not None
    return MixedDataset(
        name=name,
        embodiment=reshaping.embodiment,
        fingerprint=manifest.fingerprint,
        share=share,
        fps=manifest.source.fps,
        widths=reshaping.widths,
        missing_cameras=list(reshaping.empty_slots),
        splits={split_name: split.shards for split_name, split in manifest.splits.items()},
        stats=manifest.stats,
    )


def _check_same_shape(builds: Mapping[str, Manifest]) -> None:
    """The mixture file was checked against what the datasets declare. This is what they turned out to hold."""
    by_shape: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, manifest in builds.items():
        by_shape[_shape_of(manifest)].append(name)
    if len(by_shape) == 1:
        return
    (one, with_one), (other, with_other), *_ = by_shape.items()
    only_one = ", ".join(member for member in one if member not in other) or "fewer members"
    only_other = ", ".join(member for member in other if member not in one) or "fewer members"
    raise RobobakeError(
        f"The samples of a mixture must have one shape, but those of {', '.join(with_one[:_NAMES_SHOWN])} have "
        f"{only_one}, and those of {', '.join(with_other[:_NAMES_SHOWN])} have {only_other}. "
        "If these are pictures, add `size: WIDTHxHEIGHT` under `options`, and run `robobake update`."
    )


def _shape_of(manifest: Manifest) -> tuple[str, ...]:
    described = []
    for member in manifest.members[1:]:
        feature = manifest.features[member.feature]
        window = manifest.settings.windows.get(member.feature)
        steps = [len(window.offsets)] if window and not member.is_picture else []
        shape = steps if member.kind == "padding" else [*steps, *feature.shape]
        dtype = f" {feature.dtype}" if member.kind == "array" else ""
        described.append(f"{member.suffix}{dtype} {shape}")
    return tuple(described)
