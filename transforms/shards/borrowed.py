"""Fetching the pictures that a shard's samples have borrowed. One that is damaged or gone is decoded after all."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from robobake.schemas.errors import EpisodeError
from robobake.schemas.hashing import hash63
from robobake.transforms.job import Job
from robobake.transforms.output.encoded import NOT_BORROWED, LoadedSamples, picture_columns
from robobake.transforms.output.held_pictures import ReusablePictures
from robobake.transforms.output.scattered import Lender, ScatteredRead
from robobake.transforms.render.episode import read_staged_episodes
from robobake.transforms.shards.cameras import CameraPictures, Picture
from robobake.transforms.shards.damage import note_damage
from robobake.transforms.shards.reuse import lenders_of
from robobake.transforms.shards.segments import ShardSegment
from robobake.transforms.shards.work import read_work
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.columns import Integers

_PictureName = tuple[int, str, int]  # its episode, camera and row


class BorrowedPictures:
    """Completes the samples of one shard."""

    def __init__(self, job: Job, segments: Sequence[ShardSegment], open_files: OpenFiles) -> None:
        self.counters: Counter[str] = Counter()  # corrections to those of the encoding step
        self._job = job
        self._segments = segments
        self._open_files = open_files
        self._columns = np.array(picture_columns(job.members), np.int64)

    def complete(self, loaded: LoadedSamples) -> LoadedSamples:
        """The same samples, with the bytes of all their pictures."""
        samples, pictures = np.nonzero(loaded.records["pictures"]["file"] != NOT_BORROWED)
        if not len(samples):
            return loaded
        wanted = loaded.records["pictures"][samples, pictures]
        sizes = loaded.records["sizes"][samples, self._columns[pictures]]
        read = self._plan_read(wanted["file"], wanted["offset"], sizes)
        loaded, room = _with_room(loaded, samples, self._columns[pictures], read.starts, sizes)
        read.fill(room)

        found = [hash63(room[start : start + size]) for start, size in zip(read.starts.tolist(), sizes.tolist())]
        is_damaged = wanted["checksum"] != found
        return self._decode(loaded, samples[is_damaged], pictures[is_damaged]) if is_damaged.any() else loaded

    def _plan_read(self, files: Integers, offsets: Integers, sizes: Integers) -> ScatteredRead:
        holders = self._segments[0].holders
        assert holders is not None
        by_number = lenders_of(self._job, holders, self._open_files)
        numbers, places = np.unique(files, return_inverse=True)
        lenders = [by_number[number] for number in numbers.tolist()]
        offsets_now = offsets.copy()
        for segment in self._segments:
            gathered = segment.gathered
            if gathered:
                is_gathered = (files == gathered.file) & np.isin(offsets, gathered.offsets)
                places[is_gathered] = len(lenders)
                lenders.append(Lender(self._job.folder.store, segment.path))
                among_gathered = np.searchsorted(gathered.offsets, offsets[is_gathered])
                offsets_now[is_gathered] = gathered.staged_offsets[among_gathered]
        return ScatteredRead(lenders, places, offsets_now, sizes)

    def _decode(self, loaded: LoadedSamples, samples: Integers, pictures: Integers) -> LoadedSamples:
        records = loaded.records
        columns = self._columns[pictures]
        cameras = [self._job.members[column].feature for column in columns]
        rows = records["pictures"]["row"][samples, pictures].tolist()
        wanted = list(zip(records["episode"][samples].tolist(), cameras, rows))
        decoded = self._decode_each(set(wanted))
        self.counters.update(pictures_encoded=len(decoded), pictures_reused=-len(decoded))

        made = [decoded[picture] for picture in wanted]
        sizes = np.array([picture.size for picture in made])
        records["sizes"][samples, columns] = sizes
        records["pictures"]["checksum"][samples, pictures] = [picture.checksum for picture in made]
        loaded, room = _with_room(loaded, samples, columns, np.cumsum(sizes) - sizes, sizes)
        room[:] = b"".join(picture.data for picture in made)
        return loaded

    def _decode_each(self, wanted: set[_PictureName]) -> dict[_PictureName, Picture]:
        job = self._job
        rows: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number, camera, row in sorted(wanted):
            rows[number][camera].append(row)
        work = read_work(job.folder, self._segments[0].part)
        ranges = [summary.staged for summary in work.episodes if summary.staged and summary.index in rows]
        decoded: dict[_PictureName, Picture] = {}
        for episode in read_staged_episodes(job.folder.store, ranges):
            for camera, its_rows in rows[episode.episode].items():
                try:
                    made = CameraPictures(job, episode, camera, ReusablePictures(), self._open_files).of_rows(its_rows)
                except EpisodeError as error:
                    note_damage(job, episode, 0, error, self._open_files)
                    raise
                decoded |= {(episode.episode, camera, row): picture for row, picture in made.items()}
            check_unchanged(job.dataset.store, episode.pictures.files)
        return decoded


def _with_room(
    loaded: LoadedSamples, samples: Integers, members: Integers, starts: Integers, sizes: Integers
) -> tuple[LoadedSamples, memoryview]:
    """The samples in a longer buffer, and its new end, in which these members' bytes are to be put at `starts`."""
    used = len(loaded.buffer)
    edges = np.union1d(starts, starts + sizes)
    buffer = np.empty(used + edges[-1], np.uint8).data
    buffer[:used] = loaded.buffer
    pieces = loaded.pieces.copy()
    pieces[samples, members] = len(loaded.edges) + np.searchsorted(edges, starts)
    return LoadedSamples(loaded.records, buffer, np.append(loaded.edges, used + edges), pieces), buffer[used:]
