"""`robobake verify` of a mixture."""

import contextlib
import shutil
import types

import pytest

from robobake.jobs import verify
from tests.edits import cut
from tests.jobs.mixtures.pair import PAIR, write_mixture
from tests.support import files, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    assert run("build", write_mixture(folder), folder / "out").status == 0
    return folder


@pytest.fixture
def built(folder, out):
    return shutil.copytree(folder / "out", out)


@pytest.fixture
def without_processes(monkeypatch):
    pool = types.SimpleNamespace(call=lambda function, *arguments: lambda: function(*arguments))
    monkeypatch.setattr(verify, "local_pool", lambda workers: contextlib.nullcontext(pool))


def test_one_pool_verifies_it_and_an_edited_card_is_no_fault(built, monkeypatch):
    pools = []
    local_pool = verify.local_pool
    monkeypatch.setattr(verify, "local_pool", lambda workers: pools.append(workers) or local_pool(workers))
    (built / "README.md").write_text("My own card.\n")
    ran = run("verify", built, "--workers", "1")
    assert ran.status == 0
    assert "of 2 datasets: 280 samples" in ran.out
    assert "README.md has been edited" in ran.out
    assert pools == [1]


def change_a_share(path):
    path.write_text(path.read_text().replace('"share": 0.25', '"share": 0.35'))


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        ("stills/train/shard-000000.tar", lambda path: cut(path, 1000)),
        ("filmed/manifest.json", lambda path: path.unlink()),
        ("filmed/manifest.json", lambda path: cut(path, 100)),
        ("manifest.json", change_a_share),
        ("metadataset.yaml", lambda path: cut(path, 10)),
        ("README.md", lambda path: cut(path, 0)),
        (".robobake/mixture", lambda path: path.unlink()),
    ],
)
def test_a_fault_names_its_file_and_the_way_out_mends_it(path, damage, folder, built, without_processes):
    damage(built / path)
    ran = run("verify", built)
    assert ran.status == 1
    assert [line.split()[0] for line in ran.out.splitlines()] == [path]
    (built / path).unlink(missing_ok=True)
    assert run("update", folder / "mixture.yaml", built).status == 0
    assert run("verify", built).status == 0
    assert files(built, "*.tar") == files(folder / "out", "*.tar")


def test_a_sound_build_that_is_not_the_listed_one_is_a_fault(folder, built, tmp_path, without_processes):
    other = write_mixture(tmp_path, PAIR.replace("recipe: subtask", "recipe: subtask, stride: 20"))
    assert run("build", other, tmp_path / "other").status == 0
    shutil.rmtree(built / "stills")
    shutil.copytree(tmp_path / "other/stills", built / "stills")
    assert run("verify", built / "stills").status == 0
    assert run("verify", built).out.startswith("stills/manifest.json is that of another build")
    assert "`robobake verify` says where" in run("preview", built).err

    (built / "stills/manifest.json").unlink()
    assert run("update", folder / "mixture.yaml", built).status == 0
    assert files(built, "*.tar") == files(folder / "out", "*.tar")


@pytest.mark.parametrize("command", ["verify", "preview"])
def test_an_unfinished_mixture_says_to_run_its_command_again(command, built):
    (built / "manifest.json").unlink()
    assert "unfinished mixture: it has no manifest.json. Run its command again." in run(command, built).err


def test_the_file_is_not_what_is_verified(folder):
    assert "Name the folder" in run("verify", folder / "mixture.yaml").err
