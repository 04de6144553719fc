import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from robobake.jobs.runners.runner import Runner
from tests.inline import InlineRunner
from tests.support import DATASETS, build

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="add the slow tests, against real peers and servers")


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "slow" and not config.getoption("--all") else None


@pytest.fixture(scope="session", autouse=True)
def without_beam(request):
    """In the quick suite the commands run their steps inline. Gives the real methods, for `with_beam`."""
    real = {name: getattr(Runner, name) for name in ("bake_all", "inspect_all")}
    with pytest.MonkeyPatch.context() as patch:
        if not request.config.getoption("--all"):
            for name in real:
                patch.setattr(Runner, name, staticmethod(getattr(InlineRunner(), name)))
        yield real


@pytest.fixture
def with_beam(without_beam, monkeypatch):
    """Runs a test's commands on Beam and the pool of processes, as users do, in the quick suite too."""
    for name, method in without_beam.items():
        monkeypatch.setattr(Runner, name, method)


@pytest.fixture
def inline(without_beam, monkeypatch):
    """Runs a test's commands inline under `--all` too, so that what it patches is what runs."""
    for name in without_beam:
        monkeypatch.setattr(Runner, name, staticmethod(getattr(InlineRunner(), name)))


@pytest.fixture
def copy(tmp_path):
    """Makes a conformance dataset that a test may change."""
    return lambda name: shutil.copytree(DATASETS / name, tmp_path / "source" / name)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def recipe(tmp_path):
    """Saves a recipe's text as mine.yaml, and gives the options that name it."""

    def write(text):
        path = tmp_path / "mine.yaml"
        path.write_text(text)
        return "--recipe", path

    return write


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The build of an unchanged conformance dataset, made once. Copy it before changing it."""
    builds = {}

    def get(name, *options):
        if (name, options) not in builds:
            builds[name, options] = build(DATASETS / name, tmp_path_factory.mktemp("clean") / "out", *options)
        return builds[name, options]

    return get


@pytest.fixture(scope="session")
def real():
    folder = os.environ.get("ROBOBAKE_REAL_DATA")
    if not folder:
        pytest.skip("set ROBOBAKE_REAL_DATA to a folder of public datasets; see docs/development.md")
    return lambda name: os.path.join(folder, name)
