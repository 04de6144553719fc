"""Which shard holds each sample, and in what order."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.recipes import load_recipe
from robobake.schemas.part import Contents
from robobake.schemas.settings import Settings
from robobake.transforms.job import Job
from robobake.transforms.output.sizes import SampleSize
from robobake.transforms.render.episode import EpisodeSummary, StagedRange
from robobake.transforms.shards.dealing import deal_afresh
from robobake.transforms.shards.planning import lay_out
from robobake.transforms.shards.work import PartWork, cut_into_tasks
from robobake.transforms.source import open_source
from tests.support import DATASETS, read_shard

NAME = "annotated_video"


def order(out):
    """The frame indices in each shard, as they are stored."""
    paths = sorted(out.glob("train/*.tar"))
    return [[sample["json"]["index"] for sample in read_shard(path)] for path in paths]


def summaries(lengths):
    nowhere = StagedRange("", 0, 0)
    return [
        EpisodeSummary(number, "train", length, length, 1024 * length, Contents(0, 0, 0), staged=nowhere)
        for number, length in enumerate(lengths)
    ]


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
def test_large_splits_are_shuffled_in_large_parts_onto_every_position(lengths):
    job = Job.create(open_source(DATASETS / NAME), load_recipe("subtask"))
    episodes = summaries(lengths)
    total = sum(lengths)
    parts = deal_afresh(episodes, job.settings, job.sample_size)

    assert sorted(episode.index for part in parts for episode in part.episodes) == list(range(len(lengths)))
    assert min(part.samples for part in parts) >= min(250_000, total)
    assert len(parts) == 1 or total >= 500_000
    numbers = [number for part in parts for number in part.shards]
    assert numbers == list(range(len(numbers)))
    assert len(numbers) % 8 == 0 or total < 64
    for part in parts:
        layout = lay_out(job, part)
        tasks = cut_into_tasks(job, PartWork(layout, part.episodes))
        positions = np.concatenate([task.wanted(piece)[1] for task in tasks for piece in task.slices])
        assert np.array_equal(np.sort(positions), np.arange(part.samples))
        shard_sizes = np.bincount(layout.shards_of(positions))
        assert len(shard_sizes) == len(part.shards)
        assert shard_sizes.max() - shard_sizes.min() <= 1


@given(st.lists(st.integers(0, 300), min_size=1, max_size=40).filter(any), st.integers(1, 400), st.data())
def test_the_number_of_shards_that_is_asked_for_is_shared_out_among_the_parts(lengths, part_samples, data):
    shards = data.draw(st.integers(1, sum(lengths)))
    parts = deal_afresh(summaries(lengths), Settings(shards=shards, part_samples=part_samples), SampleSize(0, 0))
    assert [number for part in parts for number in part.shards] == list(range(shards))
    assert all(1 <= len(part.shards) <= part.samples for part in parts)
