"""A store behind fsspec."""

import json
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from robobake.storage import RemoteStore, open_store
from tests.support import DATASETS, attempt, build, refused


def test_a_failed_upload_keeps_its_cause(tmp_path):
    store = open_store(f"memory://{tmp_path.name}")

    def fill(write):
        write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.create("file", fill, "scratch")


def test_fsspecs_configuration_is_used_and_hidden_but_does_not_travel(monkeypatch):
    class Configured(MemoryFileSystem):
        protocol = "configured"

        def cat_file(self, path, **options):
            raise PermissionError(json.dumps(self.storage_options, sort_keys=True))

    fsspec.register_implementation("configured", Configured, clobber=True)
    monkeypatch.setitem(fsspec.config.conf, "configured", {"secret": "hunter22", "region": "east", "zone": "a"})
    store = open_store("configured://folder", {"configured": {"region": "west"}})
    assert b"west" in pickle.dumps(store)
    assert b"hunter22" not in pickle.dumps(store)
    with pytest.raises(RobobakeError) as refusal:
        store.read("file")
    assert '{"region": "west", "secret": "***", "zone": "a"}' in str(refusal.value)


@pytest.mark.parametrize(("protocol", "extra"), [("s3", "s3"), ("gs", "gcs"), ("hf", "hf")])
def test_a_missing_extra_is_named_by_commands_and_loaders(protocol, extra, out, monkeypatch):
    def not_installed(name):
        raise ImportError(name)

    monkeypatch.setattr(fsspec, "get_filesystem_class", not_installed)
    url = f"{protocol}://datasets/lab/{out.parent.name}"
    words = f"Install robobake's `{extra}` extra"
    assert words in refused(url, out)
    with pytest.raises(RobobakeError, match=words):
        BuildReader.at(url).any_manifest()


def test_the_advice_to_upload_to_the_hub_gives_shards_that_fit_its_folders(out):
    options = re.search(r"--shards \d+", attempt(DATASETS / "annotated_video", "hf://datasets/lab/out").err)[0].split()
    build(DATASETS / "annotated_video", out, "--shards", "1")
    assert int(options[1]) == 10_000 // len(list((out / "train").iterdir()))


def test_a_url_of_only_a_protocol_is_refused(out):
    assert "memory:// names no bucket or folder" in refused("memory://", out)


def test_a_urls_login_and_query_are_hidden_and_the_words_around_it_stay():
    text = 'failed (at "https://user:word@host/file?a=1&signature=abc.def"). Check it.'
    assert open_store("memory://folder").redact(text) == 'failed (at "https://host/file"). Check it.'


def test_a_file_that_is_being_cached_is_not_read_half_done(tmp_path):
    is_half_done = threading.Event()
    was_read = threading.Event()

    class Slow(MemoryFileSystem):
        protocol = "slow"

        def exists(self, path):
            return True

        def get_file(self, path, local_path, **options):
            Path(local_path).write_bytes(b"half")
            is_half_done.set()
            was_read.wait(0.3)
            Path(local_path).write_bytes(b"half and half")

    fsspec.register_implementation("slow", Slow, clobber=True)
    store = RemoteStore.at("simplecache::slow://folder", {"cache_storage": str(tmp_path)})
    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(store.read, "file")
        assert is_half_done.wait(20)
        second = store.read("file")
        was_read.set()
    assert first.result() == second == b"half and half"
