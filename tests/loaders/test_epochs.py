"""Workers agree on the epoch, in whatever order they start."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from robobake.loaders.epochs import COUNTER_ROWS, EpochCounter


def counter():
    return EpochCounter(np.zeros((COUNTER_ROWS, 4), np.int64))


def begin(epochs, worker, crew, is_first_loop=True):
    epoch = epochs.upcoming(worker, crew)
    epochs.begin(worker, crew, epoch, is_first_loop)
    return epoch


@given(st.data())
def test_crews_of_any_size_count_on_even_if_they_share_a_seed_or_are_persistent(data):
    epochs = counter()
    passed = 0
    for _ in range(4):
        workers = data.draw(st.integers(1, 4))
        loops = data.draw(st.integers(1, 3))
        crew = 10 * data.draw(st.integers(1, 2)) + workers
        begun = [0] * workers
        for worker in data.draw(st.permutations(list(range(workers)) * loops)):
            assert begin(epochs, worker, crew, is_first_loop=not begun[worker]) == passed + begun[worker]
            begun[worker] += 1
        passed += loops


def test_a_worker_that_was_ended_before_it_began_is_not_left_behind():
    for order in ([0, 1], [1, 0]):
        epochs = counter()
        begin(epochs, 0, crew=1)
        assert [begin(epochs, worker, crew=2) for worker in order] == [1, 1]
