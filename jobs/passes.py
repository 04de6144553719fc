"""Running a job on its folder until the build is whole: the lock, progress, and further passes."""

import contextlib
import fcntl
import os
from collections import Counter
from collections.abc import Callable, Iterator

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
from robobake.transforms.job import Job
from robobake.transforms.output.existing import read_existing_build, read_finished_manifest
from robobake.transforms.output.folder import RUNS, STAGING
from robobake.transforms.output.switch import remove_staging
from robobake.transforms.shards.admission import check_options, is_plainly_built
from robobake.transforms.shards.changes import Changes
from robobake.transforms.source import Source
from robobake.transforms.source.opening import read_source

_MOST_PASSES = 5  # one finds all the damage, so more are needed only while the source keeps being touched


class Result(Struct, frozen=True):
    """What a build or an update did."""

    manifest: Manifest | None  # None when the runner was asked only to build the job's graph
    counters: dict[str, int]
    was_complete: bool = False  # no file that a reader uses had to be written
    changes: Changes | None = None  # what an update found


def run_passes(runner: Runner, source: Source, job_for: Callable[[Source], Job]) -> Result:
    """One pass, and another if it finds that episodes do not decode, or that source files were touched."""
    for passes_left in reversed(range(_MOST_PASSES)):
        job = job_for(source)
        try:
            return _run_pass(runner, job, source)
        except DamageFoundError:
            if not passes_left:
                raise
        except SourceChangedError:
            now = _reopened(source)
            if not passes_left or now is None or not now.has_files_like(source):
                _give_up(job)
                raise
            source = now
        except (EpisodeError, RecipeError):
            _give_up(job)
            raise
    raise AssertionError("the last pass returns or raises")


def _run_pass(runner: Runner, job: Job, source: Source) -> Result:
    folder = job.folder
    existing = read_existing_build(folder.store) if folder.found else None
    if existing and is_plainly_built(job, source, existing):
        claim = folder.read_claim()
        if (claim is None or claim.request == folder.request) and folder.store.list(STAGING):
            remove_staging(folder.store)
        return Result(existing.manifest, {}, was_complete=True)
    check_options(job, existing)

    counters: Counter[str] = Counter()
    try:
        with showing_progress(folder, job.is_local):
            counters = runner.bake(job, source)
    finally:
        if not runner.only_builds_graph:
            with contextlib.suppress(EnvironmentalError):
                folder.end_run()
    if runner.only_builds_graph:
        return Result(None, {})
    manifest = read_finished_manifest(folder.store)
    is_same = existing is not None and existing.manifest.fingerprint == manifest.fingerprint
    return Result(manifest, dict(counters), was_complete=is_same and not counters["files_published"])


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
        descriptor = os.open(store.url, os.O_RDONLY)
    except OSError as error:
        raise RobobakeError(f"Cannot make the folder {store}: {error.strerror}. Choose another.") from None
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        if _lock(store, descriptor):
            store.remove_folder(RUNS)  # what killed runs have left
        if is_new:
            stack.callback(_remove_if_empty, store.url)
        yield


def _lock(store: Store, descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        message = f"Another build is writing to {store}. Wait for it, or choose another folder."
        raise EnvironmentalError(message) from None
    except OSError:
        return False  # some network disks have no locks; the claim that guards object stores guards them too
    return True


def _remove_if_empty(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path)
