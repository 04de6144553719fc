"""Dealing whole samples out by weight."""

from fractions import Fraction
from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from robobake.loaders.shares import apportion, halvings, portion

WEIGHTS = st.lists(st.one_of(st.integers(1, 9), st.integers(1, 2**62)), min_size=1, max_size=60)


@given(WEIGHTS, st.one_of(st.integers(0, 500), st.integers(0, 10**15)))
def test_each_draw_goes_to_one_weight_and_all_stay_near_their_shares(weights, draws):
    counts = apportion(draws, weights)
    for count, weight in zip(counts, weights, strict=True):
        assert abs(count - Fraction(draws * weight, sum(weights))) < 2
    gains = [after - before for before, after in zip(counts, apportion(draws + 1, weights))]
    assert sorted(gains) == [0] * (len(weights) - 1) + [1]


@given(WEIGHTS, st.integers(0, 1000))
def test_whole_rounds_are_exact(weights, rounds):
    assert apportion(rounds * sum(weights), weights) == [rounds * weight for weight in weights]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=9), st.integers(0, 99), st.integers(1, 50))
def test_portions_make_up_each_piece_and_each_stretch(lengths, start, piece_length):
    edges = list(accumulate(lengths, initial=start))
    pieces = [range(*ends) for ends in pairwise([*range(start, edges[-1], piece_length), edges[-1]])]
    portions = [[portion(piece, halvings(edges, number)) for piece in pieces] for number in range(len(lengths))]
    assert [sum(map(len, of_stretch)) for of_stretch in portions] == lengths
    for piece, of_piece in zip(pieces, zip(*portions)):
        assert [number for taken in of_piece for number in taken] == list(piece)
