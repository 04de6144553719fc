"""Real `robobake` processes with little disk, few cores, few descriptors or no network."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.edits import to_v2
from tests.slow.recordings import record_episodes
from tests.support import COMMAND, DATASETS, RECIPE, build, files, manifest, total_size

NAME = "declared_types"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses namespaces")


def isolated(steps, *flags):
    """Run shell commands in turn, in namespaces of their own."""
    unshare = ["unshare", "--map-root-user", *flags]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system does not allow namespaces")
    return subprocess.run([*unshare, "sh", "-c", "; ".join(steps)], capture_output=True, text=True)


def building(source, out, *options):
    return shlex.join(map(str, [*COMMAND, "build", source, out, "--recipe", RECIPE, *options]))


def error_lines(ran):
    return [line for line in ran.stderr.splitlines() if not re.match("Rendering and|Encoding|Writing|Publishing", line)]


@pytest.fixture
def disk(tmp_path):
    """Where a test mounts a small disk."""
    folder = tmp_path / "disk"
    folder.mkdir()
    return folder


def mounting(disk, size):
    return f"mount -t tmpfs -o size={int(size)} tmpfs {disk}"


def test_a_full_disk_is_a_clear_error_and_the_build_resumes(longer, disk, out):
    command = building(longer.source, disk / "out")
    steps = [mounting(disk, 8 << 20), command]
    for megabytes in (36, 99):
        steps += [f"mount -o remount,size={megabytes}m {disk}", command]
    ran = isolated([*steps, f"cp -r {disk}/out {out}"], "--mount")
    too_small, full = error_lines(ran)
    assert re.match(r"robobake: This build needs at least \d+ MB", too_small)
    assert "is full" in full
    assert "resume" in full
    assert "came from an interrupted run" in ran.stdout
    assert files(out) == longer.files


def test_a_build_of_many_parts_needs_disk_for_its_result_and_about_one_part(longer, disk, tmp_path, out):
    options = ("--part-samples", "300", "--workers", "2")
    roomy = build(longer.source, tmp_path / "roomy", *options)
    assert len(manifest(roomy)["parts"]) == 6
    result = total_size(files(roomy))
    one_part = result / 6
    steps = [mounting(disk, result + 1.25 * one_part), building(longer.source, disk / "out", *options)]
    ran = isolated([*steps, f"cp -r {disk}/out {out}"], "--mount")
    assert error_lines(ran) == []
    assert files(out) == files(roomy)


def test_overwrite_without_room_for_both_says_so_first_and_leaves_the_old_build_whole(longer, disk, tmp_path, out):
    old = build(longer.source, tmp_path / "old")
    overwriting = building(longer.source, disk / "out", "--seed", "1", "--overwrite")
    steps = [mounting(disk, 1.7 * total_size(longer.files)), f"cp -r {old} {disk}/out", overwriting]
    ran = isolated([*steps, f"cp -r {disk}/out {out}"], "--mount")
    (error,) = error_lines(ran)
    assert "there is no room for both" in error
    assert files(out) == longer.files
    assert not (out / ".robobake-staging").exists()


COUNT_WORKERS = """
import os, sys
from robobake.jobs.cli import main
from robobake.jobs.runners.pool import Pool

os.cpu_count = lambda: 64
os.sched_getaffinity = lambda _: set(range(64))
start = Pool.__init__
Pool.__init__ = lambda pool, workers: print(f"{workers} workers") or start(pool, workers)
sys.exit(main())
"""


def test_under_a_cpu_quota_the_pool_has_the_quotas_workers(out):
    words = [sys.executable, "-c", COUNT_WORKERS, "build", DATASETS / NAME, out, "--recipe", RECIPE, "--no-images"]
    three_cores = ["mount -t tmpfs tmpfs /sys/fs/cgroup", "echo 300000 100000 > /sys/fs/cgroup/cpu.max"]
    ran = isolated(["set -e", *three_cores, shlex.join(map(str, words))], "--mount")
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.splitlines()[0] == "3 workers"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("options", [(), ("--runner=DirectRunner",), ("--direct_running_mode=multi_processing",)])
def test_a_local_build_opens_no_port_and_fetches_nothing(options, clean, tmp_path, out):
    tracing = f"strace -f -qq -e trace=bind,connect,sendto -o {tmp_path}/calls"
    ran = isolated([f"{tracing} {building(DATASETS / NAME, out, *options)}"], "--net")
    calls = (tmp_path / "calls").read_text().splitlines()
    assert ran.returncode == 0, ran.stderr
    assert any("AF_UNIX" in call for call in calls)
    # urllib3 binds ::1 as it is imported, to learn whether there is IPv6.
    assert [call for call in calls if "AF_INET" in call and not re.search(r'bind\(.*"::1"', call)] == []
    assert files(out) == files(clean(NAME))


def test_a_file_for_each_episode_does_not_use_up_the_descriptors(tmp_path, out):
    source = record_episodes(tmp_path / "source", episodes=60, frames=12)
    to_v2(source, "v2.1")
    limited = f"ulimit -n 64 && exec {building(source, out, '--workers', '1')}"
    assert subprocess.run(["sh", "-c", limited]).returncode == 0
