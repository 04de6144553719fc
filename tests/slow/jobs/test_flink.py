"""A real Flink cluster on loopback: a job manager, a task manager with two slots, and Python workers beside it."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from tests.edits import overwrite_the_middle
from tests.jobs.mixtures.test_build import document, save
from tests.slow.recordings import IN_PARTS, record_episodes, reverse_actions
from tests.slow.servers import free_port, process
from tests.support import COMMAND, CONFORMANCE, DATASETS, RECIPE, ROOT, build, files, manifest, run

NAME = "annotated_video"
HERE = Path(__file__).parent / "flink"
OPENS = [
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.lang", "java.util", "java.nio", "java.io", "java.net", "sun.nio.ch")
]


@pytest.fixture(scope="module")
def job_server():
    """A jar that only names the others, since Beam starts the job server with `java -jar`."""
    version = metadata.version("apache-beam")
    jar = ROOT / ".cache" / f"flink-job-server-{version}" / "job-server.jar"
    if not jar.exists():
        goal = ["dependency:copy-dependencies", f"-Dbeam.version={version}", f"-DoutputDirectory={jar.parent / 'lib'}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", HERE / "pom.xml", *goal], check=True)
        libraries = "".join(f"\n  lib/{path.name}" for path in sorted(jar.parent.glob("lib/*.jar")))
        with zipfile.ZipFile(jar, "w") as archive:
            main = "org.apache.beam.runners.flink.FlinkJobServerDriver"
            archive.writestr(
                "META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nMain-Class: {main}\nClass-Path: {libraries}\n"
            )
    return jar


class Cluster:
    def __init__(self, folder, job_server):
        self.rest = free_port()
        self.pool = free_port()
        self.job_server = job_server
        self.faults = folder / "faults"
        self.faults.mkdir()

    def ask(self, route):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.rest}/{route}", timeout=30) as answer:
            return json.load(answer)

    def slots(self):
        """The job manager listens before it has been elected, and answers 503 meanwhile."""
        with contextlib.suppress(urllib.error.HTTPError):
            return self.ask("overview")["slots-total"]
        return 0

    def last_job(self):
        jobs = self.ask("jobs/overview")["jobs"]
        last = max(jobs, key=lambda job: job["start-time"])
        return self.ask(f"jobs/{last['jid']}")

    def build(self, out, *options, dataset=DATASETS / NAME):
        return self.run("build", dataset, out, "--recipe", RECIPE, *options)

    def run(self, *words):
        beam = [
            "--runner=FlinkRunner",
            f"--flink_master=127.0.0.1:{self.rest}",
            "--flink_version=1.20",
            "--parallelism=2",
            f"--flink_job_server_jar={self.job_server}",
            "--environment_type=EXTERNAL",
            f"--environment_config=localhost:{self.pool}",
        ]
        env = os.environ | {"JDK_JAVA_OPTIONS": " ".join(OPENS)}
        return subprocess.run([*COMMAND, *words, *beam], capture_output=True, text=True, timeout=560, env=env)


@pytest.fixture(scope="module")
def flink(tmp_path_factory, job_server):
    folder = tmp_path_factory.mktemp("flink")
    cluster = Cluster(folder, job_server)
    loopback = (
        "jobmanager.rpc.address",
        "jobmanager.bind-host",
        "taskmanager.host",
        "taskmanager.bind-host",
        "rest.address",
        "rest.bind-address",
    )
    memory = {
        "framework.heap": "128m",
        "framework.off-heap": "128m",
        "task.heap": "512m",
        "task.off-heap": "64m",
        "managed": "512m",
    }
    settings = {
        **dict.fromkeys(loopback, "127.0.0.1"),
        **{f"taskmanager.memory.{key}.size": value for key, value in memory.items()},
        **{f"taskmanager.memory.{key}.{end}": "128m" for key in ("network", "jvm-overhead") for end in ("min", "max")},
        "taskmanager.memory.jvm-metaspace.size": "256m",
        "taskmanager.cpu.cores": 2,
        "taskmanager.numberOfTaskSlots": 2,
        "jobmanager.rpc.port": free_port(),
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 2,
        "rest.port": cluster.rest,
        "io.tmp.dirs": folder,
        "web.tmpdir": folder,
    }
    (folder / "flink-conf.yaml").write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
    jars = metadata.distribution("apache-flink-libraries").locate_file("pyflink/lib")

    def java(main):
        return ["java", *OPENS, "-cp", f"{jars}/*", f"org.apache.flink.runtime.{main}", "--configDir", folder]

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        stack.enter_context(process(java("entrypoint.StandaloneSessionClusterEntrypoint"), cluster.rest, log))
        stack.enter_context(process(java("taskexecutor.TaskManagerRunner"), None, log))
        worker_pool = [sys.executable, HERE / "worker_pool.py", cluster.pool, cluster.faults]
        stack.enter_context(process(worker_pool, cluster.pool, log))
        deadline = time.monotonic() + 90
        while cluster.slots() < 2:
            assert time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.5)
        yield cluster


def test_flink_writes_the_same_bytes_as_the_local_runner(flink, clean, out):
    ran = flink.build(out)
    assert ran.returncode == 0, ran.stderr
    assert files(out) == files(clean(NAME))
    job = flink.last_job()
    assert job["state"] == "FINISHED"
    assert max(vertex["parallelism"] for vertex in job["vertices"]) == 2


def test_flink_writes_the_same_bytes_when_tasks_fail_and_are_retried(flink, clean, out):
    for name in ("encoded-", "shard-000005.tar.idx"):
        (flink.faults / name).touch()
    ran = flink.build(out, "--runner-option", "execution_retry_delay=123")
    assert ran.returncode == 0, ran.stderr
    assert not list(flink.faults.iterdir())
    job = f"jobs/{flink.last_job()['jid']}"
    assert "the test's fault" in json.dumps(flink.ask(f"{job}/exceptions"))
    assert flink.ask(f"{job}/config")["execution-config"]["user-config"]["executionRetryDelay"] == "123"
    assert files(out) == files(clean(NAME))


def test_flink_brings_bad_input_back_as_a_few_lines(flink, out):
    ran = flink.build(out, "--recipe", CONFORMANCE / "ambiguous/no_camera.yaml")
    assert ran.returncode == 1
    assert not out.exists()
    _, _, message = ran.stderr.partition("robobake: ")
    assert message.startswith("Episode 0, frame 0: the binding 'vqa'")
    assert len(message.splitlines()) == 2
    assert "Traceback" not in ran.stderr


def test_flink_builds_and_updates_many_parts_as_the_local_runner_does(flink, tmp_path, out):
    source = record_episodes(tmp_path / "source", episodes=6)
    local = build(source, tmp_path / "local", *IN_PARTS)
    ran = flink.build(out, *IN_PARTS, dataset=source)
    assert ran.returncode == 0, ran.stderr
    assert len(manifest(out)["parts"]) == 3
    assert files(out) == files(local)

    record_episodes(source, episodes=8)
    reverse_actions(source, episode=1)
    locally = run("update", source, local)
    ran = flink.run("update", source, out)
    assert ran.returncode == 0, ran.stderr
    assert "in 2 of 4 parts" in ran.stdout
    assert ran.stdout.splitlines()[1:] == locally.out.splitlines()[1:]
    assert files(out) == files(local)


def test_flink_skips_an_episode_that_only_decoding_shows_to_be_bad(flink, copy, tmp_path, out):
    """The first job ends with an error, whose type alone tells the driver to start a second."""
    source = copy("declared_types")
    overwrite_the_middle(source)
    ran = flink.build(out, "--skip-bad-episodes", dataset=source)
    assert ran.returncode == 0, ran.stderr
    assert [problem["episode"] for problem in manifest(out)["skipped_episodes"]] == [1]
    assert files(out) == files(build(source, tmp_path / "local", "--skip-bad-episodes"))


def test_flink_builds_a_mixture_as_the_local_runner_does(flink, tmp_path, out):
    mixture = save(tmp_path, document())
    assert run("build", mixture, tmp_path / "local").status == 0
    jobs_before = len(flink.ask("jobs/overview")["jobs"])
    ran = flink.run("build", mixture, out)
    assert ran.returncode == 0, ran.stderr
    assert len(flink.ask("jobs/overview")["jobs"]) == jobs_before + 1
    assert [dataset["name"] for dataset in manifest(out)["datasets"]] == ["arm", "cart"]
    assert files(out) == files(tmp_path / "local")
