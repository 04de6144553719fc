"""A split's samples by index."""

import pickle
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.loaders.contents import Contents, DrawnDataset
from robobake.loaders.numbering import Numbering
from robobake.loaders.order import Stream
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Shard

DATASETS = st.lists(
    st.tuples(st.lists(st.integers(1, 60), min_size=1, max_size=4), st.integers(1, 9)), min_size=1, max_size=4
)


def contents(described):
    """Each dataset is described by the sizes of its shards, and its weight."""
    datasets = []
    for name, (sizes, weight) in enumerate(described):
        shards = [Shard(f"train/{number}.tar", size, size, "") for number, size in enumerate(sizes)]
        datasets.append(DrawnDataset(f"d{name}/", "", Stream(shards, weight)))
    return Contents(datasets, sum(sum(sizes) for sizes, _ in described), is_weighted=True)


def listed(numbering):
    return [(place.dataset, place.shard.path, place.number) for place in numbering]


def all_of(dataset, sizes):
    return [
        (dataset, f"d{dataset}/train/{shard}.tar", number) for shard, size in enumerate(sizes) for number in range(size)
    ]


def test_one_build_is_numbered_as_it_is_stored():
    build = contents([([5, 1, 7], 13)])
    for numbering in (Numbering.of_epoch(build), Numbering.covering(build)):
        assert listed(numbering) == all_of(0, [5, 1, 7])
        assert numbering[-1] == numbering[12]


@settings(max_examples=25)
@given(DATASETS)
def test_an_epoch_keeps_to_the_weights_and_repeats_nothing_before_its_dataset_is_through(described):
    mixture = contents(described)
    total_weight = sum(weight for _, weight in described)
    places = listed(Numbering.of_epoch(mixture))
    assert len(places) == mixture.samples
    times_read = Counter(places)
    drawn = Counter(place[0] for place in places)
    for dataset, (sizes, weight) in enumerate(described):
        assert abs(drawn[dataset] - mixture.samples * weight / total_weight) < 3
        times = [times_read[place] for place in all_of(dataset, sizes)]
        assert max(times) - min(times) <= 1


@settings(max_examples=25)
@given(DATASETS)
def test_a_covering_has_every_sample_keeps_to_the_weights_and_is_no_longer_than_it_must_be(described):
    places = listed(Numbering.covering(contents(described)))
    assert set(places) == {place for dataset, (sizes, _) in enumerate(described) for place in all_of(dataset, sizes)}
    drawn = Counter(place[0] for place in places)
    total_weight = sum(weight for _, weight in described)
    for dataset, (_, weight) in enumerate(described):
        assert abs(drawn[dataset] - len(places) * weight / total_weight) < 2
    assert any(drawn[dataset] == sum(sizes) for dataset, (sizes, _) in enumerate(described))


@settings(max_examples=25)
@given(DATASETS)
def test_the_runs_are_the_same_samples(described):
    numbering = Numbering.of_epoch(contents(described))
    from_runs = [
        (taken.dataset, taken.shard.path, number)
        for taken in numbering.shard_runs()
        for run in taken.runs
        for number in run
    ]
    assert from_runs == listed(numbering)


def test_thinning_takes_from_every_shard_alike():
    thinned = Numbering.of_epoch(contents([([100, 100, 200], 1), ([400], 7)]))
    assert [taken.runs for taken in thinned.shard_runs()][:3] == [[range(25)], [range(25)], [range(50)]]


def test_its_size_does_not_follow_the_number_of_samples():
    numbering = Numbering.covering(contents([([10**9] * 3, 1), ([10**8], 1)]))
    assert len(numbering) == 6 * 10**9
    assert numbering[3 * 10**9 + 10**8 + 5].number == 5
    assert len(pickle.dumps(numbering)) < 2000


def test_a_covering_of_absurd_length_is_refused():
    with pytest.raises(RobobakeError, match="'d1' has so small a weight"):
        Numbering.covering(contents([([10], 10**6), ([10], 1)]))
