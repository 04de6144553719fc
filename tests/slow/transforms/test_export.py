"""Exports in buckets, and as `datasets` reads them."""

import datasets
import pyarrow as pa
import pytest

from robobake.jobs import export as export_command
from robobake.transforms.export import planning, publishing
from robobake.transforms.export.writing import write_file
from tests.exports import export, exported_rows
from tests.support import files, run

NAME = "annotated_video"


@pytest.mark.parametrize("service", ["s3", "gcs"])
def test_an_export_from_a_bucket_into_a_bucket_is_the_same_and_is_mended(service, request, clean, out):
    bucket = request.getfixturevalue(service)
    build = clean(NAME, "--val", "0.3")
    wanted = files(export(build, out))
    words = [bucket.upload(build, "to-export"), f"{bucket.url}/exported", *bucket.options]
    export(*words)
    assert bucket.files("exported") == wanted
    bucket.fs.rm_file(f"bucket/exported/{max(wanted)}")
    export(*words)
    assert bucket.files("exported") == wanted


def test_datasets_reads_a_finished_export_and_no_other(clean, out, tmp_path, monkeypatch, inline):
    monkeypatch.setattr(planning, "FILE_BYTES", 1_000_000)

    def load(folder, attempt):
        return datasets.load_dataset(str(folder), cache_dir=tmp_path / attempt)

    def stop_while_publishing(runner, job):
        written = [write_file(job, task) for task in planning.plan_files(job)]
        with pytest.raises(FileNotFoundError):
            load(out, "staged")
        (paths,) = publishing.begin_publishing(job, written)
        publishing.move_files(job, paths[:1])
        raise KeyboardInterrupt

    build = clean(NAME, "--val", "0.3")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_command, "run_export", stop_while_publishing)
        assert "run the same command" in run("export", build, out).err
    for folder in (out, out / "train"):
        with pytest.raises(pa.ArrowInvalid):
            load(folder, "half")

    loaded = load(export(build, out), "whole")
    assert {split: rows.to_list() for split, rows in loaded.items()} == {
        "train": exported_rows(out),
        "val": exported_rows(out, "val"),
    }
