"""Writing the parts one after the other on this machine's workers.

Beam's local runner finishes each stage before it begins the next, and keeps all that passes between them in memory.
It would stage the whole build before writing a shard. These are the same steps, a part at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from robobake.transforms.job import Job
from robobake.transforms.shards.assembly import assemble_shard
from robobake.transforms.shards.columns import stage_columns
from robobake.transforms.shards.encoding import Encoded, encode_task
from robobake.transforms.shards.finishing import finish_part
from robobake.transforms.shards.gathering import gather_pictures
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.segments import ShardSegment
from robobake.transforms.shards.work import tasks_of_part
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.steps import Workers, run_task


def write_parts_in_turn(parts: Sequence[tuple[Job, PartLayout]], workers: Workers) -> Counter[str]:
    """Returns the counters. The next round's encoding is queued behind this one's shards, so that no core waits."""
    counters: Counter[str] = Counter()
    rounds = ([_Encoding(job, part, workers) for job, part in together] for together in _rounds(parts))
    current = next(rounds, [])
    while current:
        assembling = [
            workers.submit(assemble_shard, encoding.job, segments)
            for encoding in current
            for segments in encoding.wait(counters)
        ]
        following = next(rounds, [])
        for wait in assembling:
            receipt = wait()
            counters.update(receipt.counters if receipt else {})
        for encoding in current if following else ():  # publishing finishes the last ones, on all the workers
            run_task(finish_part, encoding.job, encoding.part, OpenFiles())
        current = following
    return counters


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


class _Encoding:
    """One part's tasks, once they have been handed out."""

    def __init__(self, job: Job, part: PartLayout, workers: Workers) -> None:
        self.job = job
        self.part = part
        self._workers = workers
        self._columns = workers.submit(stage_columns, job, part)
        tasks = run_task(tasks_of_part, job, part, OpenFiles()) or []
        self._tasks: list[Callable[[], Encoded | None]] = [workers.submit(encode_task, job, task) for task in tasks]

    def wait(self, counters: Counter[str]) -> list[list[ShardSegment]]:
        """The segments of each shard."""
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
