"""Output folders that are finished, hold another build, or are not ours."""

import os
import shutil

import pytest

from robobake.jobs.build import build as build_in_python
from robobake.transforms.source import Source
from tests.edits import DATA, FRONT_VIDEO, flip_bit, write_video
from tests.support import DATASETS, RECIPE, attempt, build, expected, files, refused, samples

NAME = "declared_types"


def test_a_change_that_keeps_a_files_size_and_time_is_noticed(copy, out):
    root = copy(NAME)
    build(root, out)
    path = root / FRONT_VIDEO
    status = path.stat()
    path.write_bytes(flip_bit(path.read_bytes(), -1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "a different build" in attempt(root, out).err


@pytest.mark.usefixtures("inline")
def test_a_source_that_changes_during_the_build_is_not_published(copy, out, monkeypatch):
    root = copy(NAME)
    changed_files = Source.changed_files

    def after_a_change(source):
        write_video(root / FRONT_VIDEO, range(179))
        return changed_files(source)

    monkeypatch.setattr(Source, "changed_files", after_a_change)
    ran = attempt(root, out)
    assert ran.status == 1
    assert f"{FRONT_VIDEO} changed during the build" in ran.err
    assert [path.name for path in out.iterdir()] == [".robobake-staging"]


def test_the_same_build_again_does_nothing(out):
    times = [path.stat().st_mtime_ns for path in build(DATASETS / NAME, out).rglob("*")]
    assert "already built" in attempt(DATASETS / NAME, out, "--workers", "1", "--overwrite").out
    assert [path.stat().st_mtime_ns for path in out.rglob("*")] == times


def test_overwrite_removes_nothing_until_the_new_build_is_checked(out):
    before = files(build(DATASETS / NAME, out))
    assert attempt(DATASETS / NAME, out, "--overwrite", "--cameras", "front").status == 1
    assert files(out) == before
    assert not (out / ".robobake-staging").exists()


@pytest.mark.parametrize("name", ["notes.txt", "README.md", "manifest.json", "train/shard-000000.tar"])
def test_a_folder_with_foreign_files_is_left_alone(name, out):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    ran = attempt(DATASETS / NAME, out, "--overwrite")
    assert ran.status == 1
    assert "new or empty folder" in ran.err
    assert files(out) == {name: b"mine"}


def test_a_foreign_file_in_an_earlier_build_outlasts_overwrite(out):
    notes = build(DATASETS / NAME, out) / "train/notes.txt"
    notes.write_text("mine")
    build(DATASETS / NAME, out, "--overwrite", "--seed", "1")
    assert notes.read_text() == "mine"


def test_the_datasets_folder_and_a_file_are_not_outputs(copy, tmp_path):
    root = copy(NAME)
    (tmp_path / "link").symlink_to(root)
    assert "dataset's own folder" in refused(root, tmp_path / "link", "--overwrite")
    assert "Cannot make the folder" in refused(root, root / DATA)


def test_paths_are_never_patterns(tmp_path):
    source = shutil.copytree(DATASETS / NAME, tmp_path / "data [1] *::x")
    assert len(samples(build(source, tmp_path / "out [a]{0..1}?"))) == len(expected(NAME))


def test_counters_report_frames_bytes_and_branches(out):
    counters = build_in_python(DATASETS / NAME, out, RECIPE).counters
    built = [sample["json"] for sample in samples(out)]
    assert counters["frames"] == counters["samples"] == len(built)
    assert counters["bytes_written"] == sum(path.stat().st_size for path in out.glob("train/*.tar"))
    assert counters["branch_memory_update"] == sum(record["branch"] == "memory_update" for record in built)
