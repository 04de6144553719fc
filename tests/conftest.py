import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from robobake.jobs import export
from robobake.jobs.runners.runner import Runner
from tests.exports import export_inline
from tests.inline import InlineRunner
from tests.support import DATASETS, build

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# What starts a Beam job, by its owner and name, and what stands in for it.
INLINE = {
    (Runner, "bake_all"): staticmethod(InlineRunner().bake_all),
    (Runner, "inspect_all"): staticmethod(InlineRunner().inspect_all),
    (export, "run_export"): export_inline,
}
ON_BEAM = {place: getattr(*place) for place in INLINE}
OPTION_BY_FOLDER = {"slow": "--all", "trainers": "--trainers"}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="add the slow tests, against real peers and servers")
    parser.addoption("--trainers", action="store_true", help="add the tests with ms-swift and LLaMA-Factory")


def pytest_ignore_collect(collection_path, config):
    option = OPTION_BY_FOLDER.get(collection_path.name)
    return True if option and not config.getoption(option) else None


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all") and not config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def put_in_place(functions, patch):
    for (owner, name), function in functions.items():
        patch.setattr(owner, name, function)


@pytest.fixture(scope="session", autouse=True)
def without_beam(request):
    """In the quick suite the commands run their steps inline."""
    with pytest.MonkeyPatch.context() as patch:
        if not any(map(request.config.getoption, OPTION_BY_FOLDER.values())):
            put_in_place(INLINE, patch)
        yield


@pytest.fixture
def with_beam(monkeypatch):
    """Runs a test's commands on Beam and the pool of processes, as users do, in the quick suite too."""
    put_in_place(ON_BEAM, monkeypatch)


@pytest.fixture
def inline(monkeypatch):
    """Runs a test's commands inline under `--all` too, so that what it patches is what runs."""
    put_in_place(INLINE, monkeypatch)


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
