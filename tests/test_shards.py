"""What a build holds, and in what order."""

import io
import itertools
import json
import tarfile

import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.recipes import load_recipe
from robobake.transforms.job import Job
from robobake.transforms.output import tar
from robobake.transforms.render.episode import StagedEpisode
from robobake.transforms.shards import layout
from robobake.transforms.source import open_source
from tests.edits import DATA, edit_column, edit_info
from tests.support import (
    DATASETS,
    FRONT,
    WRIST,
    attempt,
    barcode,
    build,
    expected,
    files,
    manifest,
    pixels,
    read_shard,
    refused,
    rendered,
    samples,
    shards,
)

NAME = "annotated_video"
SOURCE = DATASETS / NAME


def order(out):
    return [[sample["json"]["index"] for sample in read_shard(path)] for path in sorted(out.glob("train/*.tar"))]


def test_any_number_of_workers_gives_the_same_bytes(clean):
    assert files(clean(NAME, "--workers", "1")) == files(clean(NAME, "--workers", "3")) == files(clean(NAME))


def test_every_frame_is_there_once_and_every_shard_mixes_the_dataset(clean):
    indices = order(clean(NAME, "--shards", "7"))
    assert sorted(itertools.chain(*indices)) == list(range(576))
    assert len(indices) == 7 and max(map(len, indices)) - min(map(len, indices)) == 1
    for shard in indices:
        assert np.histogram(shard, 4, (0, 576))[0].min() > 8
        assert abs(np.corrcoef(shard, range(len(shard)))[0, 1]) < 0.35


def test_the_seed_and_no_shuffle_decide_the_order(clean):
    assert order(clean(NAME, "--seed", "1")) != order(clean(NAME))
    assert list(itertools.chain(*order(clean(NAME, "--no-shuffle")))) == list(range(576))


def test_shards_are_as_the_manifest_and_the_format_say(clean):
    out = clean(NAME)
    listed = manifest(out)["splits"]["train"]["shards"]
    assert [it["path"] for it in listed] == [f"train/shard-{number:06d}.tar" for number in range(8)]
    for shard in listed:
        data = (out / shard["path"]).read_bytes()
        assert (shard["size"], shard["checksum"]) == (len(data), xxhash.xxh128_hexdigest(data))
        with tarfile.open(out / shard["path"]) as archive:
            entries = archive.getmembers()
        assert len(entries) == 5 * shard["samples"]
        assert {(it.uid, it.gid, it.mtime, it.mode) for it in entries} == {(0, 0, 0, 0o644)}
        assert np.fromfile(out / f"{shard['path']}.idx", "<u8")[:-1].tolist() == [it.offset for it in entries[::5]]
    assert manifest(out)["tools"] == json.loads((SOURCE / "meta/info.json").read_text())["tools"]
    assert str(SOURCE) not in (out / "manifest.json").read_text()


def test_the_default_tool_catalogue_is_lerobots(copy, clean, out):
    edit_info(root := copy("edge_cases"), tools=None)
    assert manifest(build(root, out, "--recipe", "subtask"))["tools"] == manifest(clean(NAME))["tools"]


def test_stock_webdataset_decodes_every_sample(clean):
    read = list(
        webdataset.WebDataset([str(it) for it in clean(NAME).glob("train/*.tar")], shardshuffle=False).decode("rgb8")
    )
    assert len(read) == 576
    for sample in read:
        fields = sample["json"]
        assert sample["__key__"] == f"{NAME}_{fields['episode_index']}_{fields['frame_index']}"
        assert barcode(sample[f"{WRIST}.jpg"]) == fields["index"] and sample["action.npy"].shape == (6,)


def test_subsets(out):
    build(
        SOURCE,
        out,
        "--recipe",
        "subtask",
        "--episodes",
        "1:3,7",
        "--cameras",
        "wrist",
        "--features",
        "state",
        "--name",
        "few",
    )
    assert rendered(out) == [it for it in expected(NAME, "subtask") if it["episode_index"] in (1, 2, 7)]
    first = samples(out)[0]
    assert first.pop("__key__") == "few_1_0" and set(first) == {"json", "observation.state.npy", f"{WRIST}.jpg"}


def test_lower_quality_is_smaller(clean):
    assert sum(map(len, shards(clean(NAME, "--quality", "30")).values())) < sum(map(len, shards(clean(NAME)).values()))


def test_keep(clean):
    everything = samples(clean(NAME))
    matched = [it["json"] for it in everything if not it["json"]["fallback"]]
    assert [it["json"] for it in samples(clean(NAME, "--keep", "matched"))] == matched
    with_targets = samples(clean(NAME, "--keep", "targets"))
    assert [it["json"] for it in with_targets] == [it for it in matched if it["target_message_indices"]]
    assert all(barcode(pixels(it[f"{FRONT}.jpg"])) == it["json"]["index"] for it in with_targets)


@pytest.mark.parametrize("name", [NAME, "edge_cases"])
def test_stride_keeps_the_frames_on_which_something_happens(name, out):
    rows = [row for path in sorted((DATASETS / name).glob("data/*/*")) for row in pq.read_table(path).to_pylist()]

    def started(row):
        return {
            json.dumps(it)
            for it in row["language_persistent"] or ()
            if it and np.float32(it["timestamp"]) <= row["timestamp"]
        }

    wanted = {
        row["index"]
        for before, row in zip([rows[0], *rows], rows)
        if row["frame_index"] % 10 == 0 or any(row["language_events"] or ()) or started(row) - started(before)
    }
    assert rendered(build(DATASETS / name, out, "--stride", "10")) == [
        it for it in expected(name) if it["index"] in wanted
    ]


def test_windows_repeat_the_episodes_ends_and_mark_them(clean):
    plain = samples(clean(NAME))
    options = ("--window", "action=0:5", "--window", "state=-4:1:2", "--window", "front=-2:2", "--keep", "matched")
    for sample in samples(clean(NAME, *options)):
        index, episode = sample["json"]["index"], sample["json"]["episode_index"]
        inside = [it["json"]["index"] for it in plain if it["json"]["episode_index"] == episode]
        for name, offsets in (("action", range(5)), ("observation.state", (-4, -2, 0)), (FRONT, range(-2, 2))):
            assert sample[f"{name}_is_pad.npy"].tolist() == [index + it not in inside for it in offsets]
            frames = [plain[min(max(index + it, inside[0]), inside[-1])] for it in offsets]
            if name == FRONT:
                assert [sample[f"{name}_t{it}.jpg"] for it in offsets] == [it[f"{name}.jpg"] for it in frames]
            else:
                assert np.array_equal(sample[f"{name}.npy"], [it[f"{name}.npy"] for it in frames])


def test_val_holds_out_whole_episodes_whatever_the_seed(clean):
    def episodes(out, split):
        return {sample["json"]["episode_index"] for sample in samples(out, split)}

    one, other = (clean(NAME, "--no-images", "--val", "0.25", "--seed", seed) for seed in "12")
    assert len(episodes(one, "val")) == 2 and episodes(one, "val") == episodes(other, "val")
    assert episodes(one, "train") == set(range(8)) - episodes(one, "val")
    assert len(episodes(clean(NAME, "--no-images", "--val", "0.001"), "val")) == 1


def test_resizing_warns_only_about_coordinates_that_may_be_pixels(copy, tmp_path):
    root = copy("declared_types")
    assert "VQA coordinates" not in attempt(root, tmp_path / "a").out
    ran = attempt(root, tmp_path / "b", "--max-side", "64")
    asked = sum((it["json"]["branch"] or "").startswith("ask_vqa") for it in samples(tmp_path / "b"))
    assert f"{asked} samples have VQA coordinates above 1" in ran.out
    fraction = {"content": json.dumps({"label": "cube", "point": [0.5, 0.25]})}
    edit_column(
        root / DATA, "language_events", lambda rows, _: [it | fraction if it["style"] == "vqa" else it for it in rows]
    )
    ran = attempt(root, tmp_path / "c", "--max-side", "64")
    assert ran.status == 0 and "VQA coordinates" not in ran.out


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--qualty", "80"], "Did you mean --quality?"),
        (["--num_workrs=3"], "Did you mean --num_workers?"),
        (["--qual", "80"], "unknown option"),
        (["--dry_run=true"], "robobake check"),
        (["stray"], "unknown option stray"),
        (["--quality", "0"], "--quality is out of range"),
        (["--size", "9000x10"], "--size is out of range"),
        (["--size", "224"], "224x224"),
        (["--size", "8x8", "--max-side", "8"], "not both"),
        (["--seed", "-1"], "--seed is out of range"),
        (["--val", "1"], "--val is out of range"),
        (["--val", "0.5", "--episodes", "3"], "at least two"),
        (["--cameras", "frnt"], "Did you mean 'front'?"),
        (["--window", "action=3:3"], "1 to 4096 steps"),
        (["--window", "front=0:100"], "at most 64"),
        (["--window", "front=0:64", "--size", "8192x8192"], "limit of 512 MiB"),
        (["--episodes", "20"], "no episode 20"),
        (["--shards", "600"], "more than the 576 samples"),
        (["--recipe", "subtsak"], "Did you mean 'subtask'?"),
    ],
)
def test_a_wrong_option_is_an_error(options, hint, out):
    assert hint in refused(SOURCE, out, *options)


def test_the_card_keeps_names_as_text(tmp_path, copy, out):
    edit_info(root := copy("edge_cases"), robot_type="<img src=x>\n# [a](b)")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text('blend: {"a | <b>": {weight: 1, messages: [{role: user, content: Hi, stream: low_level}]}}')
    card = (build(root, out, "--recipe", recipe) / "README.md").read_text()
    assert r"&lt;img src=x&gt; # \[a\](b)" in card and r"| a \| &lt;b&gt; |" in card


@given(
    st.lists(
        st.tuples(st.from_regex(r"[a-z0-9_]{1,60}", fullmatch=True), st.binary(max_size=1100), st.binary(max_size=3)),
        min_size=1,
        max_size=5,
    )
)
def test_tar_entries_are_those_that_tarfile_writes(entries):
    with tarfile.open(fileobj=(wanted := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for key, *bodies in entries:
            for suffix, body in zip((".json", ".a.b.npy"), bodies):
                (info := tarfile.TarInfo(key + suffix)).size = len(body)
                archive.addfile(info, io.BytesIO(body))
        written = wanted.getvalue()
    bodies = [body for _, *own in entries for body in own]
    sizes = np.array([len(body) for body in bodies])
    keys = [key.encode() for key, *_ in entries]
    assert tar.members(keys, [b".json", b".a.b.npy"], tar.binaries(b"".join(bodies), sizes), sizes) == written


@settings(max_examples=15)
@given(st.lists(st.integers(1, 120_000), min_size=1, max_size=14))
def test_large_splits_are_shuffled_in_large_groups_onto_every_position(lengths):
    job = Job.create(open_source(SOURCE), load_recipe("subtask"))
    units = layout.lay_out(job, [StagedEpisode(number, "train", it, "", 0, 0) for number, it in enumerate(lengths)])
    places = np.concatenate([layout.positions(job, unit.group, it) for unit in units for it in unit.stretches])
    assert np.array_equal(np.sort(places), np.arange(sum(lengths)))
    assert min(unit.group.samples for unit in units) >= min(250_000, sum(lengths))
    split = units[0].group.split
    counts = np.bincount(split.parts_of(places) // split.parts_per_shard)
    assert len(counts) == split.shards and counts.max() - counts.min() <= 1
    assert split.shards % 8 == 0 or sum(lengths) < 64


def test_a_shard_larger_than_memory_allows_is_assembled_in_parts(copy, tmp_path):
    root = copy("declared_types")
    options = ("--no-images", "--window", "action=0:4096", "--window", "state=0:4096")
    one, many = build(root, tmp_path / "one", *options, "--shards", "1"), build(root, tmp_path / "many", *options)
    assert len(whole := shards(one)["train/shard-000000.tar"]) > 35_000_000
    assert whole[:-1024] == b"".join(data[:-1024] for data in shards(many).values())
