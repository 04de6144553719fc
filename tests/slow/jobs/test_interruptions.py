"""Real `robobake` processes that are killed, stopped, confined or run two at once."""

import contextlib
import fcntl
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from robobake.jobs.build import build as build_in_python
from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import record
from tests.edits import DATA, edit_column, to_v2
from tests.support import COMMAND, DATASETS, RECIPE, attempt, build, files, manifest, refused, run

NAME = "declared_types"
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and namespaces")


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    """A dataset whose build takes long enough to interrupt, and that build."""
    folder = tmp_path_factory.mktemp("longer")
    record(folder / "source", scene.RIG, (scene.stage(number, 300) for number in range(6)))
    return folder / "source", files(build(folder / "source", folder / "whole"))


def start(source, out, *options):
    words = [*COMMAND, "build", source, out, "--recipe", RECIPE, "--workers", "2", *options]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def present(out, pattern):
    with contextlib.suppress(FileNotFoundError):
        return list(out.glob(pattern))
    return []


def wait_for(process, out, pattern, count=1):
    while len(present(out, pattern)) < count and process.poll() is None:
        time.sleep(0.001)


def finish(process):
    """Its output ends only when every worker has gone too."""
    return process.communicate(timeout=60)[1]


UNITS = ".robobake-staging/*/work-0/unit-*"
STEPS = {  # the files that show that each step has begun, and at most how many to wait for
    "starting": ("../out", 1),
    "rendering": (".robobake-staging/*/*/*", 1),
    "claiming": (".robobake-staging/owner", 1),
    "encoding": (UNITS, 20),
    "assembling": ("train/*.tar", 7),
    "publishing": ("README.md", 1),
    "cleaning": ("manifest.json", 1),
}


@pytest.mark.parametrize("seed", range(21))
def test_a_killed_build_resumes_to_the_same_bytes(seed, longer, out):
    (source, whole), chance = longer, random.Random(seed)
    pattern, most = list(STEPS.values())[seed % len(STEPS)]
    process = start(source, out)
    wait_for(process, out, pattern, chance.randint(1, most))
    time.sleep(chance.random() * 0.002)
    if process.poll() is None:
        (os.kill if seed % 2 else os.killpg)(process.pid, signal.SIGKILL)  # the driver alone, or the workers too
    finish(process)

    published = (out / "manifest.json").exists()
    assert not published or run("verify", out).status == 0
    encoded = sum(int(path.name.rpartition("-")[2]) for path in present(out, UNITS))
    result = build_in_python(source, out, RECIPE)
    assert result.counters.get("samples_encoded", 0) == (0 if published else 1800 - encoded)
    assert files(out) == whole and not (out / ".robobake-staging").exists()


def test_ctrl_c_stops_everything_and_says_how_to_go_on(longer, out):
    process = start(longer[0], out)
    wait_for(process, out, UNITS)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process).strip() == "robobake: stopped. Finished work is kept: run the same command to go on."
    assert process.returncode == 130 and len(present(out, UNITS)) < 20
    assert files(build(longer[0], out)) == longer[1]


@linux
def test_a_dead_worker_ends_the_build(longer, out):
    def children(pid):
        return [
            int(it) for task in Path(f"/proc/{pid}/task").iterdir() for it in (task / "children").read_text().split()
        ]

    process = start(longer[0], out)
    wait_for(process, out, UNITS)
    os.kill(next(worker for server in children(process.pid) for worker in children(server)), signal.SIGKILL)
    assert finish(process).startswith("robobake: A worker died") and process.returncode == 1
    assert files(build(longer[0], out)) == longer[1]


def test_a_staged_file_that_vanishes_is_a_clear_error_and_is_made_again(longer, out):
    process = start(longer[0], out)
    wait_for(process, out, UNITS, 2)
    present(out, UNITS)[0].unlink()
    assert re.fullmatch(r"robobake: '.*unit-.*' went missing during the build\. .*\n", finish(process))
    assert files(build(longer[0], out)) == longer[1]


def interrupt(source, out):
    process = start(source, out)
    wait_for(process, out, UNITS)
    process.kill()
    finish(process)


@pytest.mark.parametrize("change", ["recipe", "setting", "source"])
@pytest.mark.parametrize("earlier", [build, interrupt])
def test_a_changed_build_is_never_mixed_into_an_earlier_one(change, earlier, longer, tmp_path, out):
    source = shutil.copytree(longer[0], tmp_path / "source")
    earlier(source, out)
    options = {"recipe": ("--recipe", "subtask"), "setting": ("--shards", "3"), "source": ()}[change]
    if change == "source":
        edit_column(source / DATA, "action", lambda value, _: value[::-1])
    before, ran = files(out), attempt(source, out, *options)
    assert ran.status == 1 and "--overwrite" in ran.err and files(out) == before
    assert files(build(source, out, *options, "--overwrite")) == files(build(source, tmp_path / "fresh", *options))


def test_a_mistake_in_the_resuming_command_loses_no_work(longer, tmp_path, out):
    shutil.rmtree((old := build(longer[0], tmp_path / "old")) / ".robobake-pictures")
    interrupt(longer[0], out)
    assert ".robobake-pictures" in refused(longer[0], out, "--reuse-images", old)
    assert "came from an interrupted run" in attempt(longer[0], out).out


def test_two_builds_cannot_share_a_folder(longer, out):
    first = start(longer[0], out)
    wait_for(first, out, UNITS)
    first.send_signal(signal.SIGSTOP)
    assert "Another build is writing" in attempt(longer[0], out, "--seed", "1", "--overwrite").err
    first.send_signal(signal.SIGCONT)
    finish(first)
    assert files(out) == longer[1]


def test_without_locks_a_build_that_is_taken_over_stops(longer, out, monkeypatch):
    first = start(longer[0], out)
    wait_for(first, out, UNITS, 3)
    os.killpg(first.pid, signal.SIGSTOP)
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    second = files(build(longer[0], out, "--seed", "1", "--overwrite"))
    os.killpg(first.pid, signal.SIGCONT)
    assert "Traceback" not in finish(first) and first.returncode == 1
    assert files(out) == second and manifest(out)["settings"]["seed"] == 1


def isolated(script, *flags):
    if subprocess.run(["unshare", "--map-root-user", *flags, "true"]).returncode:
        pytest.skip("this system does not allow namespaces")
    return subprocess.run(["unshare", "--map-root-user", *flags, "sh", "-c", script], capture_output=True, text=True)


@linux
def test_a_full_disk_is_a_clear_error_and_the_build_resumes(longer, tmp_path, out):
    (disk := tmp_path / "disk").mkdir()
    command = " ".join([*COMMAND, "build", str(longer[0]), f"{disk}/out", "--recipe", RECIPE])
    steps = [f"mount -t tmpfs -o size=8m tmpfs {disk}", command]
    steps += [it for size in (36, 99) for it in (f"mount -o remount,size={size}m {disk}", command)]
    ran = isolated("; ".join([*steps, f"cp -r {disk}/out {out}"]), "--mount")
    too_small, full = ran.stderr.splitlines()
    assert re.match(r"robobake: This build needs at least \d+ MB", too_small)
    assert "is full" in full and "resume" in full
    assert "came from an interrupted run" in ran.stdout and files(out) == longer[1]


@linux
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("options", ["", "--runner=DirectRunner", "--direct_running_mode=multi_processing"])
def test_a_local_build_opens_no_port_and_fetches_nothing(options, clean, tmp_path, out):
    command = " ".join([*COMMAND, "build", str(DATASETS / NAME), str(out), "--recipe", RECIPE, options])
    ran = isolated(f"strace -f -qq -e trace=bind,connect,sendto -o {tmp_path}/calls {command}", "--net")
    calls = (tmp_path / "calls").read_text().splitlines()
    assert ran.returncode == 0 and any("AF_UNIX" in call for call in calls)
    # urllib3 binds ::1 as it is imported, to learn whether there is IPv6.
    assert [call for call in calls if "AF_INET" in call and not re.search(r'bind\(.*"::1"', call)] == []
    assert files(out) == files(clean(NAME))


def test_a_file_for_each_episode_does_not_use_up_the_descriptors(tmp_path, out):
    record(root := tmp_path / "source", scene.RIG, (scene.stage(number, 12) for number in range(60)))
    to_v2(root, "v2.1")
    limited = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "-", *COMMAND]
    assert subprocess.run([*limited, "build", root, out, "--recipe", RECIPE, "--workers", "1"]).returncode == 0
