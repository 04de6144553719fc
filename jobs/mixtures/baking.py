"""`build` and `update` for a mixture file: one Beam job for all its datasets, and then the mixture's manifest."""

import contextlib
from collections.abc import Mapping

from msgspec import Struct

from robobake.jobs.mixtures.entries import Entry, Mixture
from robobake.jobs.mixtures.options import ways_to_follow
from robobake.jobs.passes import Order, Outcomes, Result, locked, run_orders
from robobake.jobs.runners.runner import Runner
from robobake.schemas.errors import EnvironmentalError, RobobakeError
from robobake.schemas.manifest import MANIFEST, Manifest
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import LocalStore, Store
from robobake.transforms.job import Job, Mode
from robobake.transforms.output.existing import read_existing_build, read_finished_manifest
from robobake.transforms.output.folder import RUNS
from robobake.transforms.output.mixture_folder import mark_as_mixture, open_mixture_folder, publish_mixture
from robobake.transforms.output.options import has_other_settings
from robobake.transforms.shards.mixing import describe_mixture, main_split_of
from robobake.transforms.source import Source
from robobake.transforms.source.opening import read_source

_FAILURES_SHOWN = 5


class MixtureResult(Struct, frozen=True):
    """What building a mixture did."""

    manifest: MixtureManifest | None  # None when the runner was asked only to build the job's graph
    builds: dict[str, Result]
    written: list[str] = []  # the datasets whose samples are new or have changed
    dropped: list[str] = []  # those that the file no longer lists, whose folders stay
    was_complete: bool = False


def bake_mixture(
    mixture: Mixture, out: Store, *, mode: Mode = "build", old: Store | None = None, runner: Runner | None = None
) -> MixtureResult:
    """Build the datasets that are new or changed. One that fails is named at the end, and the others stay built."""
    runner = runner or Runner()
    for entry in mixture.entries:
        runner.check_reach(**{"OUT": out.url, f"The dataset {entry.name}": entry.store.url})
    with locked(out):
        earlier = open_mixture_folder(out)
        mark_as_mixture(out)
        outcomes = _build_datasets(mixture, out, mode, old, runner)
        if outcomes.failures:
            _restore(out, earlier)
            raise _refusal(outcomes.failures, built=len(outcomes.results))
        results = {entry.name: outcomes.results[entry.name] for entry in mixture.entries}
        builds = {name: result.manifest for name, result in results.items() if result.manifest}
        if len(builds) < len(results):
            return MixtureResult(None, results)
        split = main_split_of(builds)
        samples = {name: build.splits[split].samples for name, build in builds.items() if split in build.splits}
        manifest = describe_mixture(out, builds, mixture.shares(samples), mixture.notes)
        has_changed = publish_mixture(out, manifest, builds)

    before = {dataset.name: dataset.fingerprint for dataset in earlier.datasets} if earlier else {}
    return MixtureResult(
        manifest,
        results,
        written=[name for name, result in results.items() if result.has_new_samples],
        dropped=[name for name in before if name not in builds],
        was_complete=not has_changed and all(result.was_complete for result in results.values()),
    )


def _build_datasets(mixture: Mixture, out: Store, mode: Mode, old: Store | None, runner: Runner) -> Outcomes:
    failures = {name: RobobakeError(problem.message) for name, problem in mixture.broken.items()}
    orders = {}
    for entry in mixture.entries:
        try:
            orders[entry.name] = _order(mixture, entry, out, mode, old)
        except RobobakeError as error:
            failures[entry.name] = error
    outcomes = run_orders(runner, orders)
    outcomes.failures |= failures
    return outcomes


def _order(mixture: Mixture, entry: Entry, out: Store, mode: Mode, old: Store | None) -> Order:
    store = out.below(entry.name)
    if isinstance(store, LocalStore):
        store.remove_folder(RUNS)  # what killed runs have left; the mixture's lock keeps others out
    source = read_source(entry.store, entry.settings, mixture.storage_options)
    if mode == "update":
        # The file gives the settings, so an update may change them, which takes a layout from nothing.
        existing = read_existing_build(store)
        if existing is None or has_other_settings(existing.manifest.settings, source.settings):
            mode = "overwrite"
    reusable = _build_to_reuse(old, entry.name) if old else None

    def job_for(opened: Source) -> Job:
        return Job.create(
            opened,
            entry.recipe,
            store,
            overwrite=mode == "overwrite",
            update=mode == "update",
            old=reusable,
            mixture=out,
        )

    return Order(source, job_for)


def _build_to_reuse(old: Store, name: str) -> Store | None:
    """`--reuse-images` may name a mixture, whose dataset of the same name then serves, or one build."""
    if old.below(name).stat(MANIFEST):
        return old.below(name)
    with contextlib.suppress(RobobakeError):
        read_finished_manifest(old)
        return old
    return None


def _restore(out: Store, earlier: MixtureManifest | None) -> None:
    """Updating a dataset withdraws the manifest. If the earlier datasets still go together, list them again."""
    if earlier is None or out.stat(MANIFEST):
        return
    with contextlib.suppress(RobobakeError):
        builds: dict[str, Manifest] = {
            dataset.name: read_finished_manifest(out.below(dataset.name)) for dataset in earlier.datasets
        }
        shares = {dataset.name: dataset.share for dataset in earlier.datasets}
        publish_mixture(out, describe_mixture(out, builds, shares, earlier.notes), builds)


def _refusal(failures: Mapping[str, RobobakeError], built: int) -> RobobakeError:
    lines = [f"{name}: {error}" for name, error in sorted(failures.items())[:_FAILURES_SHOWN]]
    if len(failures) > len(lines):
        lines.append(f"... and {len(failures) - len(lines):,} more datasets; `robobake check` lists them.")
    lines += ways_to_follow(map(str, failures.values()))
    if built:
        others = "The other dataset is" if built == 1 else f"The other {built:,} datasets are"
        lines.append(f"{others} built, and will be kept. Run the command again once this is put right.")
    is_passing = all(isinstance(error, EnvironmentalError) for error in failures.values())
    return (EnvironmentalError if is_passing else RobobakeError)("\n".join(lines))
