"""Label files in the life of a build."""

import pickle
import shutil

import fsspec

from robobake.jobs.runners.runner import Runner
from robobake.jobs.update import update
from robobake.schemas.settings import Settings
from robobake.transforms.source import open_source
from robobake.transforms.source.opening import SourceAddress
from tests.support import DATASETS, attempt, build, files, manifest, records, run, shards

DATASET = DATASETS / "annotated_video"
OPTIONS = ("--recipe", "subtask_joint", "--cameras", "front", "--episodes", "7", "--max-side", "32")
LABELS = "episode,start,style,text\n7,0,subtask,reach\n7,1,subtask,lfit\n7,1,task,Tidy up\n"


def test_a_correction_is_another_build_and_an_update_decodes_nothing(labels, out, tmp_path):
    path = labels(LABELS)
    build(DATASET, out, *OPTIONS, "--annotations", path)
    assert "already" in attempt(DATASET, out, *OPTIONS, "--annotations", path).out
    labels(LABELS.replace("lfit", "lift"))
    said = attempt(DATASET, out, *OPTIONS, "--annotations", path).err
    assert "a different build: the labels in labels.csv have changed" in said
    assert "`robobake update --annotations`" in said

    result = update(DATASET, out, annotations=[path], runner=Runner(local_workers=1))
    assert result.changes.changed == [7]
    assert not result.counters.get("pictures_encoded")
    assert result.counters["pictures_reused"] == 46
    assert [record["messages"][1]["content"] for record in records(out)] == ["reach"] * 30 + ["lift"] * 16
    fresh = build(DATASET, tmp_path / "fresh", *OPTIONS, "--annotations", path)
    assert shards(out) == shards(fresh)
    assert manifest(out) == manifest(fresh)


def test_an_update_never_drops_labels(labels, out):
    build(DATASET, out, *OPTIONS, "--annotations", labels(LABELS))
    before = files(out)
    ran = run("update", DATASET, out)
    assert ran.status == 1
    assert "made with the labels in labels.csv" in ran.err
    assert "robobake update" not in attempt(DATASET, out, *OPTIONS).err
    assert files(out) == before


def test_an_update_that_changes_no_sample_still_records_the_new_file(labels, out):
    build(DATASET, out, *OPTIONS, "--annotations", labels(LABELS))
    path = labels(LABELS + "0,0,subtask,elsewhere\n")
    assert run("update", DATASET, out, "--annotations", path).status == 0
    assert "already" in attempt(DATASET, out, *OPTIONS, "--annotations", path).out


def test_a_build_holds_no_location_and_no_label_that_its_samples_do_not_show(labels, out):
    rows = ["7,0,task,SECRET", "7,0,plan,SECRET", "0,0,task,SECRET", "7,1,task,shown", "7,1,subtask,lift"]
    path = labels("\n".join(["episode,start,style,text", *rows]))
    build(DATASET, out, *OPTIONS, "--annotations", path, "--keep", "targets")
    everything = b"".join(files(out).values())
    assert b"SECRET" not in everything
    assert path.parent.name.encode() not in everything
    (listed,) = manifest(out)["settings"]["annotations"]
    assert listed.keys() == {"name", "checksum"}
    assert list(manifest(out)["tasks"].values())[-1] == "shown"


def test_a_worker_that_cannot_see_the_file_opens_the_same_source(labels):
    path = labels(LABELS)
    source = open_source(DATASET, Settings(annotations=(str(path),)))
    address = pickle.dumps(SourceAddress.of(source))
    shutil.rmtree(path.parent)
    assert source.episodes[7].annotations
    assert pickle.loads(address).open().episodes == source.episodes
    assert source.stamp != open_source(DATASET, Settings(annotations=(str(labels(LABELS + "0,0,plan,a")),))).stamp


def test_a_label_file_may_be_a_url(out):
    with fsspec.open("memory://sheets/labels.csv", "w") as file:
        file.write(LABELS)
    build(DATASET, out, *OPTIONS, "--annotations", "memory://sheets/labels.csv")
    assert records(out)[-1]["task"] == "Tidy up"
