"""Every command on a real Flink cluster that shares nothing with the launcher but a bucket."""

import contextlib
import shlex
import shutil
import signal
import sys
import threading

import pytest

from tests.edits import overwrite_the_middle
from tests.jobs.mixtures.test_build import document, save
from tests.slow.jobs.flink.cluster import COMMANDS, SLOTS, Cluster, listening_addresses, wait_until
from tests.slow.recordings import IN_PARTS, record_episodes
from tests.slow.servers import s3_bucket
from tests.support import CONFORMANCE, DATASETS, RECIPE, ROOT, files, run

NAME = "annotated_video"
TEMP = "--temp_location=s3://bucket/tmp"


@pytest.fixture(scope="module")
def bucket():
    with s3_bucket() as made:
        made.upload(DATASETS / NAME, NAME)
        yield made


@pytest.fixture(scope="module")
def flink(tmp_path_factory, bucket):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, tmp_path_factory.mktemp("launcher"), bucket.proxy.url) as cluster:
        yield cluster
    shutil.rmtree(folder)  # about 2 GB


def locally(bucket, *words):
    return run(*words, *bucket.options)


@contextlib.contextmanager
def held_at_upload(bucket, containing, launch):
    """The block begins when a worker writes such a path, and no such write is answered until it ends."""
    reached = threading.Event()
    released = threading.Event()

    def hold(request):
        if containing in request.path and request.method in ("PUT", "POST"):
            reached.set()
            released.wait()
        return bucket.proxy.answer(request)

    bucket.proxy.interfere(hold, count=sys.maxsize)
    try:
        wait_until(lambda: reached.is_set() or launch.process.poll() is not None)
        assert reached.is_set(), launch.wait().err
        yield
    finally:
        released.set()
        bucket.proxy.reset()


def test_the_cluster_sees_none_of_the_launchers_folders(flink, tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "file", flink.home / "robobake", ROOT / "pyproject.toml", f"{sys.prefix}/pyvenv.cfg"):
        assert flink.on_cluster("test", "-e", path).returncode == 1
    assert flink.on_cluster("test", "-e", "config.yaml").returncode == 0
    assert flink.launch(f"test -e {flink.folder}/config.yaml").wait().status == 1
    assert listening_addresses(flink.workers.pid) == {"127.0.0.1"}


def test_the_pages_commands_do_what_they_do_locally_and_open_no_port(flink, bucket):
    bucket.upload(DATASETS / NAME, "dataset")
    lines = COMMANDS.splitlines()
    assert [line.split()[1] for line in lines] == ["check", "build", "verify", "update", "export"]

    def outcome(line, printed):
        has_timed_line = line.split()[1] not in ("check", "verify")
        return printed.splitlines()[has_timed_line:], bucket.files("shards"), bucket.files("sharegpt")

    expected = {}
    for line in lines:
        ran = locally(bucket, *(word for word in shlex.split(line)[1:-1] if word != TEMP))
        assert ran.status == 0, ran.err
        expected[line] = outcome(line, ran.out)
    for name in ("shards", "sharegpt"):
        bucket.fs.rm([f"bucket/{name}/{path}" for path in bucket.files(name)])

    for line in lines:
        jobs_before = len(flink.jobs())
        launch = flink.launch(line).succeed()
        assert len(flink.jobs()) == jobs_before + 1
        assert flink.last_job()["state"] == "FINISHED"
        assert max(vertex["parallelism"] for vertex in flink.last_job()["vertices"]) == SLOTS
        assert launch.listened == set()
        assert outcome(line, launch.out) == expected[line]
    assert bucket.files("dataset") == files(DATASETS / NAME)
    assert bucket.files("tmp") == {}
    assert flink.ask("jars")["files"] == []


def test_killing_the_task_manager_in_mid_build_gives_the_same_bytes(flink, bucket, tmp_path):
    source = record_episodes(tmp_path / "source", episodes=6)
    dataset = bucket.upload(source, "parts")
    labels = tmp_path / "labels.csv"  # which only the launcher can read
    labels.write_text("episode,style,text\n1,task,Wave.\n")
    options = ["--recipe", RECIPE, *IN_PARTS, "--annotations", labels]
    launch = flink.robobake("build", dataset, "s3://bucket/killed", *options, "--runner-option", "max_bundle_size=7")
    with held_at_upload(bucket, ".tar", launch):
        flink.task_manager.kill()
    flink.start_task_manager()
    launch.succeed()
    assert flink.last_job("/exceptions")["exceptionHistory"]["entries"]
    assert flink.last_job("/config")["execution-config"]["user-config"]["maxBundleSize"] == "7"
    assert locally(bucket, "build", dataset, "s3://bucket/unharmed", *options).status == 0
    assert bucket.files("killed") == bucket.files("unharmed")


def test_ctrl_c_cancels_the_job(flink, bucket):
    launch = flink.robobake("build", f"s3://bucket/{NAME}", "s3://bucket/stopped")
    with held_at_upload(bucket, "encoded-", launch):
        assert flink.last_job("/status")["status"] == "RUNNING"
        launch.process.send_signal(signal.SIGINT)
        wait_until(lambda: flink.last_job("/status")["status"] != "RUNNING")
    assert launch.wait().status == 130, launch.err
    assert flink.last_job()["state"] == "CANCELED"
    assert "manifest.json" not in bucket.files("stopped")


def test_bad_input_comes_back_as_a_few_lines_and_is_not_tried_ten_times(flink, bucket):
    recipe = CONFORMANCE / "ambiguous/no_camera.yaml"
    launch = flink.robobake("build", f"s3://bucket/{NAME}", "s3://bucket/bad", "--recipe", recipe).wait()
    assert launch.status == 1
    _, _, message = launch.err.partition("robobake: ")
    assert message.startswith("Episode 0, frame 0: the binding 'vqa'")
    assert len(message.splitlines()) == 2
    assert "Traceback" not in launch.err
    assert flink.last_job()["state"] == "CANCELED"
    assert bucket.files("bad") == {}


def test_a_mixture_with_an_episode_that_does_not_decode_is_checked_built_and_verified(flink, bucket, copy, tmp_path):
    arm = copy("declared_types")
    overwrite_the_middle(arm)
    mixture = document()
    mixture["datasets"]["arm"]["path"] = bucket.upload(arm, "arm")
    mixture["datasets"]["cart"]["path"] = bucket.upload(DATASETS / "embedded_images", "cart")
    path = save(tmp_path, mixture)

    checked = flink.robobake("check", path, "--deep", "--json", TEMP).wait()
    assert (checked.status, checked.out) == locally(bucket, "check", path, "--deep", "--json")[:2]
    assert '"episode": 1' in checked.out

    flink.robobake("build", path, "s3://bucket/mixed", "--skip-bad-episodes").succeed()
    assert locally(bucket, "build", path, "s3://bucket/local-mixed", "--skip-bad-episodes").status == 0
    assert bucket.files("mixed") == bucket.files("local-mixed")

    shard = "cart/train/shard-000000.tar"
    bucket.fs.pipe_file(f"bucket/mixed/{shard}", bucket.files("mixed")[shard].replace(b"messages", b"massages", 1))
    damaged = bucket.files("mixed")
    verified = flink.robobake("verify", "s3://bucket/mixed", TEMP).wait()
    assert verified.status == 1
    assert verified.out.startswith(f"{shard} is damaged")
    assert verified.out == locally(bucket, "verify", "s3://bucket/mixed").out
    assert bucket.files("mixed") == damaged
    assert bucket.files("tmp") == {}


def test_workers_in_the_launcher_listen_on_loopback_alone(flink, clean, out):
    launch = flink.robobake("build", DATASETS / NAME, out, "--recipe", RECIPE, then=["--environment_type=LOOPBACK"])
    assert launch.succeed().listened == {"127.0.0.1"}
    assert files(out) == files(clean(NAME))
