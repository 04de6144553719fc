"""Searching the dataset, and the build that pictures are reused from, for what they hold of each episode."""

from collections.abc import Iterator, Sequence

from robobake.transforms.job import Job
from robobake.transforms.output.catalogue import known_by_episode
from robobake.transforms.output.folder import read_manifest
from robobake.transforms.source import Source, locate


def searches(job: Job, source: Source) -> Iterator[locate.Search | str]:
    """Searches of the dataset, and then the path of each earlier shard."""
    yield from locate.searches(source)
    if job.old and job.dataset.cameras:
        earlier = read_manifest(job.old)
        if earlier.settings.cameras:
            yield from (shard.path for shard in earlier.shards)


def search(job: Job, where: locate.Search | str) -> Sequence[tuple[int, object]]:
    if isinstance(where, locate.Search):
        return locate.search(job.dataset, where)
    assert job.old is not None
    return known_by_episode(job.old, where)
