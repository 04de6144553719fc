"""`robobake verify`."""

import argparse
import functools
import sys
from collections.abc import Callable, Sequence

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.mixtures.file import is_mixture_file
from robobake.jobs.mixtures.finished import has_altered_manifest, mixture_faults, read_builds, read_finished_mixture
from robobake.jobs.runners.pool import available_cores, local_pool
from robobake.jobs.terminal.printing import plural, say, size
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import FORMAT_VERSION, MANIFEST, Manifest, Shard
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Store, open_store
from robobake.transforms.output.companions import CARD, has_edited_card
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.output.mixture_folder import has_edited_mixture_card
from robobake.transforms.output.verification import Reading, Report, check_manifest_alone, faults_of_build, readings_of
from robobake.transforms.source.hub_ids import refuse_bare_hub_id

_MIXTURE_UPDATE = "`robobake update` with the mixture file"

Builds = Sequence[tuple[Store, Manifest]]
ReadBuilds = Callable[[Builds], list[list[Report]]]  # gives each build's reports, in the order of `readings_of`


def command(arguments: argparse.Namespace) -> int:
    """Print every fault, and the way to mend them."""
    store = open_store(arguments.out, storage_options_of(arguments))
    if is_mixture_file(arguments.out) and store.stat(MANIFEST) is None:
        raise RobobakeError(f"verify checks a folder, and not a file such as {store}. Name the folder that was built.")
    refuse_bare_hub_id(arguments.out)
    read: ReadBuilds = functools.partial(_read_here, arguments.workers)
    if arguments.beam:
        read = functools.partial(_read_with_beam, arguments, store)
    mixture = read_finished_mixture(store)
    return _verify_mixture(store, mixture, read) if mixture else _verify_build(store, read)


def find_faults(builds: Builds, read: ReadBuilds) -> list[list[str]]:
    """Read every file of each build. A fault begins with its file's path inside the build."""
    faults = [check_manifest_alone(store) for store, _ in builds]
    trusted = {number: build for number, build in enumerate(builds) if not faults[number]}
    reports = read(list(trusted.values())) if trusted else []
    for (number, build), of_build in zip(trusted.items(), reports, strict=True):
        faults[number] = faults_of_build(*build, of_build)
    return faults


def _read_here(workers: int | None, builds: Builds) -> list[list[Report]]:
    with local_pool(workers or available_cores()) as pool:
        started = [[pool.call(Reading.run, reading) for reading in readings_of(*build)] for build in builds]
        return [[wait() for wait in of_build] for of_build in started]


def _read_with_beam(arguments: argparse.Namespace, store: Store, builds: Builds) -> list[list[Report]]:
    # Importing Beam takes longer than verifying a small build.
    from robobake.jobs.build import runner_of
    from robobake.transforms.verifying import Verify, read_reports

    runner = runner_of(arguments)
    with runner.scratch([store], storage_options_of(arguments)) as results:
        runner.run_for_results([store, results], lambda pool: Verify(builds, results, pool))
        return [read_reports(results, number, len(readings_of(*build))) for number, build in enumerate(builds)]


def _verify_build(store: Store, read: ReadBuilds) -> int:
    manifest = read_finished_manifest(store)
    (faults,) = find_faults([(store, manifest)], read)
    if faults:
        again = "`robobake update`"
        if manifest.format_version == FORMAT_VERSION:
            again = f"the build's command again, or {again}"
        _say_faults(faults, again)
        return 1
    _say_sound(manifest.shards, "the manifest", is_card_edited=has_edited_card(store, manifest))
    return 0


def _verify_mixture(store: Store, manifest: MixtureManifest, read: ReadBuilds) -> int:
    if has_altered_manifest(store):  # sound files would be blamed for differing from it
        _say_faults([f"{MANIFEST} is damaged: it differs from the one that the build wrote."], _MIXTURE_UPDATE)
        return 1
    builds, faults = read_builds(store, manifest)
    found = find_faults([(store.below(name), build) for name, build in builds.items()], read)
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


def _say_faults(faults: list[str], mending_command: str) -> None:
    say("\n".join(faults))
    way_out = f"Delete the files named above, and run {mending_command}. Only what is missing is made."
    say(f"\n{plural(len(faults), 'fault')}. {way_out}", sys.stderr)


def _say_sound(shards: list[Shard], matched: str, is_card_edited: bool) -> None:
    samples = plural(sum(shard.samples for shard in shards), "sample")
    say(f"{plural(len(shards), 'shard')} match {matched}: {samples}, {size(sum(shard.size for shard in shards))}.")
    if is_card_edited:
        say(f"{CARD} has been edited. Builds and updates keep it; delete it to get a fresh one.")
