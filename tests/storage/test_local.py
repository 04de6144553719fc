"""Scratch files on a local disk."""

from robobake.storage import open_store


def test_a_file_that_is_on_its_way_to_the_disk_can_be_read(tmp_path):
    store = open_store(tmp_path)
    store.for_scratch().create("staged", lambda write: write(b"pictures" * 100_000), "partial")
    store.start_flushing("staged")
    assert store.read("staged") == b"pictures" * 100_000


def test_flushing_a_file_that_a_twin_has_removed_does_nothing(tmp_path):
    open_store(tmp_path).start_flushing("staged")
    assert not list(tmp_path.iterdir())
