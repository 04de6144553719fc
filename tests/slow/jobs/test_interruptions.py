"""Real `robobake` processes that are killed, stopped or run two at once."""

import fcntl
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from robobake.jobs.build import build as build_in_python
from robobake.schemas.settings import Settings
from tests.edits import DATA, edit_column
from tests.slow import halting
from tests.slow.halting import halted, kill_at
from tests.slow.recordings import FRAMES, IN_PARTS, record_episodes, reverse_actions
from tests.support import FORMATS, RECIPE, attempt, build, files, manifest, refused, run

STAGING = ".robobake-staging"
LOCK = ".robobake-lock"  # which a killed build leaves behind

# The step at which to kill, and which of its operations.
MOMENTS = [
    ("RENDERING", 1),
    ("CLAIMING", 1),
    ("ENCODING", 1),
    ("ENCODING", 9),
    ("ENCODING", 20),
    ("ASSEMBLING", 1),
    ("ASSEMBLING", 7),
    ("RECEIPTING", 4),
    ("FINISHING", 1),
    ("FREEING", 5),
    ("SWITCHING", 1),
    ("MOVING", 1),
    ("MOVING", 11),
    ("RECORDING", 1),
    ("DESCRIBING", 1),
    ("ANNOUNCING", 1),
    ("CLEANING", 3),
    ("RELEASING", 1),
]
MOMENTS_AMONG_PARTS = [("ENCODING", 3), ("ASSEMBLING", 12), ("FINISHING", 2), ("FREEING", 3), ("MOVING", 40)]
AFTER_THE_MANIFEST = ("CLEANING", "RELEASING")


def building(source, out, *options):
    return ["build", source, out, "--recipe", RECIPE, "--workers", "2", *options]


def encoded_files(out):
    return sorted(out.glob(f"{STAGING}/parts/*/encoded-*"))


def samples_kept(out, in_all):
    """How many samples a killed build has left in a form that needs no encoding."""
    if (out / STAGING / "switch").exists():
        return in_all
    kept = 0
    for folder in out.glob(f"{STAGING}/parts/*"):
        record = folder / "record.json"
        if record.exists():
            kept += sum(episode["samples"] for episode in json.loads(record.read_text())["episodes"])
        else:
            kept += sum(int(path.name.rpartition("-")[2]) for path in folder.glob("encoded-*"))
    return kept


def published_files(out):
    return {path: data for path, data in files(out).items() if not path.startswith((STAGING, LOCK))}


def assert_resumes(source, out, whole, step, in_all, settings=None):
    """The manifest is there only once it is true, and no kept sample is made again."""
    assert (out / "manifest.json").exists() == (step in AFTER_THE_MANIFEST)
    if step in AFTER_THE_MANIFEST:
        assert run("verify", out).status == 0
    kept = samples_kept(out, in_all)
    result = build_in_python(source, out, RECIPE, settings)
    assert result.counters.get("samples_encoded", 0) == in_all - kept
    assert files(out) == whole
    assert not (out / STAGING).exists()
    return kept


@pytest.mark.parametrize(("step", "count"), MOMENTS)
def test_a_killed_build_resumes_to_the_same_bytes(step, count, longer, out):
    workers_too = MOMENTS.index((step, count)) % 2 == 0
    kill_at(building(longer.source, out), getattr(halting, step), count, workers_too)
    if step == "ENCODING":
        assert len(encoded_files(out)) >= count - 2  # each worker may have had one in hand
    assert_resumes(longer.source, out, longer.files, step, in_all=1800)


@pytest.fixture(scope="module")
def in_parts(tmp_path_factory):
    """A dataset of six episodes, and its build in three parts."""
    folder = tmp_path_factory.mktemp("in-parts")
    source = record_episodes(folder / "before/source", episodes=6)
    built = build(source, folder / "out", *IN_PARTS)
    assert len(manifest(built)["parts"]) == 3
    return source, built


@pytest.mark.parametrize(("step", "count"), MOMENTS_AMONG_PARTS)
def test_a_killed_build_of_many_parts_keeps_those_that_it_finished(step, count, in_parts, out):
    source, built = in_parts
    kill_at(building(source, out, *IN_PARTS), getattr(halting, step), count)
    kept = assert_resumes(source, out, files(built), step, 6 * FRAMES, Settings(part_samples=2 * FRAMES))
    assert kept >= 2 * FRAMES


class Change(NamedTuple):
    """A command that changes a finished build."""

    command: str
    source: Path
    options: tuple[str, ...]
    before: Path
    after: dict[str, bytes]  # what it leaves when nothing stops it

    def words(self, out):
        return [self.command, self.source, out, "--workers", "2", *self.options]


@pytest.fixture(scope="module")
def changes(in_parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("changes")
    source, before = in_parts
    grown = record_episodes(folder / "grown/source", episodes=8)
    reverse_actions(grown, episode=1)
    shrunk = record_episodes(folder / "shrunk/source", episodes=2)
    commands = {
        "grow": ("update", grown, ()),
        "shrink": ("update", shrunk, ()),
        "overwrite": ("build", source, ("--recipe", RECIPE, "--overwrite", "--seed", "1", "--shards", "5")),
    }
    found = {}
    for name, command in commands.items():
        change = Change(*command, before, after={})
        out = shutil.copytree(before, folder / f"out-{name}")
        ran = run(*change.words(out))
        assert ran.status == 0, ran.err
        assert run("verify", out).status == 0
        found[name] = change._replace(after=files(out))
    return found


@pytest.mark.parametrize(
    ("name", "step", "count", "readers_see"),
    [
        ("grow", "ENCODING", 2, "the old build"),
        ("grow", "FINISHING", 2, "the old build"),
        ("grow", "WITHDRAWING", 1, "the old build"),
        ("grow", "MOVING", 10, "no build"),
        ("grow", "RECORDING", 1, "no build"),
        ("grow", "CLEANING", 1, "the new build"),
        ("shrink", "MOVING", 2, "no build"),
        ("shrink", "DROPPING", 2, "no build"),
        ("overwrite", "ASSEMBLING", 4, "the old build"),
        ("overwrite", "WITHDRAWING", 1, "the old build"),
        ("overwrite", "MOVING", 8, "no build"),
        ("overwrite", "ANNOUNCING", 1, "no build"),
        ("overwrite", "CLEANING", 2, "the new build"),
    ],
)
def test_a_killed_change_leaves_a_whole_build_or_none_and_the_same_command_ends_it(
    name, step, count, readers_see, changes, out
):
    change = changes[name]
    shutil.copytree(change.before, out)
    kill_at(change.words(out), getattr(halting, step), count)
    if readers_see == "no build":
        assert not (out / "manifest.json").exists()
        assert "Run its command again" in run("verify", out).err
    elif readers_see == "the old build":
        assert published_files(out) == files(change.before)
    else:
        assert (out / "manifest.json").read_bytes() == change.after["manifest.json"]
        assert run("verify", out).status == 0

    ran = run(*change.words(out))
    assert ran.status == 0, ran.err
    assert files(out) == change.after
    assert not (out / STAGING).exists()


def test_ctrl_c_stops_everything_and_says_how_to_go_on(longer, out):
    with halted(building(longer.source, out), halting.ENCODING, 3) as command:
        os.killpg(command.process.pid, signal.SIGINT)
        errors = command.wait()
    assert without_progress(errors) == "robobake: stopped. Finished work is kept: run the same command to go on."
    assert command.process.returncode == 130
    assert 0 < len(encoded_files(out)) < 20
    assert files(build(longer.source, out)) == longer.files


def without_progress(errors):
    """On a busy machine a command lasts long enough to log a line of progress."""
    return re.sub(r"(?m)^(Rendering and checking|Encoding|Writing|Publishing).*\n", "", errors).strip()


def children(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


@pytest.mark.skipif(sys.platform != "linux", reason="uses /proc")
def test_a_dead_worker_ends_the_build(longer, out):
    with halted(building(longer.source, out), halting.ENCODING, 3) as command:
        workers = [worker for server in children(command.process.pid) for worker in children(server)]
        os.kill(workers[0], signal.SIGKILL)
        errors = command.wait()
    assert without_progress(errors).startswith("robobake: A worker died")
    assert command.process.returncode == 1
    assert files(build(longer.source, out)) == longer.files


def test_a_staged_file_that_vanishes_is_a_clear_error_and_is_made_again(longer, out):
    with halted(building(longer.source, out), halting.ENCODING, 4) as command:
        encoded_files(out)[0].unlink()
        errors = command.go_on()
    assert re.fullmatch(r"robobake: '.*encoded-.*' went missing during the build\. .*", without_progress(errors))
    assert files(build(longer.source, out)) == longer.files


def interrupt(source, out):
    kill_at(building(source, out), halting.ENCODING, 3)


@pytest.mark.parametrize("change", ["recipe", "setting", "source"])
@pytest.mark.parametrize("earlier", [build, interrupt])
def test_a_changed_build_is_never_mixed_into_an_earlier_one(change, earlier, tmp_path, out):
    source = record_episodes(tmp_path / "source", episodes=6)
    earlier(source, out)
    options = {"recipe": ("--recipe", "subtask"), "setting": ("--shards", "3"), "source": ()}[change]
    if change == "source":
        edit_column(source / DATA, "action", lambda value, _: value[::-1])
    before = lasting_files(out)
    ran = attempt(source, out, *options)
    assert ran.status == 1
    assert "--overwrite" in ran.err
    assert lasting_files(out) == before
    assert files(build(source, out, *options, "--overwrite")) == files(build(source, tmp_path / "fresh", *options))


def lasting_files(out):
    """All but those that only the run that wrote them can use."""
    return {path: data for path, data in files(out).items() if not path.startswith((f"{STAGING}/runs/", LOCK))}


def test_a_mistake_in_the_resuming_command_loses_no_work(longer, tmp_path, out):
    old = shutil.copytree(FORMATS / "1", tmp_path / "old")
    shutil.rmtree(old / ".robobake-pictures")
    interrupt(longer.source, out)
    assert ".robobake-pictures" in refused(longer.source, out, "--reuse-images", old)
    assert "came from an interrupted run" in attempt(longer.source, out).out


def test_two_builds_cannot_share_a_folder(longer, out):
    with halted(building(longer.source, out), halting.ENCODING, 3) as first:
        assert "Another build is writing" in attempt(longer.source, out, "--seed", "1", "--overwrite").err
        first.go_on()
    assert first.process.returncode == 0
    assert files(out) == longer.files


@pytest.mark.parametrize("step", ["ENCODING", "ASSEMBLING"])
def test_without_locks_a_build_that_is_taken_over_stops(step, longer, out, monkeypatch):
    with halted(building(longer.source, out), getattr(halting, step), 4) as first:
        monkeypatch.setattr(fcntl, "flock", lambda *_: None)
        second = files(build(longer.source, out, "--seed", "1", "--overwrite"))
        assert "Traceback" not in first.go_on()
    assert first.process.returncode == 1
    assert files(out) == second
    assert manifest(out)["settings"]["seed"] == 1
