"""A real Flink cluster on loopback, set up and used with the commands of docs/scale.md.

The cluster and the launcher each have a mount namespace in which the other's folders are empty.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import zipfile
from importlib import metadata
from pathlib import Path

import psutil
import yaml

from tests.slow.servers import free_port, process
from tests.support import COMMAND, ROOT

PAGE = (ROOT / "docs" / "scale.md").read_text()
EXAMPLE, LIST_VERSIONS, SET_UP_WORKERS = re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)
FLINK_OPTIONS, COMMANDS = EXAMPLE.split(")\n", 1)
SLOTS = 2

_BEAM = metadata.version("apache-beam")
_OPENS = [
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.lang", "java.util", "java.nio", "java.io", "java.net", "sun.nio.ch")
]
_HOSTS = ("jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")
_MEMORY = {
    "framework.heap.size": "128m",
    "framework.off-heap.size": "128m",
    "task.heap.size": "768m",
    "task.off-heap.size": "256m",
    "managed.size": "512m",
    "jvm-metaspace.size": "256m",
    **{f"{key}.{end}": "128m" for key in ("network", "jvm-overhead") for end in ("min", "max")},
}
_IMPATIENT = {"restart-strategy.fixed-delay.delay": "1 s", "heartbeat.interval": "500 ms"}


def runner_jar():
    """Beam's Flink runner, as a jar that only names its libraries."""
    jar = ROOT / ".cache" / f"flink-runner-{_BEAM}" / "runner.jar"
    if not jar.exists():
        goal = ["dependency:copy-dependencies", f"-Dbeam.version={_BEAM}", f"-DoutputDirectory={jar.parent / 'lib'}"]
        pom = Path(__file__).parent / "pom.xml"
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal], check=True)
        libraries = "".join(f"\n  lib/{path.name}" for path in sorted(jar.parent.glob("lib/*.jar")))
        with zipfile.ZipFile(jar, "w") as archive:
            archive.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nClass-Path: {libraries}\n")
    return jar


def hiding(folders, but=None):
    """Put before a command, runs it where `folders` are empty. `but` is the current folder, which stays."""
    steps = [f"if [ -d {folder} ]; then mount -t tmpfs tmpfs {folder}; fi" for folder in folders]
    if but:
        steps += [f"mkdir -p {but}", f"mount --no-canonicalize --bind . {but}", f"cd {but}"]
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "-"]


def wait_until(condition, explain=str):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)


def listening_addresses(pid):
    """Where a process and its descendants listen just now."""
    addresses = set()
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for member in [root, *root.children(recursive=True)]:
            addresses |= {port.laddr.ip for port in member.net_connections() if port.status == psutil.CONN_LISTEN}
    return {address.removeprefix("::ffff:") for address in addresses}


class Launch:
    """A command under way. After `wait`, it has `status`, `out`, `err` and `listened`."""

    def __init__(self, words, **options):
        self._output = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        out, err = self._output
        self.process = subprocess.Popen(words, stdout=out, stderr=err, preexec_fn=_heed_ctrl_c, **options)
        self.listened = set()

    def wait(self):
        def has_ended():
            self.listened |= listening_addresses(self.process.pid)
            return self.process.poll() is not None

        try:
            wait_until(has_ended)
        finally:
            self.process.kill()
        self.status = self.process.returncode
        self.out, self.err = map(_whole_text, self._output)
        return self

    def succeed(self):
        assert self.wait().status == 0, self.out + self.err
        return self


def _heed_ctrl_c():
    """A shell's background job starts by ignoring it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _whole_text(file):
    with file:
        file.seek(0)
        return file.read()


class Cluster:
    """Both sides get the store's address and credentials from their own environment."""

    def __init__(self, folder, home, store_url):
        self.folder = folder
        self.home = home  # the launcher's
        self.rest = free_port()
        self.pool = free_port()
        self._environment = os.environ | {"AWS_ENDPOINT_URL": store_url}
        self._processes = contextlib.ExitStack()

    def __enter__(self):
        with self._processes:
            self._log = self._processes.enter_context((self.folder / "log").open("w"))
            self._set_up_launcher()
            self._set_up_flink()
            self._start(self._java("entrypoint.StandaloneSessionClusterEntrypoint"), self.rest)
            self.start_task_manager()
            self._start_workers()
            self._processes = self._processes.pop_all()
        return self

    def __exit__(self, *_):
        self._processes.close()

    def ask(self, route):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.rest}/{route}", timeout=30) as answer:
            return json.load(answer)

    def jobs(self):
        return sorted(self.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def last_job(self, route=""):
        return self.ask(f"jobs/{self.jobs()[-1]['jid']}{route}")

    def launch(self, line):
        """Start a line of bash on the launcher, with the page's `flink` defined."""
        script = self._with_addresses(f"{FLINK_OPTIONS})\nexec {line}")
        path = os.pathsep.join([str(self.home), os.path.dirname(sys.executable), os.environ["PATH"]])
        environment = self._environment | {"PATH": path, "HOME": str(self.home)}
        return Launch([*hiding([self.folder]), "bash", "-c", script], cwd=self.home, env=environment)

    def robobake(self, *words, then=()):
        """`then` are options that override the page's."""
        return self.launch(f'robobake {shlex.join(map(str, words))} "${{flink[@]}}" {shlex.join(then)}')

    def on_cluster(self, *words):
        """Run a program as the task manager and the workers are run."""
        return subprocess.run(self._confined(words), capture_output=True, text=True, **self._place())

    def start_task_manager(self):
        before = self._task_managers()
        self.task_manager = self._start(self._java("taskexecutor.TaskManagerRunner"), None)
        wait_until(lambda: self._task_managers() - before, (self.folder / "log").read_text)

    def _task_managers(self):
        """The job manager listens before it has been elected, and answers 503 meanwhile."""
        with contextlib.suppress(urllib.error.HTTPError):
            return {manager["id"] for manager in self.ask("taskmanagers")["taskmanagers"]}
        return set()

    def _with_addresses(self, commands):
        return commands.replace("HOST:8081", f"127.0.0.1:{self.rest}").replace("50000", str(self.pool))

    def _set_up_launcher(self):
        """Beam finds its runner where it would have put the download."""
        program = self.home / "robobake"
        program.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
        program.chmod(0o755)
        cache = self.home / ".apache_beam" / "cache" / "jars"
        cache.mkdir(parents=True)
        (cache / f"beam-runners-flink-1.20-job-server-{_BEAM}.jar").symlink_to(runner_jar())
        (cache / "lib").symlink_to(runner_jar().parent / "lib")

    def _set_up_flink(self):
        jars = metadata.distribution("apache-flink-libraries").locate_file("pyflink/lib")
        shutil.copytree(jars, self.folder / "lib", ignore=shutil.ignore_patterns("flink-table-*"))
        settings = {
            **yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]),
            **_IMPATIENT,
            **dict.fromkeys([*_HOSTS, "rest.address", "rest.bind-address"], "127.0.0.1"),
            **{f"taskmanager.memory.{key}": value for key, value in _MEMORY.items()},
            **dict.fromkeys(["taskmanager.cpu.cores", "taskmanager.numberOfTaskSlots"], SLOTS),
            "jobmanager.rpc.port": free_port(),
            "rest.port": self.rest,
            "io.tmp.dirs": str(self.folder),
            "web.tmpdir": str(self.folder),
        }
        (self.folder / "config.yaml").write_text(yaml.safe_dump(settings))

    def _start_workers(self):
        checkout = self.folder / "checkout"
        for name in ("jobs", "loaders", "recipes", "schemas", "storage", "transforms"):
            shutil.copytree(ROOT / name, checkout / name)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, checkout)
        self.launch(LIST_VERSIONS).succeed()
        shutil.copy(self.home / "versions.txt", checkout)
        subprocess.run([sys.executable, "-m", "venv", self.folder / "venv"], check=True)
        assert "No module named 'robobake'" in self.on_cluster("python", "-c", "import robobake").stderr

        install, serve = self._with_addresses(SET_UP_WORKERS).splitlines()
        environment = self._place()["env"] | {"PIP_COMPILE": "0"}
        installed = subprocess.run(install, shell=True, cwd=checkout, env=environment, capture_output=True, text=True)
        assert installed.returncode == 0, installed.stderr
        self.workers = self._start(shlex.split(serve), self.pool)

    def _java(self, main):
        quick_start = "-XX:TieredStopAtLevel=1"
        return ["java", quick_start, *_OPENS, "-cp", "lib/*", f"org.apache.flink.runtime.{main}", "--configDir", "."]

    def _start(self, words, port):
        return self._processes.enter_context(process(self._confined(words), port, self._log, **self._place()))

    def _confined(self, words):
        launchers = [ROOT, sys.prefix, self.home.parent, tempfile.gettempdir()]
        return [*hiding(launchers, but=self.folder), *map(str, words)]

    def _place(self):
        environment = {name: value for name, value in self._environment.items() if name != "PYTHONPATH"}
        path = f"{self.folder}/venv/bin{os.pathsep}{os.environ['PATH']}"
        return {"cwd": self.folder, "env": environment | {"PATH": path}}
