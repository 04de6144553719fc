"""The Hub, as a server on loopback."""

import json
import os
import shutil
import subprocess

import pytest

from robobake.loaders import ShardDataset
from robobake.schemas.errors import RobobakeError
from robobake.storage import open_store, patience
from robobake.transforms.source import open_source
from tests.edits import edit_language_rows
from tests.slow.servers import DROP, SECRET, Hub, free_port
from tests.support import COMMAND, DATASETS, RECIPE, attempt, build, files, manifest, shards

NAME = "annotated_video"
URL = "hf://datasets/lab/cubes"
FIRST_COMMIT = "a" * 40
LATER_COMMIT = "b" * 40
VIDEO = next(path for path in files(DATASETS / NAME) if path.endswith(".mp4"))


@pytest.fixture
def hub(tmp_path):
    pushed = shutil.copytree(DATASETS / NAME, tmp_path / "pushed")
    edit_language_rows(pushed, "language_persistent", lambda row: row | {"content": "pushed"})
    with Hub({FIRST_COMMIT: DATASETS / NAME, LATER_COMMIT: pushed}) as hub:
        hub.token = SECRET
        yield hub


def options(hub, **changed):
    return {"hf": {"endpoint": hub.url, "token": SECRET} | changed}


def words(hub, **changed):
    return [f"--storage-option=hf.{key}={json.dumps(value)}" for key, value in options(hub, **changed)["hf"].items()]


def test_a_build_stays_at_one_commit_and_its_worker_waits_out_the_rate_limit(hub, clean, tmp_path, out):
    def use_up_the_quota(request):
        hub.limit_rate(5000, 2, used=5000)
        return hub.answer(request)

    hub.after_first_look = LATER_COMMIT
    hub.interfere(use_up_the_quota, kind="resolvers", when=lambda request: request.path.endswith(".mp4"))
    env = os.environ | {"HF_ENDPOINT": hub.url, "HF_TOKEN": SECRET, "HF_HOME": str(tmp_path / "home")}
    command = [*COMMAND, "build", URL, out, "--recipe", RECIPE, "--name", NAME, "--workers", "1"]
    ran = subprocess.run(command, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "s for the Hub's rate limit." in ran.stderr
    assert hub.rate_limited == 1
    assert {commit for _, commit, _ in hub.seen} == {FIRST_COMMIT}
    assert hub.main == LATER_COMMIT
    assert "a different build" in attempt(URL, out, "--name", NAME, *words(hub)).err
    assert shards(out) == shards(clean(NAME))
    assert manifest(out)["source"]["revision"] == FIRST_COMMIT
    assert SECRET not in json.dumps(manifest(out))


@pytest.mark.parametrize(
    ("tags", "revision", "expected"),
    [
        ({}, "", LATER_COMMIT),
        ({"v3.0": FIRST_COMMIT, "v2.1": LATER_COMMIT}, "", FIRST_COMMIT),
        ({"v2.1": FIRST_COMMIT, "v2.0": LATER_COMMIT}, "", FIRST_COMMIT),
        ({"v3.0": LATER_COMMIT}, "", LATER_COMMIT),
        ({"v1.6": FIRST_COMMIT, "v4.0": FIRST_COMMIT, "best": FIRST_COMMIT}, "", LATER_COMMIT),
        ({"v3.0": FIRST_COMMIT}, "@main", LATER_COMMIT),
        ({"refs/pr/1": FIRST_COMMIT}, "@refs/pr/1", FIRST_COMMIT),
    ],
)
def test_a_dataset_is_read_at_the_tag_of_its_format_if_it_has_one(tags, revision, expected, hub, capsys):
    hub.main = LATER_COMMIT
    hub.tags = tags
    assert open_source(URL + revision, storage_options=options(hub)).dataset.store.revision == expected
    assert ("write lab/cubes@main" in capsys.readouterr().err) == (expected != hub.main and not revision)
    assert open_store(URL, options(hub)).revision == LATER_COMMIT


def test_a_files_ranges_cost_the_hub_one_request_until_its_link_expires(hub):
    content = (DATASETS / NAME / VIDEO).read_bytes()
    store = open_store(URL, options(hub))
    assert hub.kinds == {"api": 1}
    hub.reset()
    buffers = {start: bytearray(10) for start in range(0, 1000, 50)}
    store.read_into([(VIDEO, start, memoryview(buffer)) for start, buffer in buffers.items()])
    assert buffers == {start: content[start : start + 10] for start in buffers}
    assert hub.kinds == {"resolvers": 1, "cdn": 20}
    hub.signature += 1
    assert store.read(VIDEO, 5) == content[5:]
    assert store.read(VIDEO, len(content)) == b""
    assert hub.kinds["resolvers"] == 2


@pytest.mark.parametrize("url", [URL, "hf://buckets/lab/cubes"])
def test_a_folder_is_listed_through_pages_and_failures(url, hub):
    hub.bucket = DATASETS / NAME
    hub.page_size = 2
    store = open_store(f"{url}/meta", options(hub))
    hub.fail(2, after=1)
    hub.fail(1, DROP, after=2)
    listing = store.list()
    expected = files(DATASETS / NAME / "meta")
    assert {path: file.size for path, file in listing.items()} == {path: len(data) for path, data in expected.items()}
    assert store.stat("info.json") == listing["info.json"]
    assert store.read("info.json", 2, 9) == expected["info.json"][2:9]
    assert store.list("episode") == {}
    assert store.stat("missing") is store.read_if_present("missing") is None


def test_a_dataset_in_a_bucket_on_the_hub_builds(hub, clean, out, inline):
    hub.bucket = DATASETS / NAME
    build("hf://buckets/lab/cubes", out, "--name", NAME, *words(hub))
    assert shards(out) == shards(clean(NAME))
    assert not manifest(out)["source"].get("revision")


@pytest.mark.parametrize(
    ("url", "changed", "expected"),
    [
        ("hf://datasets/lab/nothing", {}, "it is not on the Hub"),
        ("hf://buckets/lab/nothing", {}, "it is not on the Hub"),
        (f"{URL}@nothing", {}, "no such revision"),
        ("hf://datasets/cubes", {}, "not an address on the Hub"),
        (URL, {"token": "wrong"}, "the credentials were refused"),
        (URL, {"token": False}, "log in or set HF_TOKEN"),
        (URL, {"endpoint": f"http://127.0.0.1:{free_port()}"}, "nothing answers there"),
    ],
)
def test_each_mistake_has_its_own_message(url, changed, expected, hub, out, monkeypatch):
    monkeypatch.setattr(patience, "_SHORT_PATIENCE_SECONDS", 0.3)
    assert expected in attempt(url, out, *words(hub, **changed)).err
    with pytest.raises(RobobakeError, match=expected):
        ShardDataset(url, storage_options=options(hub, **changed)["hf"])
