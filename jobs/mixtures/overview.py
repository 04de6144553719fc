"""What `check`, `preview` and a build's summary say about a mixture, whether it is built or only rendered."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from robobake.jobs.mixtures.likeness import window_seconds
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.terminal.printing import plural
from robobake.schemas.errors import Problem
from robobake.schemas.findings import Findings
from robobake.schemas.manifest import Manifest
from robobake.schemas.mixture import MixtureManifest
from robobake.schemas.reshaping import Reshaping
from robobake.schemas.settings import Settings

_MOST_SINGLED_OUT = 20
_LARGEST_OF_MANY = 12
_MOST_REPEATED_OF_MANY = 3
_MOST_DATASET_NOTES = 10
_NUMBER = re.compile(r"\d[\d,.]*")


class DatasetOverview(Struct, frozen=True, kw_only=True):
    """One dataset of a mixture."""

    name: str
    settings: Settings
    fps: float
    splits: dict[str, int]  # samples
    share: float
    size: int  # in bytes, of every split
    findings: Findings
    skipped: list[Problem]

    @property
    def reshaping(self) -> Reshaping:
        """Its slots, widths and embodiment."""
        assert self.settings.reshaping is not None
        return self.settings.reshaping

    @property
    def window_seconds(self) -> dict[str, float]:
        """By feature."""
        return window_seconds(self.settings, self.fps)


class Overview(Struct, frozen=True):
    """All of a mixture's datasets, in the file's order."""

    datasets: list[DatasetOverview]
    main_split: str
    notes: list[str]  # of the mixture as a whole
    samples: int  # in the main split, and so in an epoch

    @classmethod
    def of(cls, datasets: list[DatasetOverview], main_split: str, notes: list[str]) -> "Overview":
        """With the samples added up."""
        return cls(datasets, main_split, notes, sum(dataset.splits.get(main_split, 0) for dataset in datasets))

    @property
    def size(self) -> int:
        """In bytes, of every split."""
        return sum(dataset.size for dataset in self.datasets)

    @property
    def contents(self) -> str:
        """Such as `1,200 samples from 3 datasets`, counting every split."""
        samples = sum(sum(dataset.splits.values()) for dataset in self.datasets)
        return f"{plural(samples, 'sample')} from {plural(len(self.datasets), 'dataset')}"

    def repeats(self, dataset: DatasetOverview) -> float:
        """How often an epoch draws each of the dataset's samples, on average."""
        samples = dataset.splits.get(self.main_split, 0)
        return dataset.share * self.samples / samples if samples else 0.0

    def singled_out(self) -> list[DatasetOverview]:
        """All of a few. Of many, those with the largest shares, and then any that an epoch repeats more often."""
        if len(self.datasets) <= _MOST_SINGLED_OUT:
            return self.datasets
        by_share = sorted(self.datasets, key=lambda dataset: -dataset.share)
        largest = by_share[:_LARGEST_OF_MANY]
        most_so_far = round(max(map(self.repeats, largest)), 2)
        by_repeats = sorted(by_share[_LARGEST_OF_MANY:], key=lambda dataset: -self.repeats(dataset))
        repeated = [dataset for dataset in by_repeats if round(self.repeats(dataset), 2) > most_so_far]
        return largest + repeated[:_MOST_REPEATED_OF_MANY]


def overview_of_builds(manifest: MixtureManifest, builds: Mapping[str, Manifest]) -> Overview:
    """That of a finished mixture. `builds` are its datasets' own manifests."""
    datasets = []
    for listed in manifest.datasets:
        build = builds[listed.name]
        datasets.append(
            DatasetOverview(
                name=listed.name,
                settings=build.settings,
                fps=listed.fps,
                splits={split: listed.samples(split) for split in listed.splits},
                share=listed.share,
                size=sum(shard.size for shard in build.shards),
                findings=build.findings,
                skipped=build.skipped_episodes,
            )
        )
    return Overview.of(datasets, manifest.main_split, manifest.notes)


def all_notes(overview: Overview) -> Iterator[str]:
    """The mixture's own notes, and then the datasets'. Their number does not grow with that of the datasets."""
    yield from overview.notes
    yield from _other_splits(overview)
    yield from _skipped(overview.datasets)
    of_datasets = [*_left_out(overview.datasets), *_dataset_notes(overview.datasets)]
    if len(of_datasets) <= _MOST_DATASET_NOTES + 1:
        yield from of_datasets
        return
    yield from of_datasets[:_MOST_DATASET_NOTES]
    yield f"... and {len(of_datasets) - _MOST_DATASET_NOTES:,} more notes. `robobake check --json` has them all."


def _other_splits(overview: Overview) -> Iterator[str]:
    splits = sorted({split for dataset in overview.datasets for split in dataset.splits} - {overview.main_split})
    if splits:
        samples = sum(dataset.splits.get(split, 0) for dataset in overview.datasets for split in splits)
        yield (
            f"The table counts the samples of {overview.main_split}. "
            f"The other {samples:,}, in {some_of(splits)}, are read once and unweighted."
        )


def _skipped(datasets: Sequence[DatasetOverview]) -> Iterator[str]:
    skipping = [dataset for dataset in datasets if dataset.skipped]
    if skipping:
        episodes = sum(len({problem.episode for problem in dataset.skipped} - {None}) for dataset in skipping)
        what = plural(episodes, "bad episode") if episodes else "unreadable files"
        names = some_of([dataset.name for dataset in skipping])
        yield f"{names}: {what} skipped, and listed in the dataset's manifest. First: {skipping[0].skipped[0].message}"


def _left_out(datasets: Sequence[DatasetOverview]) -> Iterator[str]:
    frames_by_reason: dict[str, dict[str, int]] = {}
    for dataset in datasets:
        for reason, frames in dataset.findings.counts.left_out.items():
            frames_by_reason.setdefault(reason, {})[dataset.name] = frames
    for reason, by_dataset in frames_by_reason.items():
        together = " together" if len(by_dataset) > 1 else ""
        yield f"{some_of(list(by_dataset))}{together}: {plural(sum(by_dataset.values()), 'frame')} left out: {reason}."


def _dataset_notes(datasets: Sequence[DatasetOverview]) -> Iterator[str]:
    """Notes that differ only in their numbers are given once. Those of the most datasets come first."""
    alike: dict[str, dict[str, list[str]]] = {}  # names, by a note without its numbers and then by the note
    for dataset in datasets:
        for note in dataset.findings.notes:
            alike.setdefault(_NUMBER.sub("", note), {}).setdefault(note, []).append(dataset.name)
    for variants in sorted(alike.values(), key=lambda variants: -sum(map(len, variants.values()))):
        (note, names), *others = variants.items()
        other_names = list(dict.fromkeys(name for _, with_other in others for name in with_other))
        likewise = f" Likewise, with other numbers: {some_of(other_names)}." if others else ""
        yield f"{some_of(names)}: {note}{likewise}"
