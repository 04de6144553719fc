"""robobake installed outside the checkout, and the job that it makes for Dataflow."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from msgspec import structs

from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import record
from robobake.schemas.hashing import digest
from tests.jobs.mixtures.test_build import document, save
from tests.slow.servers import ONLY_LOOPBACK
from tests.support import DATASETS, ROOT, shards

PINS = ROOT / "requirements" / "dataflow.txt"


def call(*words, **options):
    """Without `PYTHONPATH`, which could offer the checkout in place of what is installed."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300, env=env, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def environment(folder, *requirements):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", *requirements)
    return folder / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("jobs", "loaders", "recipes", "schemas", "storage", "transforms"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def driver(tmp_path_factory, repository):
    """The programs of an environment with robobake's wheel. The last test installs the checkout over it."""
    folder = tmp_path_factory.mktemp("driver")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    (wheel,) = folder.glob("*.whl")
    return environment(folder / "venv", "--constraint", PINS, f"{wheel}[dataflow]")


def test_the_demo_works_from_a_wheel(driver, tmp_path):
    assert "540 samples" in call(driver / "robobake", "demo", cwd=tmp_path)
    call(driver / "robobake", "preview", "robobake-demo/shards", "--output", "page.html", cwd=tmp_path)


def test_the_demo_works_from_a_git_url(repository, tmp_path):
    programs = environment(tmp_path / "venv", f"git+file://{repository}")  # with the newest dependencies
    assert "540 samples" in call(programs / "robobake", "demo", cwd=tmp_path)
    assert "subtask_joint" in call(programs / "robobake", "recipe", cwd=tmp_path)


def construct_for_dataflow(programs, folder, dataset=DATASETS / "declared_types"):
    """Build the job in a network namespace that has only loopback, with a GCS emulator inside it."""
    script = f"""
import subprocess, sys
from tests.slow.servers import gcs_bucket
with gcs_bucket() as bucket:
    source = bucket.upload({str(dataset)!r}, "dataset")
    command = [{str(programs / "robobake")!r}, "build", source, "gs://bucket/out", "--recipe", "subtask"]
    sys.exit(subprocess.run([*command, *bucket.options, *sys.argv[1:]]).returncode)
"""
    (folder / "staging").mkdir(parents=True)
    beam = [
        "--runner=DataflowRunner",
        "--project=p",
        "--region=r",
        "--no_auth",
        "--dataflow_endpoint=http://localhost:1",
    ]
    beam += [f"--{name}_location={folder / name}" for name in ("temp", "staging", "template")]
    assert "Nothing was run" in call(*ONLY_LOOPBACK, sys.executable, "-c", script, *beam, cwd=ROOT)
    (wheel,) = (folder / "staging").rglob("robobake-*.whl")
    return json.loads((folder / "template").read_text()), wheel


def test_each_command_builds_its_dataflow_job_offline(driver, clean, tmp_path):
    """A template is refused where only the launcher could finish the work."""
    mixture = document()
    for entry in mixture["datasets"].values():
        entry["path"] = "gs://bucket/dataset"
    del mixture["datasets"]["cart"]
    path = str(save(tmp_path, mixture))
    commands = [
        ["check", "gs://bucket/dataset", "--deep", "--dry_run=true"],
        ["verify", "gs://bucket/shards", "--dry_run=true"],
        ["update", "gs://bucket/dataset", "gs://bucket/shards", "--recipe=subtask", "--dry_run=true"],
        ["export", "gs://bucket/shards", "gs://bucket/exported", "--dry_run=true"],
        ["verify", "gs://bucket/shards", f"--template_location={tmp_path}/template"],
        ["build", path, "gs://bucket/mixed", f"--template_location={tmp_path}/template"],
    ]
    script = f"""
import subprocess
from tests.slow.servers import gcs_bucket
with gcs_bucket() as bucket:
    bucket.upload({str(DATASETS / "declared_types")!r}, "dataset")
    bucket.upload({str(clean("declared_types"))!r}, "shards")
    before = bucket.files("shards")
    for words in {commands!r}:
        beam = ["--runner=DataflowRunner", "--project=my-project", "--region=r", "--temp_location=gs://any/tmp"]
        command = [{str(driver / "robobake")!r}, *words, *bucket.options, *beam]
        ran = subprocess.run(command, capture_output=True, text=True)
        print(ran.returncode, (ran.stdout or ran.stderr).splitlines()[-1])
    assert bucket.files("shards") == before
"""
    *built, of_verify, of_mixture = call(*ONLY_LOOPBACK, sys.executable, "-c", script, cwd=ROOT).splitlines()
    assert built == ["0 The job's graph is built. Nothing was run."] * 4
    assert of_verify.startswith("1 robobake: A template would tell nobody")
    assert of_mixture.startswith("1 robobake: A template cannot finish a mixture")


def graph_size(programs, folder, episodes):
    """For a dataset in which each episode has a task of its own."""
    take = scene.stage(0, 12)
    takes = (structs.replace(take, task=f"Task {digest(number)}") for number in range(episodes))
    record(folder / "dataset", structs.replace(scene.RIG, cameras=()), takes)
    construct_for_dataflow(programs, folder, folder / "dataset")
    (graph,) = folder.rglob("pipeline.pb")
    return graph.stat().st_size


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_dataflow_gets_the_job_and_a_wheel_that_does_the_same_work(driver, repository, tmp_path):
    job, wheel = construct_for_dataflow(driver, tmp_path / "from-wheel")
    assert wheel.name in json.dumps(job)
    (graph,) = (tmp_path / "from-wheel").rglob("pipeline.pb")
    for step in ("Render", "Encode", "WriteShards", "Publish"):
        assert f"Bake/{step}".encode() in graph.read_bytes()
    assert not list((tmp_path / "from-wheel").rglob("*main_session*"))

    few = graph_size(driver, tmp_path / "few", episodes=2)
    many = graph_size(driver, tmp_path / "many", episodes=2000)
    assert abs(many - few) < 2000  # less than a byte for each episode

    # As on a worker: Beam is there already, and pip gets the rest from the wheel's own list.
    worker = environment(tmp_path / "worker", "--constraint", PINS, "apache-beam", wheel)
    script = f"""
import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from robobake.recipes import load_recipe
from robobake.transforms.job import Job
from robobake.transforms.pipeline import Bake
from robobake.transforms.source import open_source
from robobake.storage import open_store
import gcsfs
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.internal import pickler
graph = api.Pipeline.FromString(open({str(graph)!r}, "rb").read())
specs = [transform.spec for transform in graph.components.transforms.values()]
steps = [api.ParDoPayload.FromString(spec.payload) for spec in specs if spec.urn == "beam:transform:pardo:v1"]
assert len([pickler.loads(step.do_fn.payload) for step in steps]) > 10
source = open_source({str(DATASETS / "declared_types")!r})
with beam.Pipeline(FnApiRunner()) as pipeline:
    pipeline | Bake(Job.create(source, load_recipe("subtask"), open_store("by-worker")), source)
"""
    call(worker / "python", "-c", script, cwd=tmp_path)
    call(driver / "robobake", "build", DATASETS / "declared_types", "by-driver", "--recipe", "subtask", cwd=tmp_path)
    assert shards(tmp_path / "by-worker") == shards(tmp_path / "by-driver")

    editable = ["--no-deps", "--config-settings", "editable_mode=strict", "--editable", repository]
    call(sys.executable, "-m", "pip", "--python", driver / "python", "install", *editable)
    _, from_checkout = construct_for_dataflow(driver, tmp_path / "from-checkout")
    assert contents(from_checkout) == contents(wheel)
