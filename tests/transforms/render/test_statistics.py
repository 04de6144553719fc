"""The statistics that a manifest gives for normalising."""

import json

import numpy as np
import pytest

from tests.support import FRONT, build, manifest, samples

NAME = "declared_types"


def test_statistics_are_the_datasets_own_or_else_the_training_splits(copy, clean, out):
    root = copy(NAME)
    stored = manifest(clean(NAME))["stats"]
    assert stored == json.loads((root / "meta/stats.json").read_text())

    (root / "meta/stats.json").unlink()
    train = samples(build(root, out, "--val", "0.3"))
    computed = manifest(out)["stats"]
    actions = np.stack([sample["action.npy"] for sample in train]).astype(float)
    wanted = {
        "min": actions.min(0),
        "max": actions.max(0),
        "mean": actions.mean(0),
        "std": actions.std(0),
        "count": [len(train)],
    }
    for percent in (1, 10, 50, 90, 99):
        wanted[f"q{percent:02d}"] = np.percentile(actions, percent, axis=0)
    assert computed["action"].keys() == wanted.keys()
    for key, value in wanted.items():
        assert computed["action"][key] == pytest.approx(value)
    assert np.array(computed[FRONT]["mean"]) == pytest.approx(np.array(stored[FRONT]["mean"]), abs=0.03)
