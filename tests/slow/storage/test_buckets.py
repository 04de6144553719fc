"""S3 and GCS, as servers on loopback."""

import subprocess
import time
import uuid

import pytest

from robobake.loaders import ShardDataset
from tests.slow.servers import SECRET, free_port
from tests.support import COMMAND, DATASETS, RECIPE, attempt, build, files, run, shards, total_size

NAME = "annotated_video"


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    bucket = request.getfixturevalue(request.param)
    bucket.proxy.reset()
    return bucket


@pytest.fixture
def name():
    return uuid.uuid4().hex


def tars(found):
    return {path: data for path, data in found.items() if path.endswith(".tar")}


@pytest.mark.parametrize("failure_rate", [0, 0.05])
def test_store_to_store_gives_the_same_bytes_as_disk(failure_rate, bucket, name, clean):
    source = bucket.upload(DATASETS / NAME, f"{name}/{NAME}")
    url = f"{bucket.url}/{name}/out"
    bucket.proxy.reset(failure_rate)
    ran = attempt(source, url, *bucket.options)
    assert ran.status == 0, ran.err
    assert (bucket.proxy.failures > 3) == bool(failure_rate)
    written = bucket.files(f"{name}/out")
    assert tars(written) == shards(clean(NAME))
    assert written.keys() == files(clean(NAME)).keys()
    assert not any(SECRET.encode() in data for data in written.values())
    assert SECRET not in ran.out + ran.err
    assert run("verify", url, *bucket.options).status == 0
    assert "already built" in attempt(source, url, *bucket.options).out


def test_only_the_needed_ranges_are_read(bucket, name, footage, tmp_path):
    def share_read(*options):
        bucket.proxy.reset()
        build(source, tmp_path / str(len(options)), *bucket.options, "--workers", "3", "--max-side", "32", *options)
        return sum(bucket.proxy.bytes_read.values()) / total_size(files(footage))

    source = bucket.upload(footage, name)
    assert 0.9 < share_read() <= 1.3
    assert share_read("--episodes", "3") < 0.3


def test_a_shard_of_many_upload_parts_survives_failures(bucket, name, footage, out):
    bucket.proxy.reset(0.05)
    build(footage, f"{bucket.url}/{name}", "--shards", "1", *bucket.options)
    (shard,) = tars(bucket.files(name)).values()
    assert len(shard) > 40_000_000
    assert [shard] == list(shards(build(footage, out, "--shards", "1")).values())


def test_reuse_and_loading_from_a_store(s3, name, clean):
    s3.proxy.reset()
    old = f"{s3.url}/{name}/old"
    new = f"{s3.url}/{name}/new"
    build(DATASETS / NAME, old, *s3.options, "--seed", "9")
    assert "1,152 pictures reused, 0 encoded" in attempt(DATASETS / NAME, new, *s3.options, "--reuse-images", old).out
    assert tars(s3.files(f"{name}/new")) == shards(clean(NAME))
    loaded = ShardDataset(new, storage_options=s3.storage_options)
    assert sorted(sample["json"]["index"] for sample in loaded) == list(range(576))


def start(*words):
    return subprocess.Popen(
        [*COMMAND, "build", *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for(bucket, name, part):
    deadline = time.monotonic() + 60
    while not any(part in path for path in bucket.fs.find(f"bucket/{name}")):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_killed_build_resumes_on_a_store(s3, name, footage, out):
    s3.proxy.reset()
    words = (footage, f"{s3.url}/{name}", "--recipe", RECIPE, *s3.options)
    killed = start(*words)
    wait_for(s3, name, "train/shard")
    killed.kill()
    killed.communicate()
    assert "manifest.json" not in s3.files(name)
    assert "1,800 samples came from an interrupted run" in run("build", *words).out
    assert s3.files(name) == files(build(footage, out))


@pytest.mark.parametrize("moment", ["unit-", "train/shard"])
def test_a_build_that_is_taken_over_stops_and_no_mixture_is_published(moment, s3, name, footage, out):
    s3.proxy.reset()
    url = f"{s3.url}/{name}"
    first = start(footage, url, "--recipe", RECIPE, *s3.options, "--workers", "1")
    wait_for(s3, name, moment)
    assert "a different build" in attempt(footage, url, *s3.options, "--seed", "1").err
    second = attempt(footage, url, *s3.options, "--seed", "1", "--overwrite")
    _, errors = first.communicate()
    assert "Traceback" not in errors
    assert first.returncode == 1
    assert second.status == 0 or "manifest.json" not in s3.files(name)
    build(footage, url, *s3.options, "--seed", "1", "--overwrite")
    assert tars(s3.files(name)) == shards(build(footage, out, "--seed", "1"))


def test_a_store_that_is_down_gives_a_clear_error_without_secrets(out):
    options = [f"endpoint_url=http://user:{SECRET}@127.0.0.1:{free_port()}", "key=dummy", f"secret={SECRET}"]
    options.append('config_kwargs={"retries": {"max_attempts": 0}}')
    ran = attempt("s3://bucket/data", out, *(f"--storage-option=s3.{option}" for option in options))
    assert ran.status == 1
    assert "Cannot use s3://bucket/data" in ran.err
    assert SECRET not in ran.err
