import shutil
import tarfile

import pytest

from tests.support import ROOT


@pytest.fixture(scope="session")
def forms(tmp_path_factory):
    """The folder of the datasets in known forms. Copy one before changing it."""
    folder = tmp_path_factory.mktemp("forms")
    with tarfile.open(ROOT / "tests/forms/datasets.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def form(forms, tmp_path):
    """Makes a dataset in a known form that a test may change."""
    return lambda name: shutil.copytree(forms / name, tmp_path / name)


@pytest.fixture
def labels(tmp_path):
    """Saves text or bytes as a label file, and gives its path."""

    def write(content, name="labels.csv"):
        path = tmp_path / "private" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
