"""Running a pipeline on the runner that Beam's options name, with robobake's errors instead of Beam's."""

import argparse
import contextlib
import logging
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from msgspec import structs

from robobake.jobs.arguments import unknown_option
from robobake.jobs.runners.packaging import write_wheel
from robobake.schemas.errors import (
    EnvironmentalError,
    RobobakeError,
)
from robobake.schemas.findings import add
from robobake.storage import Location, is_local
from robobake.transforms import workers
from robobake.transforms.job import Job

# Without a handler, Beam's import would install one, and print its warnings about cloud libraries that we do not use.
logging.getLogger().addHandler(logging.NullHandler())

import apache_beam as beam  # noqa: E402
from apache_beam.metrics import MetricsFilter  # noqa: E402
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser  # noqa: E402
from apache_beam.runners.portability.fn_api_runner import FnApiRunner  # noqa: E402

from robobake.transforms.pipeline import COUNTERS  # noqa: E402

_LOCAL = ("direct", "switchingdirect", "bundlebaseddirect", "fnapi")
_LOOPBACK = r"(https?://)?(localhost|127\.[\d.]+|\[::1\])(:\d+)?/?"


class Runner:
    def __init__(
        self,
        beam_options: Sequence[str] = (),
        local_workers: int | None = None,
        *,
        server_options: Sequence[str] = (),
        shared_disk: bool = False,
        own_options: Sequence[str] = (),
    ) -> None:
        """`server_options` are `key=value` pairs that only a job server knows. `own_options` correct misspellings."""
        given = _parse(beam_options, own_options) if beam_options else {}
        self._flags = [*beam_options, *(f"--{option}" for option in server_options)]
        self._name = (given.get("runner") or "direct").rpartition(".")[2].lower().removesuffix("runner")
        self._workers = local_workers or given.get("direct_num_workers") or workers.available_cores()
        self._dataflow = self._name.endswith("dataflow")
        self.only_builds_graph = bool(given.get("dry_run") or given.get("template_location"))
        if self.only_builds_graph and not self._dataflow:
            raise RobobakeError(
                "--dry_run and --template_location are Dataflow's. `robobake check` is the dry run here."
            )
        if self._dataflow:  # its log has the job's address in the console, and its workers' failures
            log = logging.getLogger("apache_beam.runners.dataflow")
            log.setLevel(logging.INFO)
            log.addHandler(logging.StreamHandler())
        embedded_flink = self._name == "flink" and given.get("flink_master") in ("[auto]", "[local]")
        environment = given.get("environment_type") or (
            "LOOPBACK" if embedded_flink or self._name == "prism" else "DOCKER"
        )
        self._in_this_process = self._name in _LOCAL or (environment == "LOOPBACK" and not self._dataflow)
        self._needs_wheel = not self._in_this_process and not given.get("sdk_container_image")
        on_this_machine = embedded_flink or re.fullmatch(_LOOPBACK, given.get("flink_master") or "")
        beside_this_process = on_this_machine and environment in ("PROCESS", "EXTERNAL")
        self._sees_this_disk = self._in_this_process or (not self._dataflow and (shared_disk or beside_this_process))

    @property
    def is_local(self) -> bool:
        return self._name in _LOCAL

    def check_reach(self, **locations: Location | None) -> None:
        for what, location in locations.items():
            if location and is_local(location) and not self._sees_this_disk:
                shared = "" if self._dataflow else ", or add --shared-disk if they all mount it at the same path"
                raise RobobakeError(
                    f"{what} is {location}, on this machine's disk, which the runner's workers cannot see. "
                    f"Use a gs:// or s3:// address{shared}."
                )

    def run(self, job: Job, construct: Callable[[Any, Job], object]) -> dict[str, int]:
        """Run the pipeline that `construct` makes, wait for it, and return its counters."""
        with contextlib.ExitStack() as stack:
            if self._in_this_process:
                job = structs.replace(job, pool=stack.enter_context(workers.local_pool(self._workers)).name)
            stack.enter_context(self._own_errors(job))
            pipeline = self._pipeline(job, stack)
            construct(pipeline, job)
            result = _in_thread(pipeline.run) if self.is_local else pipeline.run()
            if self.only_builds_graph:
                return {}
            _wait(result)
            counters: dict[str, int] = {}
            for counter in result.metrics().query(MetricsFilter().with_namespace(COUNTERS))["counters"]:
                add(counters, counter.key.metric.name, counter.result)
            return counters

    def _pipeline(self, job: Job, stack: contextlib.ExitStack) -> Any:
        if self.is_local:
            local = {"direct_num_workers": 1, "direct_running_mode": "in_memory", "pipeline_type_check": False}
            return beam.Pipeline(FnApiRunner(), PipelineOptions(self._flags, **local))
        flags = list(self._flags)
        if self._needs_wheel:
            wheel = write_wheel(stack.enter_context(tempfile.TemporaryDirectory()), job.stores)
            flags.append(f"--extra_package={wheel}")
        # Dataflow would otherwise make its workers import the launcher's script, which they do not have.
        return beam.Pipeline(options=PipelineOptions(flags, save_main_session=False))

    @contextlib.contextmanager
    def _own_errors(self, job: Job) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Whatever the runner, a worker's error comes back as text, with the step's name appended.
            text = f"{type(error).__name__}: {error}"
            if isinstance(error, RobobakeError):
                raise type(error)(str(error).partition(" [while running")[0], error.kind) from None
            if found := re.findall(r"(?s)RobobakeError: ((?:(?!RobobakeError).)*?) \[while running", text):
                raise EnvironmentalError(found[-1]) from None
            if gone := re.search(r"FileNotFoundError: .*?('.*') \[while running", text):
                way_out = "Make sure that nothing else uses these folders, then run the command again."
                raise EnvironmentalError(f"{gone[1]} went missing during the build. {way_out}") from None
            if self.is_local:
                raise
            for store in job.stores:
                text = store.redact(text)
            reason = " ... ".join(
                dict.fromkeys(line.strip()[:400] for line in (text.splitlines()[0], text.strip().splitlines()[-1]))
            )
            raise EnvironmentalError(f"The runner failed: {reason}\nRun the same command to resume.") from error


def _in_thread(function: Callable[[], Any]) -> Any:
    """Keep Beam off the main thread, where it would take Ctrl-C for the failure of a step."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


def _wait(result: Any) -> None:
    try:
        state = result.wait_until_finish()
    except KeyboardInterrupt:
        if hasattr(result, "cancel"):
            canceller = threading.Thread(target=result.cancel, daemon=True)
            canceller.start()
            canceller.join(1.5)
        raise
    if state not in (None, "DONE"):
        raise RuntimeError(f"the job ended as {state}")


def _parse(flags: Sequence[str], own_options: Sequence[str]) -> dict[str, Any]:
    """Beam would ignore a misspelt option, so its parser is asked here for what it does not know."""
    parser = _BeamArgumentParser(
        prog="robobake build", usage=argparse.SUPPRESS, allow_abbrev=False, conflict_handler="resolve"
    )
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    given, unknown = parser.parse_known_args(flags)
    if unknown:
        raise RobobakeError(unknown_option(unknown[0], [*own_options, *re.findall(r"--[\w-]+", parser.format_help())]))
    return dict(vars(given))
