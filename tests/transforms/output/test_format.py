"""A finished build: its shards, their members' names, the manifest and the card."""

import json
import tarfile

import numpy as np
import pytest
import webdataset
import xxhash

from tests.edits import edit_info, rename_camera
from tests.support import DATASETS, FRONT, WRIST, barcode, build, manifest, pixels, samples

NAME = "annotated_video"
SOURCE = DATASETS / NAME


def test_shards_are_as_the_manifest_and_the_format_say(clean):
    out = clean(NAME)
    listed = manifest(out)["splits"]["train"]["shards"]
    assert [shard["path"] for shard in listed] == [f"train/shard-{number:06d}.tar" for number in range(8)]
    for shard in listed:
        data = (out / shard["path"]).read_bytes()
        assert shard["size"] == len(data)
        assert shard["checksum"] == xxhash.xxh128_hexdigest(data)
        with tarfile.open(out / shard["path"]) as archive:
            entries = archive.getmembers()
        assert len(entries) == 5 * shard["samples"]
        assert {(entry.uid, entry.gid, entry.mtime, entry.mode) for entry in entries} == {(0, 0, 0, 0o644)}
        offsets = np.fromfile(out / f"{shard['path']}.idx", "<u8")
        assert offsets[:-1].tolist() == [entry.offset for entry in entries[::5]]

    info = json.loads((SOURCE / "meta/info.json").read_text())
    assert manifest(out)["tools"] == info["tools"]
    assert str(SOURCE) not in (out / "manifest.json").read_text()


def test_the_default_tool_catalogue_is_lerobots(copy, clean, out):
    root = copy("edge_cases")
    edit_info(root, tools=None)
    build(root, out, "--recipe", "subtask")
    assert manifest(out)["tools"] == manifest(clean(NAME))["tools"]


def test_stock_webdataset_decodes_every_sample(clean):
    paths = [str(path) for path in clean(NAME).glob("train/*.tar")]
    read = list(webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8"))
    assert len(read) == 576
    for sample in read:
        record = sample["json"]
        assert sample["__key__"] == f"{NAME}_{record['episode_index']}_{record['frame_index']}"
        assert barcode(sample[f"{WRIST}.jpg"]) == record["index"]
        assert sample["action.npy"].shape == (6,)


@pytest.mark.parametrize(
    "names",
    [("Cam.Left", "cam.left"), ("摄像头", "相机"), ("x" * 150 + "a", "x" * 150 + "b"), ("__a.b.c.JPG", "a b[0]*")],
    ids=["case", "non-ASCII", "long", "odd"],
)
def test_awkward_camera_keys_give_distinct_plain_members(names, copy, out):
    root = copy("declared_types")
    for old, new in zip((FRONT, WRIST), names):
        rename_camera(root, old, new)
    build(root, out, "--recipe", "subtask", "--episodes", "0", "--name", "My.Data/" + "n" * 80)

    sample = samples(out)[0]
    suffixes = {member.get("feature"): member["suffix"] for member in manifest(out)["members"]}
    for name, grey in zip(names, (60, 180)):
        member = f"{sample['__key__']}.{suffixes[name]}"
        assert member.isascii()
        assert member == member.lower()
        assert len(member) <= 100
        assert "/" not in member
        picture = pixels(sample[suffixes[name]])
        assert abs(picture[-6:].mean() - grey) < 12


def test_the_card_keeps_names_as_text(copy, recipe, out):
    root = copy("edge_cases")
    edit_info(root, robot_type="<img src=x>\n# [a](b)")
    text = 'blend: {"a | <b>": {weight: 1, messages: [{role: user, content: Hi, stream: low_level}]}}'
    build(root, out, *recipe(text))

    card = (out / "README.md").read_text()
    assert r"&lt;img src=x&gt; # \[a\](b)" in card
    assert r"| a \| &lt;b&gt; |" in card
