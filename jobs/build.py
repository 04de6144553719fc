"""`robobake build`."""

import argparse
import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from msgspec import Struct

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import plural, say, size
from robobake.jobs.terminal.progress import showing_progress
from robobake.jobs.terminal.report import bullet, describe_findings, describe_problems
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Manifest
from robobake.schemas.settings import Settings
from robobake.storage import LocalStore, Location, StorageOptions, Store, open_store
from robobake.transforms.job import Job
from robobake.transforms.output.folder import STAGING, read_manifest
from robobake.transforms.pipeline import Bake
from robobake.transforms.source import Source, open_source


class Result(Struct, frozen=True):
    manifest: Manifest | None  # None when the runner was asked only to build the job's graph
    counters: dict[str, int]
    was_complete: bool = False


def build(
    dataset: Location,
    out: Location,
    recipe: Recipe | Location,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
    reuse_images: Location | None = None,
    storage_options: StorageOptions | None = None,
    runner: Runner | None = None,
) -> Result:
    """Build `out`, resume it, or find that it is already built."""
    runner = runner or Runner()
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    if os.fspath(out).startswith("hf://"):
        raise RobobakeError("robobake does not write to the Hub. Build elsewhere, and publish that with `hf upload`.")
    store = open_store(out, storage_options)
    old = open_store(reuse_images, storage_options) if reuse_images else None
    runner.check_reach(OUT=out, DATASET=dataset, OLD_OUT=reuse_images)
    source = open_source(dataset, settings, storage_options)
    for other, what in ((source.dataset.store, "the dataset's own folder"), (old, "the build given to --reuse-images")):
        if other and os.path.realpath(other.url) == os.path.realpath(store.url):
            raise RobobakeError(f"{store} is {what}. Choose a new or empty folder.")
    if old:
        read_manifest(old)
    job = Job.create(source, recipe, store, overwrite=overwrite, old=old)
    with _locked(store):
        if manifest := job.folder.inspect():
            store.remove_folder(STAGING)
            return Result(manifest, {}, was_complete=True)
        try:
            return _run(runner, job, source)
        except RobobakeError as error:
            # Mending a source file changes the fingerprint, so what is staged could never be resumed.
            with contextlib.suppress(RobobakeError):
                if error.kind.startswith(("damaged", "changed", "metadata")) or not job.folder.is_claimed:
                    job.folder.discard()
            raise


def _run(runner: Runner, job: Job, source: Source) -> Result:
    """One pass, or with --skip-bad-episodes another after each that finds damage only by decoding."""
    while True:
        job = job.with_known_damage()
        try:
            with showing_progress(job.folder, job.is_local):
                counters = runner.run(job, lambda pipeline, ready: pipeline | Bake(ready, source))
            return Result(None if runner.only_builds_graph else read_manifest(job.folder.store), counters)
        except RobobakeError:
            if job.with_known_damage().damaged == job.damaged:
                raise


@contextlib.contextmanager
def _locked(store: Store) -> Iterator[None]:
    """Keep other builds out of a local folder. The lock ends with the process, however that ends."""
    if not isinstance(store, LocalStore):
        yield
        return
    is_new = not os.path.exists(store.url)
    try:
        os.makedirs(store.url, exist_ok=True)
        descriptor = os.open(store.url, os.O_RDONLY)
    except OSError as error:
        raise RobobakeError(f"Cannot make the folder {store}: {error.strerror}. Choose another.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_new = False
            raise RobobakeError(
                f"Another build is writing to {store}. Wait for it, or choose another folder."
            ) from None
        except OSError:
            pass  # some network disks have no locks; the claim that guards object stores guards them too
        yield
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(store.url)  # only if nothing was written
        os.close(descriptor)


def command(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    runner = Runner(
        arguments.beam,
        arguments.workers,
        server_options=arguments.runner_option,
        shared_disk=arguments.shared_disk,
        own_options=arguments.options,
    )
    result = build(
        arguments.dataset,
        arguments.out,
        arguments.recipe,
        settings_of(arguments),
        overwrite=arguments.overwrite,
        reuse_images=arguments.reuse_images,
        storage_options=storage_options_of(arguments),
        runner=runner,
    )
    place = open_store(arguments.out).show("") if "://" in arguments.out else arguments.out
    say("\n".join(summary(result, place, time.monotonic() - started, bool(arguments.reuse_images))))
    return 0


def summary(result: Result, place: str, seconds: float, reusing: bool = False) -> Iterator[str]:
    if (manifest := result.manifest) is None:
        yield "The job's graph is built. Nothing was run."
        return
    samples, counters, shards = manifest.findings.counts.samples, result.counters, manifest.shards
    held = f"{plural(samples, 'sample')} in {plural(len(shards), 'shard')}, {size(sum(it.size for it in shards))}"
    yield f"{place} is already built: {held}." if result.was_complete else f"Built {place} in {seconds:.1f} s: {held}."
    if len(manifest.splits) > 1:
        for name, split in manifest.splits.items():
            yield bullet(f"{name}: {plural(split.samples, 'sample')} from {plural(len(split.episodes), 'episode')}")
    if counters.get("samples_resumed"):
        yield bullet(f"{plural(counters['samples_resumed'], 'sample')} came from an interrupted run.")
    if reusing and "samples_encoded" in counters:
        reused, encoded = counters.get("pictures_reused", 0), counters.get("pictures_encoded", 0)
        yield bullet(f"{plural(reused, 'picture')} reused, {encoded:,} encoded.")
    yield from describe_findings(manifest.findings)
    if manifest.skipped_episodes:
        yield "\nSkipped, and listed in the manifest:"
        yield from describe_problems(manifest.skipped_episodes)
