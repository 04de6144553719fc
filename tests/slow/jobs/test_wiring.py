"""Work that belongs to no job, in the local pool and in Beam's own workers."""

import os

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from robobake.jobs.runners.runner import Runner
from robobake.transforms.wiring import Call


def square_and_process(number):
    return number * number, os.getpid()


@pytest.mark.parametrize("uses_pool", [True, False])
def test_a_call_runs_in_the_pool_if_there_is_one(uses_pool):
    here = os.getpid()

    @beam.ptransform_fn
    def squares(pipeline, pool):
        results = pipeline | beam.Create([1, 2, 3]) | beam.ParDo(Call(square_and_process, pool if uses_pool else None))
        found = results | beam.MapTuple(lambda square, process: (square, process != here))
        assert_that(found, equal_to([(1, uses_pool), (4, uses_pool), (9, uses_pool)]))

    Runner(local_workers=1).run_transform([], squares)
