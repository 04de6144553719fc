"""`--window` gives a sample the frames around its own."""

import numpy as np

from tests.support import FRONT, samples

NAME = "annotated_video"
WINDOWS = ("--window", "action=0:5", "--window", "state=-4:1:2", "--window", "front=-2:2")
OFFSETS = {"action": range(5), "observation.state": (-4, -2, 0), FRONT: range(-2, 2)}


def test_windows_repeat_the_episodes_ends_and_mark_them(clean):
    plain = samples(clean(NAME))
    episodes = {}
    for sample in plain:
        episodes.setdefault(sample["json"]["episode_index"], []).append(sample["json"]["index"])

    for sample in samples(clean(NAME, *WINDOWS, "--keep", "matched")):
        inside = episodes[sample["json"]["episode_index"]]
        for name, offsets in OFFSETS.items():
            wanted = [sample["json"]["index"] + offset for offset in offsets]
            assert sample[f"{name}_is_pad.npy"].tolist() == [index not in inside for index in wanted]
            frames = [plain[index] for index in np.clip(wanted, inside[0], inside[-1])]
            if name == FRONT:
                pictures = [sample[f"{name}_t{offset}.jpg"] for offset in offsets]
                assert pictures == [frame[f"{name}.jpg"] for frame in frames]
            else:
                assert np.array_equal(sample[f"{name}.npy"], [frame[f"{name}.npy"] for frame in frames])
