"""Dealing whole samples out by weight. Each answer is worked out directly, and never by counting from the start."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise


def apportion(draws: int, weights: Sequence[int]) -> list[int]:
    """How many of the first `draws` go to each of the positive weights. Each is within two of its exact share.

    No count falls as `draws` rises, so the difference of two answers is the count for the draws between them.
    """
    sums = list(accumulate(weights, initial=0))

    def among(first: int, stop: int, count: int) -> list[int]:
        if stop - first == 1:
            return [count]
        # Halving by weight leaves a heavy one few roundings, and a light one only a small part of each.
        middle = bisect_left(sums, (sums[first] + sums[stop]) // 2, first + 1, stop - 1)
        in_front = _rounded_share(count, sums[middle] - sums[first], sums[stop] - sums[first])
        return among(first, middle, in_front) + among(middle, stop, count - in_front)

    return among(0, len(weights), draws)


def halvings(edges: Sequence[int], number: int) -> list[range]:
    """Ranges that narrow from all that `edges` span to the stretch that begins at `edges[number]`.

    Each is the front or the back of the one before it.
    """
    first = 0
    stop = len(edges) - 1
    ranges = [range(edges[first], edges[stop])]
    while stop - first > 1:
        middle = (first + stop) // 2
        if number < middle:
            stop = middle
        else:
            first = middle
        ranges.append(range(edges[first], edges[stop]))
    return ranges


def portion(piece: range, narrowing: Sequence[range]) -> range:
    """What falls to the last of some `halvings`, when every stretch has its share of each piece of the first.

    The stretches' portions of a piece make it up exactly, and a stretch's portions of all pieces have its length.
    """
    start = piece.start
    # How many a range has had of the earlier pieces, and how many once it has had this one.
    before = piece.start - narrowing[0].start
    after = piece.stop - narrowing[0].start
    for outer, inner in pairwise(narrowing):
        is_front = inner.start == outer.start
        front = len(inner) if is_front else len(outer) - len(inner)
        front_before = _rounded_share(before, front, len(outer))
        front_after = _rounded_share(after, front, len(outer))
        if is_front:
            before = front_before
            after = front_after
        else:
            start += front_after - front_before
            before -= front_before
            after -= front_after
    return range(start, start + after - before)


def _rounded_share(count: int, weight: int, total_weight: int) -> int:
    return (2 * count * weight + total_weight) // (2 * total_weight)
