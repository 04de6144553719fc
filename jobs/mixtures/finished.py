"""Opening the folder of a finished mixture, and checking the files that stand above its datasets."""

from collections.abc import Iterator, Mapping

from robobake.jobs.mixtures.found import READS_AT_ONCE
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import checksum_of
from robobake.schemas.manifest import MANIFEST, Manifest, NewerFormatError, parse_manifest
from robobake.schemas.mixture import MixedDataset, MixtureManifest, parse_any_manifest
from robobake.storage import RequestThreads, Store
from robobake.transforms.output.companions import is_edited
from robobake.transforms.output.folder import read_record
from robobake.transforms.output.lerobot_meta import broken_meta
from robobake.transforms.output.mixture_companions import mixture_companion_files
from robobake.transforms.output.mixture_folder import MIXTURE_STATE, MixtureState


def read_finished_mixture(store: Store) -> MixtureManifest | None:
    """None if the folder is not a mixture's. Raises if it is one that cannot be read."""
    data = store.read_if_present(MANIFEST)
    if data is None:
        if store.stat(MIXTURE_STATE):
            raise RobobakeError(f"{store} is an unfinished mixture: it has no {MANIFEST}. Run its command again.")
        return None
    try:
        manifest = parse_any_manifest(data, store.show(MANIFEST))
    except NewerFormatError:
        raise
    except RobobakeError as error:
        if store.stat(MIXTURE_STATE):
            raise RobobakeError(f"{error} Run the mixture's command again to restore it.") from None
        return None
    return manifest if isinstance(manifest, MixtureManifest) else None


def read_builds(store: Store, manifest: MixtureManifest) -> tuple[dict[str, Manifest], list[str]]:
    """Each dataset's own manifest by its name, and a fault for each that cannot be read."""

    def read(dataset: MixedDataset) -> Manifest | str:
        path = f"{dataset.name}/{MANIFEST}"
        data = store.read_if_present(path)
        if data is None:
            return f"{path} is missing."
        try:
            return parse_manifest(data, path)
        except NewerFormatError:
            raise
        except RobobakeError as error:
            return str(error)

    builds = {}
    faults = []
    with RequestThreads(READS_AT_ONCE) as threads:
        for dataset, result in zip(manifest.datasets, threads.map(read, manifest.datasets), strict=True):
            if isinstance(result, str):
                faults.append(result)
            else:
                builds[dataset.name] = result
    return builds, faults


def unlisted_builds(manifest: MixtureManifest, builds: Mapping[str, Manifest]) -> Iterator[str]:
    """A fault for each folder that holds another build than the mixture's readers expect there."""
    for listed in manifest.datasets:
        build = builds.get(listed.name)
        if build is None:
            continue
        shards = {name: split.shards for name, split in build.splits.items()}
        if build.fingerprint != listed.fingerprint or shards != listed.splits:
            yield f"{listed.name}/{MANIFEST} is that of another build than the one that the mixture lists."


def has_altered_manifest(store: Store) -> bool:
    """Whether the mixture's state shows that its manifest is not the one that was written."""
    state = read_record(store, MIXTURE_STATE, MixtureState)
    return state is not None and state.manifest_checksum != checksum_of(store.read(MANIFEST))


def mixture_faults(store: Store, manifest: MixtureManifest, builds: Mapping[str, Manifest]) -> Iterator[str]:
    """What is wrong with the mixture's other files, and with what its manifest says of the `builds`."""
    if read_record(store, MIXTURE_STATE, MixtureState) is None:
        yield f"{MIXTURE_STATE} is missing or damaged."
    yield from unlisted_builds(manifest, builds)
    for path in broken_meta(store, manifest.fingerprint):
        yield f"{path} is missing or damaged."
    if not builds:
        return
    for path, data in mixture_companion_files(manifest, next(iter(builds.values()))).items():
        held = store.read_if_present(path)
        if held is None or (held != data and not is_edited(path, held, data)):
            yield f"{path} is missing or damaged."
