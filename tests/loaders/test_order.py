"""The order in which ranks and workers read a build or a mixture."""

import tracemalloc
from collections import Counter
from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.loaders.order import Order, Stream, find_lane, lane_sizes
from robobake.schemas.manifest import Shard

STREAMS = st.lists(st.tuples(st.lists(st.integers(5, 150), min_size=1, max_size=3), st.integers(1, 20)), min_size=1)
SEEDS = st.sampled_from([None, 0, 5])


def stream(shard_samples, weight, sample_bytes=1000):
    return Stream([Shard("", samples, samples * sample_bytes, "") for samples in shard_samples], weight)


def mixture(streams, ranks=1, seed=0):
    samples = sum(entry.samples for entry in streams)
    return Order(streams, samples - samples % ranks, seed)


def read(order, epoch, lane, skip=0):
    """Each sample as its stream, its shard and its number there."""
    taken = []
    for buffer in order.buffers(epoch, lane, skip):
        held = [(run.stream, run.shard, number) for run in buffer.runs for number in range(run.first, run.stop)]
        taken += [held[number] for number in buffer.order]
    return taken


def read_lanes(order, epoch, ranks=1, workers=1, batch_size=8):
    """By rank, then by worker."""
    sizes = lane_sizes(order.epoch_draws // ranks, workers, batch_size)
    lanes_by_rank = []
    for rank in range(ranks):
        lanes_by_rank.append([read(order, epoch, find_lane(rank, ranks, sizes, lane)) for lane in range(workers)])
    return lanes_by_rank


def in_time(lanes_by_rank):
    lanes = [lane for lanes in lanes_by_rank for lane in lanes]
    return [sample for step in zip_longest(*lanes) for sample in step if sample]


def test_a_single_build_keeps_the_order_that_saved_states_rely_on():
    order = mixture([stream([700, 650, 90], 1440)], seed=7)
    taken = read(order, 2, find_lane(1, 3, [240, 240], 1), skip=100)
    assert [sample[1:] for sample in taken[:6]] == [(2, 24), (1, 9), (0, 96), (1, 438), (1, 56), (0, 95)]
    assert [sample[1:] for sample in taken[20:26]] == [(1, 299), (1, 107), (1, 357), (1, 106), (0, 333), (0, 643)]


def test_without_a_seed_a_single_build_comes_as_it_is_stored():
    stored = [(0, shard, number) for shard, samples in enumerate([700, 90]) for number in range(samples)]
    assert read_lanes(mixture([stream([700, 90], 790)], seed=None), epoch=3) == [[stored]]


@settings(max_examples=25)
@given(STREAMS, st.integers(1, 4), st.integers(1, 3), SEEDS)
def test_ranks_are_equal_and_keep_to_the_shares_and_every_dataset_goes_on(described, ranks, workers, seed):
    order = mixture([stream(*entry) for entry in described[:6]], ranks, seed)
    total_weight = sum(entry.weight for entry in order.streams)
    times_read = Counter()
    for epoch in range(3):
        for lanes in read_lanes(order, epoch, ranks, workers):
            taken = in_time([lanes])
            assert len(taken) == order.epoch_draws // ranks
            drawn = Counter(sample[0] for sample in taken)
            for number, entry in enumerate(order.streams):
                assert abs(drawn[number] - len(taken) * entry.weight / total_weight) < 3
            times_read.update(taken)
        for number, entry in enumerate(order.streams):
            places = [(shard, index) for shard, held in enumerate(entry.shards) for index in range(held.samples)]
            times = [times_read[number, *place] for place in places]
            assert max(times) - min(times) <= 1


@settings(max_examples=25)
@given(STREAMS, st.integers(0, 400), SEEDS)
def test_skipping_gives_the_rest_of_the_lane(described, skip, seed):
    order = mixture([stream(*entry) for entry in described[:6]], ranks=2, seed=seed)
    lane = find_lane(1, 2, lane_sizes(order.epoch_draws // 2, 2, 4), 0)
    assert read(order, 4, lane, skip) == read(order, 4, lane)[skip:]


def test_weights_that_are_the_sizes_read_everything_once_in_a_new_order():
    order = mixture([stream([size], size) for size in (300, 41, 7, 300)])
    epochs = [in_time(read_lanes(order, epoch, workers=2)) for epoch in (0, 1, 10**9)]
    assert [len(set(taken)) for taken in epochs] == [648] * 3
    assert len(set(map(tuple, epochs))) == 3


def test_lanes_finish_a_pass_together_so_that_nothing_repeats_early():
    # The small dataset is read five times in the epoch. A buffer holds 32 samples of 8 MB.
    order = mixture([stream([2000], 1, 8 << 20), stream([18000], 1, 8 << 20)], ranks=3)
    small = [sample for sample in in_time(read_lanes(order, 0, ranks=3, workers=2)) if sample[0] == 0]
    slack = 6 * 32
    for passes in range(1, 5):
        assert max(Counter(small[: passes * 2000 - slack]).values()) == passes
        times = Counter(small[: passes * 2000 + slack])
        assert len(times) == 2000
        assert min(times.values()) == passes


@pytest.mark.parametrize("seed", [0, None])
def test_batches_hold_the_datasets_in_their_shares(seed):
    order = mixture([stream([20000], 3), stream([3000], 2), stream([9000], 3)], seed=seed)
    taken = [sample[0] for sample in in_time(read_lanes(order, 0))]
    batches = [Counter(taken[first : first + 64]) for first in range(0, len(taken), 64)]
    assert sum(len(batch) == 3 for batch in batches) > 0.97 * len(batches)
    # Independent draws would miss a share of 3/8 by 3.1 samples on average.
    assert sum(abs(batch[0] - 24) for batch in batches) / len(batches) < 4


def test_a_buffer_is_bounded_and_varied_however_many_datasets_there_are():
    order = mixture([stream([2000], 1, 100_000) for _ in range(300)])
    buffers = list(order.buffers(0, find_lane(0, 8, [order.epoch_draws // 8], 0)))
    assert max(len(buffer.order) for buffer in buffers) * 100_000 <= 128 << 20
    companions = [{run.stream for run in buffer.runs} for buffer in buffers[:-1]]
    assert min(map(len, companions)) > 24
    assert len(set().union(*(held for held in companions if 0 in held))) > 100


def test_a_hundred_million_samples_take_little_memory():
    order = mixture([stream([2500] * 40_000, 1, 100_000)])
    tracemalloc.start()
    first = next(order.buffers(0, find_lane(3, 8, [order.epoch_draws // 8], 0)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(first.runs) == 8
    assert peak < 16e6
