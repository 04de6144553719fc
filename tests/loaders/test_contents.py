"""Which datasets a loader draws, and how often."""

import numpy as np
import pytest

from robobake.loaders.contents import contents_of
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Shard, parse_manifest
from robobake.schemas.mixture import MixedDataset, MixtureManifest
from tests.support import FORMATS


def mixed(name, share, **samples):
    splits = {split: [Shard(f"{split}/0.tar", count, count, "")] for split, count in samples.items()}
    facts = {"embodiment": name, "fingerprint": name, "fps": 30, "widths": {}, "missing_cameras": [], "stats": {}}
    return MixedDataset(name=name, share=share, splits=splits, **facts)


MIXTURE = MixtureManifest(
    fingerprint="",
    main_split="train",
    datasets=[mixed("arm", 0.75, train=10, val=1), mixed("hand", 0.25, train=90), mixed("held", 0, val=3)],
    features={},
    members=(),
    embodiment_stats={},
    stats={},
    notes=[],
)


@pytest.mark.parametrize(
    ("split", "weights", "shares", "samples"),
    [
        ("train", None, {"arm/": 0.75, "hand/": 0.25}, 100),
        ("train", {"hand": np.float32(4), "arm": 1}, {"arm/": 0.2, "hand/": 0.8}, 100),
        ("train", {"arm": 1e308, "hand": 1e308}, {"arm/": 0.5, "hand/": 0.5}, 100),
        ("train", {"arm": 2}, {"arm/": 1}, 100),
        ("train", {"arm": 0, "hand": 1e-30, "held": 0}, {"hand/": 1}, 100),
        ("val", None, {"arm/": 0.25, "held/": 0.75}, 4),
    ],
)
def test_the_shares(split, weights, shares, samples):
    contents = contents_of(MIXTURE, split, weights)
    total = sum(dataset.stream.weight for dataset in contents.datasets)
    assert {dataset.folder: dataset.stream.weight / total for dataset in contents.datasets} == pytest.approx(shares)
    assert contents.samples == samples


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({"hands": 1}, "unknown dataset 'hands'. Did you mean 'hand'"),
        ({"held": 1}, "'held' has no samples in 'train'"),
        ({}, "no dataset would be drawn"),
        ({"arm": 0}, "no dataset would be drawn"),
        ([1, 2], "a number for each name"),
        *(({"arm": bad}, "'arm' has .* finite number") for bad in (-1, float("nan"), float("inf"), "3", None, True)),
    ],
)
def test_bad_weights_are_refused(weights, words):
    with pytest.raises(RobobakeError, match=words):
        contents_of(MIXTURE, "train", weights)


def test_weights_are_refused_where_they_would_be_ignored():
    with pytest.raises(RobobakeError, match="'val' is read once"):
        contents_of(MIXTURE, "val", {"arm": 1})
    build = parse_manifest((FORMATS / "1/manifest.json").read_bytes(), "")
    with pytest.raises(RobobakeError, match="a single build"):
        contents_of(build, "train", {"arm": 1})
