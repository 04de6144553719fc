"""Folders whose names are not plain ASCII."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robobake.schemas.sample import MAX_NAME, key_prefix
from tests.support import ONE_CAMERA, barcodes, build, check, run, samples

NAMES = ["抓取", "放置", os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8"), "a::b"]


def test_each_builds_with_keys_of_its_own(copy, tmp_path):
    root = copy("declared_types")
    keys = set()
    for name in NAMES:
        root = root.rename(root.with_name(name))
        out = build(root, tmp_path / name, *ONE_CAMERA, "--episodes", "1")
        assert barcodes(out) == list(range(60, 91))
        assert run("update", root, out).status == run("verify", out).status == 0
        keys.add(samples(out)[0]["__key__"])
    assert len(keys) == len(NAMES)


@pytest.mark.parametrize(("name", "prefix"), [("My Data.v2", "my-data-v2"), ("...", "dataset"), ("x" * 50, "x" * 40)])
def test_an_ascii_name_gains_no_hash(name, prefix):
    assert key_prefix(name) == prefix


@given(st.text(st.sampled_from("aZ9 -_.é抓İ\udce9"), max_size=60))
def test_a_prefix_is_its_own_prefix(name):
    prefix = key_prefix(name)
    assert prefix.isascii()
    assert len(prefix) <= MAX_NAME
    assert key_prefix(prefix) == prefix


def test_a_report_in_json_can_name_a_folder_that_is_not_utf8(tmp_path):
    (problem,) = check(tmp_path / os.fsdecode(b"caf\xe9"))["problems"]
    assert "caf\\xe9" in problem["message"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[-2:], ids=["not UTF-8", "colons"])
def test_the_demo_takes_such_a_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("demo", name).status == 0
    assert run("verify", tmp_path / name / "shards").status == 0


@pytest.mark.parametrize("name", ["a::b", "a::b/c"])
def test_a_url_is_never_cut_at_two_colons(name, copy, tmp_path):
    copy("declared_types").rename(tmp_path / "a")
    ran = run("build", f"local://{tmp_path}/{name}", tmp_path / "out")
    assert ran.status == 1
    assert "`::`" in ran.err
