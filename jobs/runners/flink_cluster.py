"""The few requests of Flink's REST API that running a jar takes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests
from apache_beam.runners.portability.flink_runner import FlinkRunner
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

ENDED = ("FINISHED", "FAILED", "CANCELED")

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 600  # the job manager translates the graph before it answers the request to run it
# About four minutes, in which a job manager can be replaced by its standby.
_WHILE_WATCHING = Retry(total=9, backoff_factor=0.5, status_forcelist=(502, 503, 504))


class FlinkCluster:
    """A session cluster, by the address of its job manager."""

    def __init__(self, master: str) -> None:
        self._url = FlinkRunner.add_http_scheme(master).rstrip("/")

    def version(self) -> str:
        """Such as 1.20."""
        major, minor, *_ = self._ask("GET", "config")["flink-version"].split(".")
        return f"{major}.{minor}"

    def free_slots(self) -> int:
        """How many tasks could start now."""
        return int(self._ask("GET", "overview")["slots-available"])

    @contextlib.contextmanager
    def uploaded(self, jar: Path) -> Iterator[str]:
        """Gives the jar's name on the cluster. A job that is started in the block has a copy of its own."""
        with jar.open("rb") as file:
            answer = self._ask("POST", "jars/upload", files={"jarfile": ("robobake.jar", file)})
        name = answer["filename"].rpartition("/")[2]
        try:
            yield name
        finally:
            with contextlib.suppress(OSError):  # the job matters more than the cluster's disk
                self._ask("DELETE", f"jars/{name}")

    def start(self, jar_name: str, entry_class: str) -> str:
        """Returns the job's id."""
        return str(self._ask("POST", f"jars/{jar_name}/run", json={"entryClass": entry_class})["jobid"])

    def state(self, job: str) -> str:
        """Such as RUNNING, or one of `ENDED`.

        A job's failures and accumulators come from a cache, so this does too: they are final once it says so.
        """
        return str(self._ask("GET", f"jobs/{job}", _WHILE_WATCHING)["state"])

    def last_failure(self, job: str) -> str:
        """The stack trace of the failure that last restarted or ended the job, or an empty text."""
        history = self._ask("GET", f"jobs/{job}/exceptions?maxExceptions=1", _WHILE_WATCHING)["exceptionHistory"]
        return "".join(entry["stacktrace"] for entry in history["entries"])

    def accumulator(self, job: str, name: str) -> str:
        """The value of one of a job's accumulators, as text."""
        listed = self._ask("GET", f"jobs/{job}/accumulators", _WHILE_WATCHING)["user-task-accumulators"]
        return str({entry["name"]: entry["value"] for entry in listed}[name])

    def cancel(self, job: str) -> None:
        """Returns before the job has stopped."""
        self._ask("PATCH", f"jobs/{job}?mode=cancel")

    def _ask(self, method: str, route: str, retries: Retry | int = 0, **request: Any) -> Any:
        """Every failure is an `OSError`, as those of `requests` are."""
        with requests.Session() as session:
            session.mount(self._url, HTTPAdapter(max_retries=retries))
            timeout = (_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER)
            response = session.request(method, f"{self._url}/v1/{route}", timeout=timeout, **request)
        if not response.ok:
            trace = response.text.replace(r"\n", "\n").replace(r"\t", "\t")  # Flink sends it inside JSON
            raise OSError(f"Flink answered {response.status_code} to {method} {route}: {trace}")
        return response.json()
