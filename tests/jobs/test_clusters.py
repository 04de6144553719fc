"""What is refused before a cluster gets a job, and what a worker refuses."""

import shutil
import sys
import zipfile
from importlib import metadata

import apache_beam as beam
import fsspec
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from fsspec.implementations.memory import MemoryFileSystem

from robobake.jobs.runners.failures import RunnerError
from robobake.jobs.runners.packaging import write_wheel
from robobake.recipes import load_recipe
from robobake.schemas.errors import EnvironmentalError
from robobake.storage import RemoteStore, open_store
from robobake.transforms import installation, verifying
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.pipeline import Bake
from robobake.transforms.source import open_source
from tests.jobs.mixtures.test_build import document, save
from tests.support import DATASETS, files, refused, run

DATASET = DATASETS / "declared_types"
FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]
DATAFLOW = ["--runner=DataflowRunner"]


def error_of(*words):
    ran = run(*words)
    assert (ran.status, ran.out) == (1, "")
    return ran.err


@pytest.mark.parametrize("runner", [DATAFLOW, FLINK])
def test_paths_that_remote_workers_cannot_see_are_refused(runner, clean, tmp_path, out):
    assert "workers cannot see" in refused(DATASET, out, *runner)
    assert not out.exists()
    assert "workers cannot see" in error_of("check", DATASET, *runner)
    assert "workers cannot see" in error_of("check", save(tmp_path, document()), *runner)
    assert "workers cannot see" in error_of("verify", clean("declared_types"), *runner)


@pytest.mark.parametrize(
    "options",
    [
        ["--runner=FlinkRunner"],
        ["--runner=FlinkRunner", "--flink_master=[local]"],
        ["--runner=SparkRunner"],
        ["--runner=PortableRunner", "--job_endpoint=embed"],
    ],
)
def test_a_server_that_would_listen_on_every_interface_is_refused(options, out):
    assert "would listen on every interface" in refused(DATASET, out, *options)


def test_results_need_a_place_outside_what_is_read(clean, tmp_path):
    built = clean("declared_types")
    (tmp_path / "link").symlink_to(built)
    assert "Add --temp_location" in error_of("verify", built, *FLINK, "--shared-disk")
    for command, subject, place in [("verify", built, tmp_path / "link/tmp"), ("check", DATASET, DATASET)]:
        assert "only to be read" in error_of(command, subject, *FLINK, "--shared-disk", f"--temp_location={place}")


def test_a_job_manager_that_does_not_answer_is_no_problem_of_the_dataset(with_beam, tmp_path):
    error = error_of("check", DATASET, *FLINK, "--shared-disk", f"--temp_location={tmp_path}")
    assert "No Flink job manager answers" in error
    assert list(tmp_path.iterdir()) == []


def test_a_store_in_the_launchers_memory_is_refused(with_beam):
    assert "this process's memory" in error_of("build", DATASET, "memory://unseen", *FLINK, "--shared-disk")


def requirements_for(url, folder, **options):
    with zipfile.ZipFile(write_wheel(folder, [RemoteStore.at(url, {})], **options)) as wheel:
        (name,) = [name for name in wheel.namelist() if name.endswith("METADATA")]
        return [line.removeprefix("Requires-Dist: ") for line in wheel.read(name).decode().splitlines()]


@pytest.fixture
def protocol(monkeypatch):
    """Makes `lab://` known, as a package's entry point does, with the class that is given."""

    def register(filesystem):
        registry = sys.modules["fsspec.registry"]
        monkeypatch.setitem(registry.known_implementations, "lab", {})
        monkeypatch.setitem(registry._registry, "lab", filesystem)

    return register


def test_the_wheel_requires_the_package_of_any_protocol(protocol, tmp_path):
    protocol(type("Lab", (MemoryFileSystem,), {"__module__": "_pytest.lab"}))
    assert f"pytest=={pytest.__version__}" in requirements_for("simplecache::lab://data", tmp_path)
    protocol(type("Lab", (MemoryFileSystem,), {"__module__": "fsspec.implementations.sftp"}))
    assert f"fsspec[sftp]=={metadata.version('fsspec')}" in requirements_for("lab://data", tmp_path)


def test_a_protocol_that_no_index_has_must_be_sent_by_the_user(protocol, tmp_path):
    protocol(type("Lab", (fsspec.AbstractFileSystem,), {"__module__": "our_own_code"}))
    with pytest.raises(RunnerError, match=r"lab://.*--extra_package"):
        requirements_for("lab://data", tmp_path)
    assert requirements_for("lab://data", tmp_path, has_own_packages=True)


@pytest.mark.parametrize("name", ["simplejpeg", "FFmpeg", "robobake's code"])
def test_a_worker_with_other_software_says_so_and_writes_nothing(name, monkeypatch, out):
    source = open_source(DATASET)
    pipeline = beam.Pipeline(FnApiRunner())
    pipeline | Bake(Job.create(source, load_recipe("subtask"), open_store(out)), source)
    if name == "FFmpeg":
        monkeypatch.setattr("av.ffmpeg_version_info", "0.1")
    elif name in LIBRARIES:
        monkeypatch.setitem(LIBRARIES, name, "0.1")
    else:
        monkeypatch.setattr(installation, "_checksum_of_code", lambda: "0.1")
    with pytest.raises(EnvironmentalError, match=rf"A worker has {name} 0\.1 \(the launcher has \w"):
        pipeline.run()
    assert not out.exists()


def test_verify_finds_the_same_faults_through_beam(clean, monkeypatch, out):
    monkeypatch.setattr(verifying, "_REPORTS_PER_FILE", 3)
    shutil.copytree(clean("declared_types"), out)
    first, second, *_, last = sorted(out.glob("train/*.tar"))
    shutil.copy(first, second)
    last.unlink()
    before = files(out)
    ran = run("verify", out, "--runner=DirectRunner", "--workers=1")
    assert ran.status == 1
    assert f"{last.name} is missing" in ran.out
    assert second.name in ran.out
    assert ran == run("verify", out, "--workers=1")
    assert files(out) == before
