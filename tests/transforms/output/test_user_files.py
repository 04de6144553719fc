"""What users put into a build's folder stays there."""

import pytest
import yaml

from tests.support import files, run
from tests.takes import SINGLES, Takes, seen
from tests.watching import verify

pytestmark = pytest.mark.usefixtures("inline")

DOT_FILES = {".git/HEAD": b"ref", ".gitattributes": b"*.tar lfs", ".cache/huggingface/upload": b"1", ".DS_Store": b"0"}
OTHER_FILES = {"LICENSE": b"mine", "train/notes.txt": b"mine", "parts/list.csv": b"mine", ".nv-meta/index": b"mine"}


@pytest.fixture
def dataset(tmp_path):
    return Takes(tmp_path / "takes", 3)


def put(out, contents):
    for path, data in contents.items():
        (out / path).parent.mkdir(parents=True, exist_ok=True)
        (out / path).write_bytes(data)


def test_an_empty_folder_may_hold_dot_files(dataset, out):
    put(out, DOT_FILES)
    dataset.build(out)
    assert DOT_FILES.items() <= files(out).items()


def test_added_files_outlast_every_command(dataset, out):
    dataset.build(out, *SINGLES)
    put(out, DOT_FILES | OTHER_FILES)
    assert "already built" in dataset.build(out, *SINGLES)
    dataset.remove(2)
    dataset.update(out)
    dataset.build(out, "--overwrite", "--val", "0.5")
    (out / "manifest.json").unlink()
    dataset.build(out, "--val", "0.5")
    assert (DOT_FILES | OTHER_FILES).items() <= files(out).items()
    assert verify(out).status == 0


@pytest.mark.parametrize("path", ["README.md", ".nv-meta/dataset.yaml"])
def test_an_edit_outlasts_update_and_overwrite(path, dataset, out):
    dataset.build(out)
    with (out / path).open("a") as file:
        file.write("# Recorded in our kitchen.\n")
    assert verify(out).status == 0
    dataset.append()
    dataset.update(out)
    dataset.build(out, "--overwrite", "--seed", "1")
    assert (out / path).read_text().endswith("# Recorded in our kitchen.\n")


def test_an_edited_card_keeps_its_words_and_gains_the_new_split(dataset, out):
    dataset.build(out)
    card = out / "README.md"
    card.write_text(card.read_text().replace("---\n", "---\nlicense: mit\n", 1) + "Ours.\n")
    assert "README.md has your edits" in dataset.build(out, "--overwrite", "--val", "0.3")
    _, header, body = card.read_text().split("---\n", 2)
    assert yaml.safe_load(header)["license"] == "mit"
    assert "val/" in header
    assert body.endswith("Ours.\n")


def test_a_card_that_was_not_edited_follows_the_build(dataset, out, tmp_path):
    dataset.build(out)
    before = (out / "README.md").read_text()
    dataset.append()
    assert "your edits" not in dataset.update(out)
    assert (out / "README.md").read_text() != before


def test_a_users_file_is_not_written_over_by_a_new_shard(dataset, out):
    dataset.build(out)
    put(out, {"train/shard-000001.tar": b"mine"})
    dataset.append()
    assert "Move it away" in run("update", dataset.root, out).err
    (out / "train/shard-000001.tar").rename(out / "mine.tar")
    dataset.update(out)
    assert (out / "mine.tar").read_bytes() == b"mine"
    assert seen(out) == dataset.expected()
