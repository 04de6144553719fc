"""`robobake verify`."""

import argparse
import sys
from collections.abc import Callable, Sequence

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.mixtures.file import is_mixture_file
from robobake.jobs.mixtures.finished import has_altered_manifest, mixture_faults, read_builds, read_finished_mixture
from robobake.jobs.runners.pool import Pool, available_cores, local_pool
from robobake.jobs.terminal.printing import plural, say, size
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import FORMAT_VERSION, MANIFEST, Manifest, Shard
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Store, open_store
from robobake.transforms.output.companions import CARD, has_edited_card
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.output.mixture_folder import has_edited_mixture_card
from robobake.transforms.output.verification import (
    check_listing,
    check_manifest_alone,
    repeated_keys,
    verify_file,
    verify_shard,
)
from robobake.transforms.source.hub_ids import refuse_bare_hub_id

_MIXTURE_UPDATE = "`robobake update` with the mixture file"


def command(arguments: argparse.Namespace) -> int:
    """Print every fault, and the way to mend them."""
    store = open_store(arguments.out, storage_options_of(arguments))
    if is_mixture_file(arguments.out) and store.stat(MANIFEST) is None:
        raise RobobakeError(f"verify checks a folder, and not a file such as {store}. Name the folder that was built.")
    refuse_bare_hub_id(arguments.out)
    workers = arguments.workers or available_cores()
    mixture = read_finished_mixture(store)
    return _verify_mixture(store, mixture, workers) if mixture else _verify_build(store, workers)


def find_faults(builds: Sequence[tuple[Store, Manifest]], workers: int) -> list[list[str]]:
    """Read every file of each build, with one pool. A fault begins with its file's path inside the build."""
    with local_pool(workers) as pool:
        started = [_start_reading(pool, store, manifest) for store, manifest in builds]
        return [wait() for wait in started]


def _verify_build(store: Store, workers: int) -> int:
    manifest = read_finished_manifest(store)
    (faults,) = find_faults([(store, manifest)], workers)
    if faults:
        again = "`robobake update`"
        if manifest.format_version == FORMAT_VERSION:
            again = f"the build's command again, or {again}"
        _say_faults(faults, again)
        return 1
    _say_sound(manifest.shards, "the manifest", is_card_edited=has_edited_card(store, manifest))
    return 0


def _verify_mixture(store: Store, manifest: MixtureManifest, workers: int) -> int:
    if has_altered_manifest(store):  # sound files would be blamed for differing from it
        _say_faults([f"{MANIFEST} is damaged: it differs from the one that the build wrote."], _MIXTURE_UPDATE)
        return 1
    builds, faults = read_builds(store, manifest)
    found = find_faults([(store.below(name), build) for name, build in builds.items()], workers)
    for name, of_build in zip(builds, found, strict=True):
        faults += [f"{name}/{fault}" for fault in of_build]
    faults += mixture_faults(store, manifest, builds)
    if faults:
        _say_faults(faults, _MIXTURE_UPDATE)
        return 1
    shards = [shard for build in builds.values() for shard in build.shards]
    manifests = f"the manifests of {plural(len(builds), 'dataset')}"
    _say_sound(shards, manifests, is_card_edited=has_edited_mixture_card(store))
    return 0


def _start_reading(pool: Pool, store: Store, manifest: Manifest) -> Callable[[], list[str]]:
    """Returns a function that waits for the build's faults."""
    of_manifest = check_manifest_alone(store)
    if of_manifest:
        return lambda: of_manifest
    suffixes = [member.suffix for member in manifest.members]
    part_files = [file for part in manifest.parts if part.files for file in part.files.files]
    shards_started = [pool.call(verify_shard, store, shard, suffixes) for shard in manifest.shards]
    files_started = [pool.call(verify_file, store, file) for file in part_files]

    def collect() -> list[str]:
        reports = [wait() for wait in shards_started]
        faults = [fault for report in reports for fault in report.faults]
        faults += [fault for wait in files_started for fault in wait()]
        faults += check_listing(store, manifest)
        faults += repeated_keys(manifest.shards, [report.keys for report in reports])
        return faults

    return collect


def _say_faults(faults: list[str], mending_command: str) -> None:
    say("\n".join(faults))
    way_out = f"Delete the files named above, and run {mending_command}. Only what is missing is made."
    say(f"\n{plural(len(faults), 'fault')}. {way_out}", sys.stderr)


def _say_sound(shards: list[Shard], matched: str, is_card_edited: bool) -> None:
    samples = plural(sum(shard.samples for shard in shards), "sample")
    say(f"{plural(len(shards), 'shard')} match {matched}: {samples}, {size(sum(shard.size for shard in shards))}.")
    if is_card_edited:
        say(f"{CARD} has been edited. Builds and updates keep it; delete it to get a fresh one.")
