"""What DEST is left as, whatever happens to the export."""

import contextlib
import errno
import itertools
import shutil
from functools import partial

import pyarrow as pa
import pytest

from robobake.jobs import export as export_command
from robobake.jobs.terminal import progress
from robobake.storage import LocalStore
from robobake.transforms.export import planning, writing
from tests.edits import cut, flip_bit
from tests.exports import export, export_inline, exported_rows
from tests.support import DATASETS, files, run
from tests.support import build as build_of

NAME = "annotated_video"
SPLITS = ("train", "val")

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(planning, "FILE_BYTES", 100_000)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture
def build(clean):
    return clean(NAME, "--val", "0.3", "--no-images", "--stride", "6")


@pytest.fixture
def other_build(clean):
    return clean(NAME, "--no-images", "--stride", "9")


@pytest.fixture
def reference(build, tmp_path):
    return export(build, tmp_path / "reference")


@pytest.fixture
def written(monkeypatch):
    """The paths of the files whose rows are made."""
    paths = []
    write_rows = writing._write_rows

    def watched(job, task, write):
        paths.append(task.path)
        return write_rows(job, task, write)

    monkeypatch.setattr(writing, "_write_rows", watched)
    return paths


def refusal(*words):
    ran = run("export", *words)
    assert ran.status == 1
    return ran.err


def readable_rows(dest, split):
    """None if a trainer would fail."""
    try:
        return exported_rows(dest, split) or None
    except (FileNotFoundError, pa.ArrowInvalid):
        return None


def stop_before_change(number, patch):
    """Interrupts the command at its change of a file with this number."""
    changes = itertools.count()

    def count():
        if next(changes) == number:
            raise KeyboardInterrupt

    def counted(items):
        for item in items:
            count()
            yield item

    create, move, remove = LocalStore.create, LocalStore.move, LocalStore.remove
    patch.setattr(LocalStore, "create", lambda *arguments: count() or create(*arguments))
    patch.setattr(LocalStore, "move", lambda store, moves: move(store, counted(moves)))
    patch.setattr(LocalStore, "remove", lambda store, paths: remove(store, counted(paths)))


@pytest.mark.slow
@pytest.mark.parametrize("replaces", [False, True])
def test_a_stop_anywhere_leaves_each_split_whole_or_unreadable_and_resumes(
    build, other_build, reference, tmp_path, written, replaces
):
    before = export(other_build, tmp_path / "before") if replaces else tmp_path / "before"
    before.mkdir(exist_ok=True)
    for number in itertools.count():
        dest = shutil.copytree(before, tmp_path / str(number))
        written.clear()
        with pytest.MonkeyPatch.context() as patch:
            stop_before_change(number, patch)
            if run("export", build, dest, "--overwrite").status == 0:
                break
        for split in SPLITS:
            assert readable_rows(dest, split) in (None, exported_rows(reference, split), readable_rows(before, split))
        if len(written) < len(files(reference, "*.parquet")):
            assert readable_rows(dest, "train") == readable_rows(before, "train")
        assert files(export(build, dest, "--overwrite")) == files(reference)
        assert len(written) == len(set(written))
    assert number > 10


def test_tasks_may_run_twice_and_again_after_the_end(build, reference, out, monkeypatch):
    tasks = []

    def twice(step, *arguments):
        tasks.append(partial(step, *arguments))
        step(*arguments)
        return step(*arguments)

    monkeypatch.setattr(export_command, "run_export", partial(export_inline, call=twice))
    export(build, out)
    for task in tasks:
        task()
        assert files(out) == files(reference)


def test_a_finished_export_is_left_alone_and_a_damaged_one_mended(build, reference, out, written):
    shutil.copytree(reference, out)
    assert "already holds this export" in run("export", build, out).out
    lost, shortened, *_ = sorted((out / "train").iterdir())
    lost.unlink()
    cut(shortened, 100)
    (out / "dataset_info.json").unlink()
    assert files(export(build, out)) == files(reference)
    assert written == [f"train/{lost.name}", f"train/{shortened.name}"]


def test_another_export_is_replaced_only_on_request_and_the_users_files_stay(build, other_build, out, tmp_path):
    export(build, out)
    mine = {"notes.txt": b"mine", "README.md": b"my card", "val/labels.csv": b"1,2"}
    for path, data in mine.items():
        (out / path).write_bytes(data)
    before = files(out)
    assert "Add --overwrite" in refusal(other_build, out)
    assert files(out) == before
    assert "README.md has been edited, and is kept" in run("export", other_build, out, "--overwrite").out
    assert files(out) == files(export(other_build, tmp_path / "fresh")) | mine


def test_a_folder_with_the_users_files_is_refused(build, reference, out):
    (out / "train").mkdir(parents=True)
    (out / "train/mine.parquet").write_text("mine")
    assert "such as train/mine.parquet" in refusal(build, out, "--overwrite")
    assert files(out) == {"train/mine.parquet": b"mine"}
    shutil.copytree(reference, out, dirs_exist_ok=True)
    assert "train/mine.parquet as part of the export" in refusal(build, out, "--overwrite")
    assert "the build's own folder" in refusal(build, build)


def test_a_build_without_targets_leaves_nothing_behind(recipe, tmp_path, out, written):
    no_target = "{role: user, content: A, stream: low_level}"
    never_present = "{role: assistant, content: A, stream: high_level, target: true, if_present: plan}"
    for turns in (f"[{no_target}]", f"[{no_target}, {never_present}]"):
        assert not written  # a recipe without a target is refused before a sample is read
        text = f'bindings: {{plan: "nth_next(style=subtask, offset=99)"}}\nmessages: {turns}'
        built = build_of(DATASETS / NAME, tmp_path / "built", *recipe(text), "--no-images", "--overwrite")
        assert "has a target" in refusal(built, out)
        assert not out.exists()


def test_a_damaged_sample_stops_the_export(build, out, tmp_path):
    damaged = shutil.copytree(build, tmp_path / "damaged")
    shard = damaged / "val/shard-000000.tar"
    shard.write_bytes(flip_bit(shard.read_bytes(), 600))
    assert "val/shard-000000.tar is damaged in sample" in refusal(damaged, out)
    assert [path.name for path in out.iterdir()] == [".robobake-export"]


def test_what_is_no_finished_build_is_refused(clean, out):
    assert "is not a finished build" in refusal(DATASETS / NAME, out)
    assert "Did you mean" in refusal(clean(NAME), out, "--cameras", "observation.images.frnt")
    assert not out.exists()


def test_beam_writes_the_same_rows(build, reference, out, with_beam):
    export(build, out)
    for split in SPLITS:
        assert exported_rows(out, split) == exported_rows(reference, split)


def test_a_full_disk_is_named_and_leaves_no_file(build, out, monkeypatch):
    def refuse(file, advice):
        if file.tell() > 100:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("robobake.storage.local._advise", refuse)
    assert "is full" in refusal(build, out)
    assert files(out) == {}


def test_progress_counts_the_files_that_are_written(build, out, monkeypatch):
    shown = []

    def after_each_file(step, *arguments):
        result = step(*arguments)
        shown.append(read_line(progress._Meter("{desc} {n}/{total}")))
        return result

    def watch(function, local):
        nonlocal read_line
        read_line = function
        return contextlib.nullcontext()

    read_line = None
    monkeypatch.setattr(progress, "_showing", watch)
    monkeypatch.setattr(export_command, "run_export", partial(export_inline, call=after_each_file))
    total = len(files(export(build, out), "*.parquet"))
    assert shown[:total] == [*(f"Exporting {done}/{total}" for done in range(1, total)), "Publishing"]
