"""What every step of an export knows."""

from collections.abc import Sequence

from msgspec import Struct

from robobake.loaders.chat import ChatLayout
from robobake.loaders.reader import BuildReader
from robobake.loaders.sharegpt import tools_text
from robobake.recipes.parse import parse_definition
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import MANIFEST, Manifest
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Store

_ROWS_VERSION = 1  # raise it when the same build would give other files, so that no export mixes the two


class ExportedDataset(Struct, frozen=True):
    """What a row takes from its build's manifest."""

    name: str
    layout: ChatLayout
    tools: str


class ExportJob(Struct, frozen=True):
    """It travels with every task, so it holds no list of shards."""

    source: Store
    source_digest: str
    datasets: dict[str, ExportedDataset]  # by the folder, as `DrawnDataset` has it
    dest: Store
    overwrite: bool
    fingerprint: str  # of all that decides the files

    @classmethod
    def create(
        cls, source: Store, dest: Store, cameras: Sequence[str] | None = None, overwrite: bool = False
    ) -> "ExportJob":
        """Read the manifests of a finished build or mixture. `cameras` are as in `ChatLayout`."""
        reader = BuildReader(source)
        manifest = reader.any_manifest()
        builds = _builds_by_folder(reader, manifest)
        if not any(map(_may_have_targets, builds.values())):
            raise nothing_to_export(source)
        datasets = {}
        for folder, build in builds.items():
            name = folder.removesuffix("/") or build.source.name
            datasets[folder] = ExportedDataset(name, ChatLayout(build, cameras), tools_text(build.tools))
        source_digest = digest_of_samples(manifest)
        shown = [(dataset.name, dataset.layout.cameras, dataset.tools) for dataset in datasets.values()]
        return cls(source, source_digest, datasets, dest, overwrite, digest([_ROWS_VERSION, source_digest, shown]))


def digest_of_samples(manifest: Manifest | MixtureManifest) -> str:
    """It changes with any shard, and with a mixture's shares."""
    if isinstance(manifest, Manifest):
        return digest(manifest.shards)
    return digest([(dataset.name, dataset.share, dataset.splits) for dataset in manifest.datasets])


def nothing_to_export(source: Store) -> RobobakeError:
    """The error for a build that would give no row."""
    return RobobakeError(
        f"No sample of {source} has a target, so there is nothing to train on. Build with a recipe whose turns with "
        "`target: true` suit the dataset, such as subtask_prediction."
    )


def _may_have_targets(build: Manifest) -> bool:
    return bool(build.edited_by) or any(turn.target for turn in parse_definition(build.recipe, MANIFEST).turns)


def _builds_by_folder(reader: BuildReader, manifest: Manifest | MixtureManifest) -> dict[str, Manifest]:
    if isinstance(manifest, Manifest):
        return {"": manifest}
    builds = {}
    for listed in manifest.datasets:
        folder = f"{listed.name}/"
        builds[folder] = reader.listed_manifest(folder, listed.fingerprint)
    return builds
