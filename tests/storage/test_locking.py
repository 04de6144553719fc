"""The lock on a local folder."""

import errno
import fcntl
import os
import stat

import pytest

from robobake.storage.locking import LOCK, lock_folder
from tests.support import DATASETS, attempt, build, files

FLOCK = fcntl.flock


def test_a_second_holder_is_refused_until_the_first_is_done_and_nothing_is_left(tmp_path):
    with lock_folder(tmp_path) as is_locked:
        assert is_locked
        for _ in range(2):
            with pytest.raises(BlockingIOError), lock_folder(tmp_path):
                pass
    with lock_folder(tmp_path) as is_locked:
        assert is_locked
    assert not list(tmp_path.iterdir())


def test_a_build_sees_the_lock_of_another_nfs_host(out, monkeypatch):
    def as_on_nfs(descriptor, operation):
        """Only a regular file's lock reaches the server, and an exclusive one needs it open for writing."""
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        FLOCK(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    out.mkdir()
    with lock_folder(out):
        assert "Another build is writing" in attempt(DATASETS / "annotated_video", out).err


def test_a_file_that_its_last_holder_removed_is_not_taken_for_the_lock(tmp_path, monkeypatch):
    def after_its_removal(descriptor, operation):
        monkeypatch.setattr(fcntl, "flock", FLOCK)
        (tmp_path / LOCK).unlink()
        FLOCK(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", after_its_removal)
    with lock_folder(tmp_path), pytest.raises(BlockingIOError), lock_folder(tmp_path):
        pass


def test_the_file_of_a_killed_build_stops_nothing(clean, out):
    out.mkdir()
    (out / LOCK).touch()
    assert files(build(DATASETS / "annotated_video", out)) == files(clean("annotated_video"))


def test_a_disk_without_locks_is_used_unlocked(tmp_path, monkeypatch):
    def without_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", without_locks)
    with lock_folder(tmp_path) as is_locked:
        assert not is_locked
    assert not list(tmp_path.iterdir())
