"""Writing the parts one after the other on this machine's workers.

Beam's local runner finishes each stage before it begins the next, and keeps all that passes between them in memory.
It would stage the whole build before writing a shard. These are the same steps, a part at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

from robobake.transforms.job import Job
from robobake.transforms.shards.assembly import Receipt, assemble_shard
from robobake.transforms.shards.columns import stage_columns
from robobake.transforms.shards.encoding import Encoded, encode_task
from robobake.transforms.shards.finishing import finish_part
from robobake.transforms.shards.gathering import gather_pictures
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.segments import ShardSegment
from robobake.transforms.shards.work import EncodeTask, tasks_of_part
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.steps import Workers, run_task

_Start = Callable[[], None]  # hands one task to the workers


def write_parts_in_turn(parts: Sequence[tuple[Job, PartLayout]], workers: Workers) -> Counter[str]:
    """Returns the counters. A round's shards are written amid the next one's encoding, so disk and cores overlap."""
    counters: Counter[str] = Counter()
    current: list[_PartInHand] = []
    for together in [*_rounds(parts), []]:
        following = [_PartInHand(job, part, workers) for job, part in together]
        writing = [start for part in current for start in part.shards_to_start(counters)]
        encoding = [start for part in following for start in part.tasks_to_start()]
        for start in _interleaved(writing, encoding):
            start()
        for part in current:
            part.wait_for_shards(counters)
            if following:  # publishing finishes the last ones, on all the workers
                run_task(finish_part, part.job, part.layout, OpenFiles())
        current = following
    return counters


def _interleaved(*queues: Sequence[_Start]) -> list[_Start]:
    """Each queue spread evenly over the whole."""
    placed = [(position / len(queue), start) for queue in queues for position, start in enumerate(queue)]
    return [start for _, start in sorted(placed, key=itemgetter(0))]


def _rounds(parts: Sequence[tuple[Job, PartLayout]]) -> list[list[tuple[Job, PartLayout]]]:
    """Small parts go together, up to the size of one usual part."""
    rounds: list[list[tuple[Job, PartLayout]]] = []
    samples = 0
    for job, part in parts:
        if not rounds or samples + part.samples > job.settings.part_samples:
            rounds.append([])
            samples = 0
        rounds[-1].append((job, part))
        samples += part.samples
    return rounds


class _PartInHand:
    """One part, from its first task to its last shard."""

    def __init__(self, job: Job, layout: PartLayout, workers: Workers) -> None:
        self.job = job
        self.layout = layout
        self._workers = workers
        self._columns = workers.submit(stage_columns, job, layout)
        self._tasks: list[Callable[[], Encoded | None]] = []
        self._shards: list[Callable[[], Receipt | None]] = []

    def tasks_to_start(self) -> list[_Start]:
        """One for each `EncodeTask`."""
        tasks = run_task(tasks_of_part, self.job, self.layout, OpenFiles()) or []
        return [partial(self._start_task, task) for task in tasks]

    def shards_to_start(self, counters: Counter[str]) -> list[_Start]:
        """One for each shard. It waits for the tasks."""
        return [partial(self._start_shard, segments) for segments in self._wait_for_segments(counters)]

    def wait_for_shards(self, counters: Counter[str]) -> None:
        """Until all that were started are written."""
        for wait in self._shards:
            receipt = wait()
            counters.update(receipt.counters if receipt else {})

    def _start_task(self, task: EncodeTask) -> None:
        self._tasks.append(self._workers.submit(encode_task, self.job, task))

    def _start_shard(self, segments: list[ShardSegment]) -> None:
        self._shards.append(self._workers.submit(assemble_shard, self.job, segments))

    def _wait_for_segments(self, counters: Counter[str]) -> list[list[ShardSegment]]:
        segments = []
        loans = defaultdict(list)
        for wait in self._tasks:
            encoded = wait() or Encoded()
            counters.update(encoded.counters)
            segments += encoded.segments
            for loan in encoded.loans:
                loans[loan.key].append(loan)
        gathering = [self._workers.submit(gather_pictures, self.job, alike) for alike in loans.values()]
        for wait_for_gathered in gathering:
            segments += wait_for_gathered() or []
        self._columns()

        by_shard = defaultdict(list)
        for segment in segments:
            by_shard[segment.shard].append(segment)
        return [by_shard[shard] for shard in sorted(by_shard)]
