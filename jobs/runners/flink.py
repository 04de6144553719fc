"""Running a pipeline on a Flink cluster as one jar, with no job server.

Beam's job server listens on every interface, and keeps the workers' packages on the launcher's disk. Beam's own way
round that, `--flink_submit_uber_jar`, listens on every interface too, and cannot cancel its job.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from apache_beam.options.pipeline_options import FlinkRunnerOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.flink_runner import FlinkJarJobServer, FlinkRunner
from apache_beam.runners.portability.portable_runner import JobServiceHandle, PortableMetrics
from apache_beam.runners.runner import PipelineResult, PipelineState
from google.protobuf import json_format  # type: ignore[import-untyped]

from robobake.jobs.runners.failures import RunnerError, own_error, would_recur
from robobake.jobs.runners.flink_cluster import ENDED, FlinkCluster
from robobake.jobs.runners.flink_jar import ENTRY_CLASS, write_jar

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_STOP = 60
_METRICS = "__metricscontainers"  # the accumulator in which Beam keeps them


class FlinkJarRunner(FlinkRunner):  # type: ignore[misc]
    """Returns when the job has finished. Whatever else ends the wait, Ctrl-C included, cancels the job."""

    def run_portable_pipeline(self, graph: Any, options: Any) -> "_Finished":
        """Beam calls this from `Pipeline.run`."""
        flink = options.view_as(FlinkRunnerOptions)
        cluster = FlinkCluster(flink.flink_master)
        runner_jar = _runner_jar(cluster, options)
        if flink.parallelism < 1:  # Flink would give a jar one slot, whatever its own default
            flink.parallelism = max(cluster.free_slots(), 1)
        with tempfile.TemporaryDirectory(prefix="robobake-") as scratch:
            jar = Path(scratch, "job.jar")
            write_jar(jar, runner_jar, self._optimize_pipeline(graph, options), _options_for_cluster(options))
            with _running(cluster, jar) as job:
                _wait(cluster, job)
        return _Finished(cluster.accumulator(job, _METRICS))


class _Finished(PipelineResult):  # type: ignore[misc]
    def __init__(self, metrics: str) -> None:
        super().__init__(PipelineState.DONE)
        self._metrics = metrics

    def wait_until_finish(self, duration: object = None) -> Any:
        return self.state

    def metrics(self) -> Any:
        return PortableMetrics(json_format.Parse(self._metrics, beam_job_api_pb2.GetJobMetricsResponse()))


def _runner_jar(cluster: FlinkCluster, options: Any) -> Path:
    """The one that the user names, or else Beam's for the cluster's version, which is downloaded once."""
    try:
        version = cluster.version()
    except (OSError, KeyError) as error:
        raise RunnerError(
            f"No Flink job manager answers at --flink_master ({type(error).__name__}). "
            "Give the address of its REST API, which is that of its web page, such as HOST:8081."
        ) from None
    flink = options.view_as(FlinkRunnerOptions)
    if not options.get_all_options(drop_default=True).keys() & {"flink_version", "flink_job_server_jar"}:
        if version not in flink.PUBLISHED_FLINK_VERSIONS:
            raise RunnerError(
                f"The cluster runs Flink {version}, and this Beam has runners for "
                f"{', '.join(flink.PUBLISHED_FLINK_VERSIONS)}. Name one for it with --flink_job_server_jar."
            )
        flink.flink_version = version
    jars = FlinkJarJobServer(options)
    return Path(jars.local_jar(jars.path_to_jar(), options.get_all_options()["jar_cache_dir"]))


def _options_for_cluster(options: Any) -> Any:
    """The jar runs inside the job manager, where `[auto]` means that cluster, and Python's runners are unknown."""
    given = options.get_all_options(retain_unknown_options=True)
    ours = {"flink_master": "[auto]", "runner": None, "job_name": given["job_name"] or "robobake"}
    return JobServiceHandle.encode_pipeline_options(given | ours)


@contextlib.contextmanager
def _running(cluster: FlinkCluster, jar: Path) -> Iterator[str]:
    """Gives the job's id. A thread asks for it, since Flink starts the job even if that request is broken off."""
    starting: Future[str] | None = None
    with ThreadPoolExecutor(1) as thread:
        try:
            with cluster.uploaded(jar) as name:
                starting = thread.submit(cluster.start, name, ENTRY_CLASS)
                job = starting.result()
            yield job
        except BaseException:
            if starting and not starting.exception():
                _cancel(cluster, starting.result())
            raise


def _wait(cluster: FlinkCluster, job: str) -> None:
    """Flink would try bad input again and again, as it does any failure."""
    while True:
        state = cluster.state(job)
        if state == "FINISHED":
            return
        failure = RuntimeError(f"Flink's job {job} is {state}.\n{cluster.last_failure(job)}")
        if state in ENDED or would_recur(own_error(failure)):
            raise failure
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _cancel(cluster: FlinkCluster, job: str) -> None:
    """Wait for the job to stop, since the launcher goes on to remove the files that its tasks use."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    with contextlib.suppress(OSError):  # Flink refuses if the job has ended
        cluster.cancel(job)
    with contextlib.suppress(OSError):
        while time.monotonic() < deadline:
            if cluster.state(job) in ENDED:
                return
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    raise RunnerError(f"Flink's job {job} may still be running. Stop it with `flink cancel {job}`.")
