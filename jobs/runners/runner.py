"""Running a job on the runner that Beam's options name, with robobake's errors instead of Beam's."""

import atexit
import contextlib
import logging
import os
import pickle
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import robobake.jobs.runners.quiet_beam  # noqa: F401

# isort: split
import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from robobake.jobs.runners import NothingWasRun
from robobake.jobs.runners.beam_options import placement_of
from robobake.jobs.runners.clients import check_access
from robobake.jobs.runners.failures import RunnerError, own_error, runner_failure
from robobake.jobs.runners.packaging import write_wheel
from robobake.jobs.runners.pool import Pool, available_cores, local_pool
from robobake.schemas.errors import EnvironmentalError
from robobake.storage import Location, StorageOptions, Store, is_local, open_store
from robobake.transforms.job import Job
from robobake.transforms.pipeline import SUMMARY, Bake, Inspect
from robobake.transforms.render.summary import DatasetSummary
from robobake.transforms.source import Source
from robobake.transforms.staged_source import StagedSource, stage_labels
from robobake.transforms.wiring import COUNTERS

_SECONDS_TO_STOP_LOCALLY = 1.5
_SECONDS_TO_CANCEL = 10
_SECONDS_BETWEEN_WAKINGS = 0.1


class Runner:
    """By default, a pool of processes on this machine."""

    def __init__(
        self,
        beam_options: Sequence[str] = (),
        local_workers: int | None = None,
        *,
        server_options: Sequence[str] = (),
        shared_disk: bool = False,
        own_options: Sequence[str] = (),
    ) -> None:
        """`server_options` are `key=value` pairs that only the runner knows. `own_options` correct misspellings."""
        self._placement = placement_of(beam_options, own_options)
        self._flags = [*beam_options, *(f"--{option}" for option in server_options)]
        self._local_workers = local_workers or self._placement.local_workers
        self._shared_disk = shared_disk

    @property
    def only_builds_graph(self) -> bool:
        """Whether Dataflow was asked for a template or a dry run."""
        return self._placement.only_builds_graph

    @property
    def is_in_this_process(self) -> bool:
        """Whether the steps run here, and not on a cluster's workers."""
        return self._placement.is_in_this_process

    def check_reach(self, **locations: Location | None) -> None:
        """Refuse a path on this machine's disk if the workers are elsewhere. Each keyword is what to call it."""
        placement = self._placement
        if placement.is_on_this_machine or (self._shared_disk and not placement.is_dataflow):
            return
        shared = "" if placement.is_dataflow else ", or add --shared-disk if they all mount it at the same path"
        for what, location in locations.items():
            if location and is_local(location):
                raise RunnerError(
                    f"{what} is {location}, on this machine's disk, which the runner's workers cannot see. "
                    f"Use a gs:// or s3:// address{shared}."
                )

    @contextlib.contextmanager
    def scratch(self, subjects: Sequence[Store], storage_options: StorageOptions | None) -> Iterator[Store]:
        """A new folder, removed afterwards, in which the workers leave what they find out about `subjects`."""
        placement = self._placement
        for subject in subjects:
            self.check_reach(**{"The folder to read": subject.url})
        if placement.makes_template:
            raise RunnerError("A template would tell nobody what it finds. Leave out --template_location.")
        if placement.is_in_this_process or placement.only_builds_graph:
            with tempfile.TemporaryDirectory(prefix="robobake-") as folder:
                yield open_store(folder)
            return
        temporary = self._open_temp_location(subjects, storage_options)
        name = f"robobake-{uuid.uuid4().hex}"
        try:
            yield temporary.below(name)
        finally:
            with contextlib.suppress(EnvironmentalError):
                temporary.remove_folder(name)

    def bake_all(self, jobs: Sequence[Job], sources: Sequence[Source]) -> Counter[str]:
        """Run builds to their end, as one Beam job, and return its counters."""
        if self._placement.makes_template and jobs[0].folder.mixture:
            raise RunnerError(
                "A template cannot finish a mixture, whose manifest this command writes after the job. "
                "Leave out --template_location."
            )
        return self.run_transform(_stores_of(jobs), lambda pool: Bake(jobs, self._for_workers(jobs, sources), pool))

    def inspect_all(self, jobs: Sequence[Job], sources: Sequence[Source], decode: bool = False) -> list[DatasetSummary]:
        """Run `Inspect`, as one Beam job. On a cluster each job needs a folder, such as one in `scratch`."""
        with tempfile.TemporaryDirectory(prefix="robobake-") as local:
            results = [
                job.out.store.below(job.out.in_run("results")) if job.out else open_store(f"{local}/{number}")
                for number, job in enumerate(jobs)
            ]
            self.run_for_results(
                _stores_of(jobs), lambda pool: Inspect(jobs, self._for_workers(jobs, sources), results, decode, pool)
            )
            return [pickle.loads(store.read(SUMMARY)) for store in results]

    def inspect(self, job: Job, source: Source, decode: bool = False) -> DatasetSummary:
        """The same for one job."""
        return self.inspect_all([job], [source], decode)[0]

    def run_for_results(self, stores: list[Store], transform: Callable[[Pool | None], Any]) -> None:
        """`run_transform`, for a caller that goes on to read what the job has written."""
        self.run_transform(stores, transform)
        if self.only_builds_graph:
            raise NothingWasRun

    def run_transform(self, stores: list[Store], transform: Callable[[Pool | None], Any]) -> Counter[str]:
        """Run a pipeline that uses `stores`, and return its counters. `transform` gets any local pool."""
        if not self._placement.is_in_this_process:
            check_access(stores)
        with contextlib.ExitStack() as stack:
            stack.enter_context(_beam_logging(shows_dataflow=self._placement.is_dataflow))
            after_pool = stack.enter_context(contextlib.ExitStack())
            pool = None
            if self._placement.is_in_this_process:
                pool = stack.enter_context(local_pool(self._local_workers or available_cores()))
            stack.enter_context(self._own_errors(stores))
            if not self._placement.is_local:
                stack.callback(_quieten_exit)
            pipeline = self._pipeline(stores, stack)
            pipeline | transform(pool)
            result = _in_thread(pipeline.run, after_pool) if self._placement.is_local else pipeline.run()
            if self.only_builds_graph:
                return Counter()
            _wait(result)
            counters: Counter[str] = Counter()
            for counter in result.metrics().query(MetricsFilter().with_namespace(COUNTERS))["counters"]:
                counters[counter.key.metric.name] += counter.result
            return +counters

    def _pipeline(self, stores: list[Store], stack: contextlib.ExitStack) -> Any:
        placement = self._placement
        if placement.is_local:
            one_thread = {"direct_num_workers": 1, "direct_running_mode": "in_memory"}
            return beam.Pipeline(FnApiRunner(), PipelineOptions(self._flags, pipeline_type_check=False, **one_thread))
        flags = [*self._flags, *self._flags_for_workers(stores, stack)]
        # Beam would send the output of `pip freeze`, in which a checkout's address may hold a password.
        flags.append("--experiments=disable_logging_submission_environment")
        # Dataflow would otherwise make its workers import the launcher's script, which they do not have.
        options = PipelineOptions(flags, save_main_session=False)
        if placement.is_flink_cluster:
            from robobake.jobs.runners.flink import FlinkJarRunner  # a local run would wait for its imports

            return beam.Pipeline(FlinkJarRunner(), options)
        return beam.Pipeline(options=options)

    def _flags_for_workers(self, stores: list[Store], stack: contextlib.ExitStack) -> list[str]:
        placement = self._placement
        if placement.is_in_this_process:
            from robobake.jobs.runners.worker_pool import worker_pool  # as above

            return ["--environment_type=EXTERNAL", f"--environment_config={stack.enter_context(worker_pool())}"]
        if placement.has_own_image:
            return []
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="robobake-"))
        return [f"--extra_package={write_wheel(folder, stores, placement.has_own_packages)}"]

    def _for_workers(self, jobs: Sequence[Job], sources: Sequence[Source]) -> Sequence[Source | StagedSource]:
        placement = self._placement
        if placement.is_in_this_process:
            return sources
        if placement.makes_template or not placement.only_builds_graph:
            for job, source in zip(jobs, sources):
                stage_labels(source, job.folder)
        return [StagedSource.of(source, job.folder) for job, source in zip(jobs, sources)]

    def _open_temp_location(self, subjects: Sequence[Store], storage_options: StorageOptions | None) -> Store:
        location = self._placement.temp_location
        if not location:
            raise RunnerError(
                "The runner's workers need a place for what they find. "
                "Add --temp_location=s3://bucket/tmp, or any other folder that both they and this machine can write to."
            )
        self.check_reach(**{"--temp_location": location})
        temporary = open_store(location, storage_options)
        for subject in subjects:
            if _path_of(temporary).startswith(_path_of(subject)):
                raise RunnerError(f"--temp_location is inside {subject}, which is only to be read. Choose another.")
        return temporary

    @contextlib.contextmanager
    def _own_errors(self, stores: list[Store]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            ours = own_error(error)
            if ours:
                raise ours from None
            if self._placement.is_local:
                raise
            raise runner_failure(error, stores) from error


def _stores_of(jobs: Sequence[Job]) -> list[Store]:
    return list(dict.fromkeys(store for job in jobs for store in job.stores))


def _path_of(store: Store) -> str:
    """Without links, or a protocol, which may have several names."""
    return os.path.join(os.path.realpath(store.url.rpartition("://")[2]), "")


@contextlib.contextmanager
def _beam_logging(shows_dataflow: bool) -> Iterator[None]:
    """For one run: keep Beam from printing, or configuring the caller's logging. Dataflow's log is worth showing."""
    placeholder = logging.NullHandler()
    root = logging.getLogger()
    root.addHandler(placeholder)
    dataflow = logging.getLogger("apache_beam.runners.dataflow")
    level = dataflow.level
    printer = logging.StreamHandler()
    if shows_dataflow:  # it has the job's address in the console, and its workers' failures
        dataflow.setLevel(logging.INFO)
        dataflow.addHandler(printer)
    try:
        yield
    finally:
        root.removeHandler(placeholder)
        dataflow.removeHandler(printer)
        dataflow.setLevel(level)


def _quieten_exit() -> None:
    """Beam logs a warning as it stops its job server at exit. What is registered after that runs before it."""
    atexit.register(logging.getLogger().addHandler, logging.NullHandler())


def _in_thread(function: Callable[[], Any], afterwards: contextlib.ExitStack) -> Any:
    """Keep Beam off the main thread, where it would take Ctrl-C for the failure of a step.

    The thread fails once the pool has stopped. `afterwards` waits for that, so that Beam is still quiet by then.
    """
    outcome: futures.Future[Any] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    afterwards.callback(futures.wait, [outcome], _SECONDS_TO_STOP_LOCALLY)
    # A signal to a suspended job may reach any thread, and Python handles it only when the main one wakes.
    while not outcome.done():
        futures.wait([outcome], _SECONDS_BETWEEN_WAKINGS)
    return outcome.result()


def _wait(result: Any) -> None:
    try:
        state = result.wait_until_finish()
    except KeyboardInterrupt:
        if hasattr(result, "cancel"):
            canceller = threading.Thread(target=result.cancel, daemon=True)
            canceller.start()
            canceller.join(_SECONDS_TO_CANCEL)
        raise
    if state not in (None, "DONE"):
        raise RuntimeError(f"the job ended as {state}")
