"""S3 and GCS, as servers on loopback."""

import time

import pytest

from robobake.loaders import ShardDataset
from tests.edits import flip_bit
from tests.slow import halting
from tests.slow.halting import halted, kill_at
from tests.slow.recordings import IN_PARTS, record_episodes
from tests.slow.servers import SECRET
from tests.support import DATASETS, RECIPE, attempt, build, episodes_in, files, run, shards, total_size

NAME = "annotated_video"
SECOND = 10**9


def tars(found):
    return {path: data for path, data in found.items() if path.endswith(".tar")}


def test_store_to_store_gives_the_same_bytes_as_disk(bucket, name, clean):
    source = bucket.upload(DATASETS / NAME, f"{name}/{NAME}")
    url = f"{bucket.url}/{name}/out"
    bucket.proxy.reset(failure_rate=0.1)
    ran = attempt(source, url, *bucket.options)
    assert ran.status == 0, ran.err
    assert bucket.proxy.failures > 3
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
    # An episode is under 2 MiB of each camera's video, but no piece is under 4 MiB, and the headers come on top.
    assert share_read("--episodes", "3") * total_size(files(footage)) < 2 * (5 << 20)


def test_reuse_and_loading_from_a_store(s3, name, clean):
    s3.proxy.reset()
    old = f"{s3.url}/{name}/old"
    new = f"{s3.url}/{name}/new"
    build(DATASETS / NAME, old, *s3.options, "--seed", "9")
    assert "1,152 pictures reused, 0 encoded" in attempt(DATASETS / NAME, new, *s3.options, "--reuse-images", old).out
    assert tars(s3.files(f"{name}/new")) == shards(clean(NAME))
    loaded = ShardDataset(new, storage_options=s3.storage_options)
    assert sorted(sample["json"]["index"] for sample in loaded) == list(range(576))


def test_a_chained_url_loads(s3, name, clean, tmp_path):
    s3.proxy.reset()
    url = s3.upload(clean(NAME), name)
    options = {"s3": s3.storage_options, "simplecache": {"cache_storage": str(tmp_path)}}
    loaded = ShardDataset(f"simplecache::{url}", storage_options=options)
    assert sorted(sample["json"]["index"] for sample in loaded) == list(range(576))
    assert set(shards(clean(NAME)).values()) <= set(files(tmp_path).values())


def test_a_move_replaces_its_target_and_can_be_repeated(bucket, name):
    store = bucket.open(name)
    for path, data in {"from/a": b"first", "from/b": b"second", "to/b": b"old"}.items():
        bucket.fs.pipe_file(f"bucket/{name}/{path}", data)
    for _ in range(2):
        store.move([("from/a", "to/a"), ("from/b", "to/b")])
        assert bucket.files(name) == {"to/a": b"first", "to/b": b"second"}


def test_a_files_times_say_when_it_got_its_name(bucket, name):
    store = bucket.open(name)
    began = time.time_ns()
    for path in ("first", "second"):
        store.create(path, lambda write: write(b"data"), scratch="")
    time.sleep(1.1)  # S3 counts whole seconds
    store.move([("second", "moved")])
    listed = store.list()
    assert listed == {path: store.stat(path) for path in ("first", "moved")}
    for attribute in ("modified", "changed"):
        first = getattr(listed["first"], attribute)
        moved = getattr(listed["moved"], attribute)
        assert began - SECOND <= first < moved <= time.time_ns()


def test_an_update_in_a_bucket_gives_the_same_files_as_on_a_disk(bucket, name, tmp_path, out):
    url = f"{bucket.url}/{name}"
    source = record_episodes(tmp_path / "source", episodes=4)
    options = (*IN_PARTS, "--shards", "2")
    build(source, url, *options, *bucket.options)
    build(source, out, *options)

    def update(episodes):
        record_episodes(source, episodes)
        assert run("update", source, out).status == 0
        ran = run("update", source, url, *bucket.options)
        assert ran.status == 0, ran.err
        assert bucket.files(name) == files(out)
        return ran.out

    old_shards = bucket.open(name).list("train")
    assert "0 pictures reused, 160 encoded" in update(episodes=6)
    assert old_shards.items() < bucket.open(name).list("train").items()
    assert ", 0 encoded" in update(episodes=3)
    assert episodes_in(out, "train") == {0, 1, 2}


def test_the_same_command_mends_a_build_in_a_bucket(bucket, name, tmp_path):
    url = f"{bucket.url}/{name}"
    source = record_episodes(tmp_path / "source", episodes=4)
    options = ("--shards", "4", *bucket.options)
    build(source, url, *options)
    whole = bucket.files(name)
    flipped = "train/shard-000001.tar"
    lost = "train/shard-000002.tar.idx"
    time.sleep(1.1)  # S3 counts whole seconds
    bucket.fs.pipe_file(f"bucket/{name}/{flipped}", flip_bit(whole[flipped], 5000))
    bucket.fs.rm_file(f"bucket/{name}/{lost}")
    verified = run("verify", url, *bucket.options)
    assert verified.status == 1
    assert flipped in verified.out + verified.err
    assert lost in verified.out + verified.err

    before = bucket.open(name).list("train")
    build(source, url, *options)
    assert bucket.files(name) == whole
    after = bucket.open(name).list("train")
    assert {path for path in after if after[path] != before.get(path)} == {flipped, lost}

    bucket.fs.rm_file(f"bucket/{name}/manifest.json")
    build(source, url, *options)
    assert bucket.files(name) == whole
    assert bucket.open(name).list("train") == after


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A dataset of 1,200 frames, which is several tasks in a store too."""
    return record_episodes(tmp_path_factory.mktemp("recorded") / "source", episodes=6, frames=200)


@pytest.fixture(scope="module")
def on_disk(recorded):
    """Its builds, by their seeds."""
    return {seed: build(recorded, recorded.parent / str(seed), "--seed", seed) for seed in (0, 1)}


def test_a_killed_build_resumes_on_a_store(s3, name, recorded, on_disk):
    s3.proxy.reset()
    words = ("build", recorded, f"{s3.url}/{name}", "--recipe", RECIPE, *s3.options)
    kill_at(words, halting.ASSEMBLING)
    assert "manifest.json" not in s3.files(name)
    assert "1,200 samples came from an interrupted run" in run(*words).out
    assert s3.files(name) == files(on_disk[0])


def test_an_overwrite_that_is_killed_among_its_copies_is_finished_by_the_same_command(bucket, name, recorded, on_disk):
    url = bucket.upload(on_disk[0], name)
    words = ("build", recorded, url, "--recipe", RECIPE, "--seed", "1", "--overwrite", *bucket.options)
    kill_at(words, halting.MOVING, 11)
    assert "manifest.json" not in bucket.files(name)
    ran = run(*words)
    assert ran.status == 0, ran.err
    assert bucket.files(name) == files(on_disk[1])


@pytest.mark.parametrize("step", ["ENCODING", "ASSEMBLING", "SWITCHING"])
def test_a_build_that_is_taken_over_stops_and_no_mixture_is_published(step, s3, name, recorded, on_disk):
    s3.proxy.reset()
    url = f"{s3.url}/{name}"
    words = ("build", recorded, url, "--recipe", RECIPE, *s3.options, "--workers", "1")
    with halted(words, getattr(halting, step)) as first:
        assert "a different build" in attempt(recorded, url, *s3.options, "--seed", "1").err
        build(recorded, url, *s3.options, "--seed", "1", "--overwrite")
        assert "Traceback" not in first.go_on()
    assert first.process.returncode == 1
    assert s3.files(name) == files(on_disk[1])


def test_a_mixture_is_built_from_a_bucket_into_it_and_loads(bucket, name, tmp_path, out, inline):
    for number, episodes in enumerate([2, 3]):
        record_episodes(tmp_path / "home" / "arms" / f"arm-{number}", episodes)
    (tmp_path / "home" / "mix.yaml").write_text("options: {recipe: subtask}\ndatasets: {arms: {path: arms/*}}\n")
    home = bucket.upload(tmp_path / "home", f"{name}/home")
    url = f"{bucket.url}/{name}/out"
    assert run("build", tmp_path / "home" / "mix.yaml", out).status == 0
    ran = run("build", f"{home}/mix.yaml", url, *bucket.options)
    assert ran.status == 0, ran.err
    written = bucket.files(f"{name}/out")
    assert written.keys() == files(out).keys()
    assert tars(written) == tars(files(out))
    assert len({path.partition("/train/")[0] for path in tars(written)}) == 2
    assert "already built" in run("build", f"{home}/mix.yaml", url, *bucket.options).out
    from_disk = [sample["__key__"] for sample in ShardDataset(out)]
    assert [sample["__key__"] for sample in ShardDataset(url, storage_options=bucket.storage_options)] == from_disk
