"""Fetching the next samples while the trainer takes these. Needs no torch."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future

from msgspec import Struct

from robobake.loaders.contents import DrawnDataset
from robobake.loaders.members import StoredSample
from robobake.loaders.order import Buffer
from robobake.loaders.reader import BuildReader
from robobake.storage import RequestThreads

# At least one buffer is fetched ahead, and more while there are fewer runs and bytes on their way than this.
_RUNS_AHEAD = 32
_BYTES_AHEAD = 16 << 20


class _Fetching(Struct, frozen=True):
    """A buffer whose runs are on their way."""

    buffer: Buffer
    fetches: list[Future[list[StoredSample]]]
    size: int  # in bytes, roughly

    def result(self) -> tuple[Buffer, list[StoredSample]]:
        """Wait for them all."""
        return self.buffer, [sample for fetch in self.fetches for sample in fetch.result()]


def read_ahead(
    reader: BuildReader, datasets: Sequence[DrawnDataset], buffers: Iterable[Buffer]
) -> Generator[tuple[Buffer, list[StoredSample]], None, None]:
    """Each buffer with the samples of its runs, taken together. An error comes when its buffer's turn does."""
    threads = RequestThreads(_RUNS_AHEAD)
    waiting: deque[_Fetching] = deque()
    try:
        for buffer in buffers:
            fetches = []
            size = 0
            for run in buffer.runs:
                shard = datasets[run.stream].shard(run.shard)
                fetches.append(threads.submit(reader.samples, shard, run.first, run.stop))
                size += shard.size * len(run.numbers) // shard.samples
            waiting.append(_Fetching(buffer, fetches, size))
            while _is_enough_ahead(waiting):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        # No thread may outlive the loop, since the next may fork.
        threads.shutdown(cancel_futures=True)


def _is_enough_ahead(waiting: Iterable[_Fetching]) -> bool:
    _, *later = waiting
    runs = sum(len(fetching.fetches) for fetching in later)
    return runs >= _RUNS_AHEAD or sum(fetching.size for fetching in later) >= _BYTES_AHEAD
