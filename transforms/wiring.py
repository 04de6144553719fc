"""The Beam pieces that `pipeline` is made of.

One pipeline runs any number of jobs, one for each dataset. So every element is a pair: its job's number, and a value.
"""

from collections import UserList
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.shared import Shared

from robobake.transforms.installation import check_installation, installed_versions
from robobake.transforms.job import Job
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.steps import Step, Workers, run_task

COUNTERS = "robobake"  # the namespace of every counter

T = TypeVar("T")
PCollection = Any


class Nearby(Generic[T]):
    """Hands an object to a step without putting it into the job's graph.

    A step in this process gets the object itself. One elsewhere calls `otherwise`, once for its process.
    """

    def __init__(self, value: T, otherwise: Callable[[], T] | None = None) -> None:
        self._shared = Shared()
        self._otherwise = otherwise
        self._shared.acquire(lambda: value)

    def get(self) -> T:
        """The object, or its twin."""
        value: T = self._shared.acquire(self._otherwise)
        return value


class NearbyJobs(Sequence[Job]):
    """Jobs for steps that run in this process. In the graph, every step would have a compressed copy of them all."""

    def __init__(self, jobs: UserList[Job]) -> None:
        self._jobs = Nearby(jobs)

    def __len__(self) -> int:
        return len(self._jobs.get())

    def __getitem__(self, number: Any) -> Any:
        return self._jobs.get()[number]


class _Tasks(beam.DoFn):  # type: ignore[misc]
    """Takes each element for one task. `workers` take the place of Beam's."""

    def __init__(self, workers: Workers | None) -> None:
        self._workers = Nearby(workers) if workers else None
        self._launchers_versions = None if workers else installed_versions()

    def start_bundle(self) -> None:
        """Tasks that are handed to `workers` are waited for at the bundle's end, so that they all run at once."""
        self._started: list[Callable[[], Iterable[Any]]] = []
        if self._launchers_versions:
            check_installation(self._launchers_versions)

    def process(self, element: Any) -> Any:
        """Run one task, or start it."""
        if self._workers:
            self._started.append(self._start(element, self._workers.get()))
        else:
            yield from self._run(element)

    def finish_bundle(self) -> Any:
        """Each result is let go of as soon as it is passed on."""
        self._started.reverse()
        while self._started:
            wait = self._started.pop()
            yield from map(GlobalWindows.windowed_value, wait())

    def _run(self, element: Any) -> Iterable[Any]:
        """The task's outputs."""
        raise NotImplementedError

    def _start(self, element: Any, workers: Workers) -> Callable[[], Iterable[Any]]:
        """A function that waits for them."""
        raise NotImplementedError


class Call(_Tasks):
    """Yields `function(element)`, for work that belongs to no job.

    `workers` get the function through `pickle`, so it is a module's own, or a `partial` of one.
    """

    def __init__(self, function: Callable[[Any], Any], workers: Workers | None = None) -> None:
        super().__init__(workers)
        self._function = function

    def _run(self, element: Any) -> Iterable[Any]:
        return [self._function(element)]

    def _start(self, element: Any, workers: Workers) -> Callable[[], Iterable[Any]]:
        wait = workers.call(self._function, element)
        return lambda: [wait()]


class Work(_Tasks):
    """Runs a job's step on each value, and yields what `unpack` makes of its result."""

    def __init__(
        self,
        step: Step[Any, Any],
        jobs: Sequence[Job],
        workers: Workers | None = None,
        unpack: Callable[[Any], Iterable[Any]] = lambda result: [result],
        when_late: object = None,
    ) -> None:
        super().__init__(workers)
        self._step = step
        self._jobs = jobs
        self._unpack = unpack
        self._when_late = when_late  # stands for the result of a task that had nothing left to do

    def setup(self) -> None:
        """The step's open files last as long as it does."""
        self._open_files = OpenFiles()

    def teardown(self) -> None:
        """Close the step's files."""
        self._open_files.close()

    def _run(self, element: Any) -> Iterable[Any]:
        number, task = element
        return self._outputs(number, run_task(self._step, self._jobs[number], task, self._open_files))

    def _start(self, element: Any, workers: Workers) -> Callable[[], Iterable[Any]]:
        number, task = element
        wait = workers.submit(self._step, self._jobs[number], task)
        return lambda: self._outputs(number, wait())

    def _outputs(self, number: int, result: Any) -> Iterator[tuple[int, Any]]:
        result = self._when_late if result is None else result
        if result is not None:
            yield from ((number, value) for value in self._unpack(result))


class Each(beam.PTransform):  # type: ignore[misc]
    """Yields all that `function(job's number, value)` does, under the same job."""

    def __init__(self, function: Callable[[int, Any], Iterable[Any]]) -> None:
        super().__init__()
        self._function = function

    def expand(self, elements: PCollection) -> PCollection:
        """A `FlatMap`."""
        function = self._function
        return elements | beam.FlatMap(lambda element: ((element[0], value) for value in function(*element)))


class Gather(beam.PTransform):  # type: ignore[misc]
    """Yields all of a job's values as one list."""

    def expand(self, elements: PCollection) -> PCollection:
        """A `GroupByKey`."""
        return elements | beam.GroupByKey() | beam.Map(lambda group: (group[0], list(group[1])))


class Group(beam.PTransform):  # type: ignore[misc]
    """Takes values that are `(key, item)`, and yields all that `function(job's number, key, items)` does."""

    def __init__(self, function: Callable[[int, Any, Iterable[Any]], Iterable[Any]]) -> None:
        super().__init__()
        self._function = function

    def expand(self, elements: PCollection) -> PCollection:
        """A `GroupByKey`, which is also what shares work out among a cluster's workers."""
        function = self._function

        def by_job_and_key(element: Any) -> Any:
            number, (key, item) = element
            return (number, key), item

        def reduce(group: Any) -> Any:
            (number, key), items = group
            return ((number, value) for value in function(number, key, items))

        return elements | beam.Map(by_job_and_key) | beam.GroupByKey() | beam.FlatMap(reduce)


class Spread(Group):
    """Takes values that are `(key, task)`, shares them out among a cluster's workers, and yields the tasks."""

    def __init__(self) -> None:
        super().__init__(lambda number, key, tasks: tasks)


def count(counters: Mapping[str, int]) -> None:
    """Add to the job's counters."""
    for name, value in counters.items():
        Metrics.counter(COUNTERS, name).inc(value)
