"""A store behind fsspec."""

import pytest

from robobake.storage import open_store


def test_a_failed_upload_keeps_its_cause(tmp_path):
    store = open_store(f"memory://{tmp_path.name}")

    def fill(write):
        write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.create("file", fill, "scratch")
