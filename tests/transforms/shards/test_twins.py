"""Tasks that run twice, at once or late, and two jobs of one build."""

import contextlib
import errno
import functools
import itertools
import uuid

import fsspec
import pytest

from robobake.jobs.build import build
from robobake.jobs.update import update
from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.output.folder import CLAIM, SWITCH
from tests.inline import InlineRunner, RepeatingRunner
from tests.support import files
from tests.takes import FRAMES, RECIPE, STATE, Takes, published
from tests.watching import before_each_change, changes_made_by

pytestmark = pytest.mark.usefixtures("inline")

SETTINGS = Settings(part_samples=FRAMES)


@pytest.fixture
def dataset(tmp_path):
    return Takes(tmp_path / "takes", 2)


@pytest.fixture(params=["disk", "memory"])
def new_place(request, tmp_path, monkeypatch):
    """Gives the address of an empty folder that has no lock. In memory, as in a bucket, a move is a copy."""

    def without_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", without_locks)
    root = f"memory://{uuid.uuid4().hex}" if request.param == "memory" else tmp_path
    numbers = itertools.count()
    yield lambda: f"{root}/out-{next(numbers)}"
    with contextlib.suppress(FileNotFoundError):
        fsspec.filesystem("memory").rm(str(root), recursive=True)


def contents(place):
    store = open_store(place)
    return {path: store.read(path) for path in store.list() if path != STATE}


def bake(dataset, place, runner=None):
    return build(dataset.root, place, RECIPE, SETTINGS, runner=runner)


def rework(dataset):
    """An update then writes one part again, drops one, and renumbers the shard of the third."""
    dataset.edit(0, subtask="grasp")
    dataset.remove(2)


def test_every_task_twice_gives_the_same_build_and_update(dataset, new_place, out):
    place = new_place()
    dataset.append()
    bake(dataset, place, RepeatingRunner())
    bake(dataset, out)
    assert contents(place) == published(out)
    rework(dataset)
    update(dataset.root, place, runner=RepeatingRunner())
    update(dataset.root, out)
    assert contents(place) == published(out)


def test_every_earlier_task_again_after_each_task_changes_nothing(dataset, new_place, out):
    class Straggling(RepeatingRunner):
        def run(self, step, job, task):
            result = super().run(step, job, task)
            for earlier in self.tasks:
                InlineRunner().run(*earlier)
            return result

    place = new_place()
    bake(dataset, place, Straggling())
    bake(dataset, out)
    assert contents(place) == published(out)


def test_tasks_that_come_after_the_publish_change_nothing(dataset, new_place):
    place = new_place()
    runner = RepeatingRunner()
    bake(dataset, place, runner)
    before = open_store(place).list()
    for task in runner.tasks:
        InlineRunner().run(*task)
    assert open_store(place).list() == before


def test_tasks_that_come_after_a_later_update_change_nothing(dataset, new_place, recipe):
    place = new_place()
    runner = RepeatingRunner()
    bake(dataset, place, runner)
    update(dataset.root, place, recipe("messages: [{role: user, content: hello, stream: low_level}]")[1])
    before = open_store(place).list()
    for task in runner.tasks:
        with contextlib.suppress(EnvironmentalError):  # its job is over, so nobody hears of it
            InlineRunner().run(*task)
    assert open_store(place).list() == before


def twin_at_each_moment(job, new_start):
    """Gives each place where the job was run, and at one of its changes the same job from start to end."""
    rehearsal = new_start()
    changes = changes_made_by(lambda: job(rehearsal))
    # Of the many changes that are alike, such as moves into one folder, the first and the last will do.
    kinds = [path if path in (CLAIM, SWITCH) else path.partition("/")[0] for path in changes]
    for moment, kind in enumerate(kinds):
        if moment % 12 and kinds[moment - 1 : moment + 2] == [kind] * 3:
            continue
        place = new_start()
        with_a_twin(functools.partial(job, place), after=moment)
        yield place
        filesystem, root = fsspec.url_to_fs(place)
        filesystem.rm(root, recursive=True)  # each listing in memory goes through all its files


def with_a_twin(job, after):
    changes = itertools.count()

    def start_twin(path):
        if next(changes) == after:
            job()

    with before_each_change(start_twin):
        job()
    assert next(changes) > after


@pytest.mark.slow
def test_a_second_job_may_start_at_any_moment_of_the_first(tmp_path, new_place, out):
    dataset = Takes(tmp_path / "takes", 1)
    bake(dataset, out)
    for place in twin_at_each_moment(functools.partial(bake, dataset), new_place):
        assert contents(place) == published(out)


@pytest.mark.slow
def test_a_second_update_may_start_at_any_moment_of_the_first(dataset, new_place, out):
    dataset.append()
    bake(dataset, out)
    old = files(out)
    rework(dataset)
    update(dataset.root, out)

    def old_build():
        place = new_place()
        filesystem, root = fsspec.url_to_fs(place, auto_mkdir=True)
        filesystem.pipe({f"{root}/{path}": data for path, data in old.items()})
        return place

    for place in twin_at_each_moment(functools.partial(update, dataset.root), old_build):
        assert contents(place) == published(out)
