"""Running a job on its folder until the build is whole: the lock, progress, and further passes."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.progress import showing_progress
from robobake.schemas.errors import (
    DamageFoundError,
    EnvironmentalError,
    EpisodeError,
    RecipeError,
    RobobakeError,
    SourceChangedError,
)
from robobake.schemas.manifest import Manifest
from robobake.storage import LocalStore, Store
from robobake.storage.locking import lock_folder
from robobake.transforms.job import Job
from robobake.transforms.output.existing import read_existing_build, read_finished_manifest
from robobake.transforms.output.folder import RUNS
from robobake.transforms.output.switch import remove_leftovers, remove_work_of_overtaken
from robobake.transforms.shards.admission import check_options, is_plainly_built
from robobake.transforms.shards.changes import Changes
from robobake.transforms.source import Source
from robobake.transforms.source.cameras.access import SEVERAL_SIZES
from robobake.transforms.source.opening import read_source

_MOST_PASSES = 5  # one finds all the damage, so more are needed only while the source keeps being touched


class Result(Struct, frozen=True):
    """What a build or an update did."""

    manifest: Manifest | None  # None when the runner was asked only to build the job's graph
    counters: dict[str, int]  # of the Beam job, which in a mixture made other builds too
    was_complete: bool = False  # no file that a reader uses had to be written
    has_new_samples: bool = False
    changes: Changes | None = None  # what an update found


class Order(Struct, frozen=True):
    """One build to make."""

    source: Source
    job_for: Callable[[Source], Job]  # each pass is a job of its own


class Outcomes(Struct):
    """How each order ended, by its name."""

    results: dict[str, Result] = {}
    failures: dict[str, RobobakeError] = {}


def run_passes(runner: Runner, source: Source, job_for: Callable[[Source], Job]) -> Result:
    """Make one build."""
    outcomes = run_orders(runner, {"": Order(source, job_for)})
    for error in outcomes.failures.values():
        raise error
    return outcomes.results[""]


def run_orders(runner: Runner, orders: Mapping[str, Order]) -> Outcomes:
    """One Beam job for all the orders, and another for those whose episodes did not decode, or were touched."""
    outcomes = Outcomes()
    waiting = dict(orders)
    for passes_left in reversed(range(_MOST_PASSES)):
        started = _start(waiting, outcomes)
        failures = _run_pass(runner, started, outcomes) if started else {}
        waiting = {}
        for name, error in failures.items():
            source = _source_to_go_on_with(started[name].source, error) if passes_left else None
            if source:
                waiting[name] = Order(source, orders[name].job_for)
                continue
            if isinstance(error, EpisodeError | RecipeError | SourceChangedError) or error.kind == SEVERAL_SIZES:
                _give_up(started[name].job)
            outcomes.failures[name] = error
    return outcomes


class _Started(Struct, frozen=True):
    job: Job
    source: Source
    earlier_fingerprint: str | None


def _start(orders: Mapping[str, Order], outcomes: Outcomes) -> dict[str, _Started]:
    """The jobs that have something to do. The others are settled here, without Beam."""
    started = {}
    for name, order in orders.items():
        try:
            job = order.job_for(order.source)
            existing = read_existing_build(job.folder.store) if job.folder.found else None
            if existing and is_plainly_built(job, order.source, existing):
                remove_leftovers(job.folder)
                outcomes.results[name] = Result(existing.manifest, {}, was_complete=True)
                continue
            check_options(job, existing)
        except RobobakeError as error:
            outcomes.failures[name] = error
        else:
            started[name] = _Started(job, order.source, existing.manifest.fingerprint if existing else None)
    return started


def _run_pass(runner: Runner, started: Mapping[str, _Started], outcomes: Outcomes) -> dict[str, RobobakeError]:
    """Add the results to `outcomes`, and return the failures."""
    jobs = [build.job for build in started.values()]
    is_mixture = jobs[0].folder.mixture is not None
    try:
        with showing_progress([job.folder for job in jobs], all(job.is_local for job in jobs)):
            counters = runner.bake_all(jobs, [build.source for build in started.values()])
        noted = {name: build.job.folder.failure() for name, build in started.items() if is_mixture}
    except RobobakeError as error:
        if is_mixture:  # a dataset's own error would have been noted, so this one concerns them all
            raise
        return dict.fromkeys(started, error)
    finally:
        for job in jobs if not runner.only_builds_graph else ():
            with contextlib.suppress(EnvironmentalError):
                job.folder.end_run()
                remove_work_of_overtaken(job.folder)

    failures = {name: error for name, error in noted.items() if error}
    for name in started.keys() - failures.keys():
        outcomes.results[name] = Result(None, {}) if runner.only_builds_graph else _result(started[name], counters)
    return failures


def _result(build: _Started, counters: Counter[str]) -> Result:
    manifest = read_finished_manifest(build.job.folder.store)
    has_new_samples = manifest.fingerprint != build.earlier_fingerprint
    was_complete = not has_new_samples and not counters["files_published"]
    return Result(manifest, dict(counters), was_complete, has_new_samples)


def _source_to_go_on_with(source: Source, error: RobobakeError) -> Source | None:
    """None if another pass would not help."""
    if isinstance(error, DamageFoundError):
        return source
    now = _reopened(source) if isinstance(error, SourceChangedError) else None
    return now if now and now.has_files_like(source) else None


def _reopened(source: Source) -> Source | None:
    try:
        return read_source(source.dataset.store, source.settings)
    except (RobobakeError, FileNotFoundError):
        return None


def _give_up(job: Job) -> None:
    with contextlib.suppress(EnvironmentalError):
        job.folder.give_up_claim()
        job.folder.end_run()


@contextlib.contextmanager
def locked(store: Store) -> Iterator[None]:
    """Keep other builds out of a local folder. The lock ends with the process, however that ends."""
    if not isinstance(store, LocalStore):
        yield
        return
    is_new = not os.path.exists(store.url)
    try:
        os.makedirs(store.url, exist_ok=True)
    except OSError as error:
        raise RobobakeError(f"Cannot make the folder {store}: {error.strerror}. Choose another.") from None
    with contextlib.ExitStack() as stack:
        if is_new:
            stack.callback(_remove_if_empty, store.url)
        try:
            is_locked = stack.enter_context(lock_folder(store.url))
        except BlockingIOError:
            message = f"Another build is writing to {store}. Wait for it, or choose another folder."
            raise EnvironmentalError(message) from None
        # Some network disks have no locks. The claim that guards object stores guards them too.
        if is_locked:
            store.remove_folder(RUNS)  # what killed runs have left
        yield


def _remove_if_empty(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path)
