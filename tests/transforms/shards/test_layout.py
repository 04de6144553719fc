"""Which shard holds each sample, and in what order."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.recipes import load_recipe
from robobake.transforms.job import Job
from robobake.transforms.render.episode import StagedEpisode
from robobake.transforms.shards import layout
from robobake.transforms.source import open_source
from tests.support import DATASETS, read_shard

NAME = "annotated_video"


def order(out):
    """The frame indices in each shard, as they are stored."""
    paths = sorted(out.glob("train/*.tar"))
    return [[sample["json"]["index"] for sample in read_shard(path)] for path in paths]


def test_every_frame_is_there_once_and_every_shard_mixes_the_dataset(clean):
    shards = order(clean(NAME, "--no-images", "--shards", "7"))
    assert sorted(itertools.chain(*shards)) == list(range(576))
    sizes = [len(indices) for indices in shards]
    assert len(sizes) == 7
    assert max(sizes) - min(sizes) == 1
    for indices in shards:
        from_each_quarter, _ = np.histogram(indices, 4, (0, 576))
        assert from_each_quarter.min() > 8
        correlation = np.corrcoef(indices, range(len(indices)))[0, 1]
        assert abs(correlation) < 0.35


def test_the_seed_and_no_shuffle_decide_the_order(clean):
    default = order(clean(NAME, "--no-images"))
    reseeded = order(clean(NAME, "--no-images", "--seed", "1"))
    unshuffled = order(clean(NAME, "--no-images", "--no-shuffle"))
    assert reseeded != default
    assert list(itertools.chain(*unshuffled)) == list(range(576))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 120_000), min_size=1, max_size=14))
def test_large_splits_are_shuffled_in_large_groups_onto_every_position(lengths):
    job = Job.create(open_source(DATASETS / NAME), load_recipe("subtask"))
    episodes = [StagedEpisode(number, "train", length, "", 0, 0) for number, length in enumerate(lengths)]
    total = sum(lengths)
    units = layout.lay_out(job, episodes)

    positions = np.concatenate(
        [layout.positions(job, unit.group, stretch) for unit in units for stretch in unit.stretches]
    )
    assert np.array_equal(np.sort(positions), np.arange(total))
    assert min(unit.group.samples for unit in units) >= min(250_000, total)

    split = units[0].group.split
    shard_sizes = np.bincount(split.parts_of(positions) // split.parts_per_shard)
    assert len(shard_sizes) == split.shards
    assert shard_sizes.max() - shard_sizes.min() <= 1
    assert split.shards % 8 == 0 or total < 64
