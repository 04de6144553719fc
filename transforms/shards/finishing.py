"""Finishing a part whose shards are written: record what it was made from, and free its staged samples."""

from collections.abc import Sequence

import msgspec
import numpy as np

from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.manifest import PartFiles, Shard
from robobake.schemas.part import EpisodeRecord, PartRecord
from robobake.schemas.table import parse_table
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.output.tar import member_bytes
from robobake.transforms.render.episode import EpisodeSummary
from robobake.transforms.render.identity import hash_pictures
from robobake.transforms.shards.columns import stage_columns
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.marks import FinishedPart, is_spoilt, mark_finished, read_finished
from robobake.transforms.shards.work import read_work
from robobake.transforms.source.open_files import OpenFiles


def finish_part(job: Job, part: PartLayout, open_files: OpenFiles) -> FinishedPart | None:
    """None if the part is spoilt."""
    folder = job.folder
    store = folder.store
    finished = read_finished(folder, part)
    if finished or is_spoilt(folder, part):
        return finished
    folder.check_claim()
    work = read_work(folder, part)
    listing = store.list(part.staged.folder)
    written = work.written | part.staged.written_shards(store, listing)
    if len(written) < part.shards:
        raise EnvironmentalError(f"Shards in {store} changed during the build. Run the command again.")
    shards = [written[number] for number in range(part.shards)]

    staged = stage_columns(job, part, open_files)
    episodes, picture_bytes = _record_episodes(job, work.episodes, shards)
    record = PartRecord(job.part_options, job.encoding, LIBRARIES, picture_bytes, staged.counts, episodes)
    record_file = folder.write(part.staged.path("record.json"), msgspec.json.encode(record))
    finished = FinishedPart(shards, PartFiles(record_file, staged.columns, staged.statistics))
    mark_finished(folder, part, finished)

    store.remove(part.staged.spent_files(listing))
    for other_layout in work.replaces:
        store.remove_folder(other_layout.folder)
    return finished


def _record_episodes(
    job: Job, episodes: Sequence[EpisodeSummary], shards: Sequence[Shard]
) -> tuple[list[EpisodeRecord], int]:
    """Their records, and the bytes of all their pictures. Both come from the tables, which say what was written."""
    features = [member.feature for member in job.members if member.is_picture]
    numbers = np.array([episode.index for episode in episodes])
    hashes = np.zeros(len(episodes), np.int64)
    lowest_keys = np.full((len(job.dataset.cameras), len(episodes)), np.iinfo(np.int64).max)
    picture_bytes = 0
    for shard in shards if features else ():
        table = parse_table(job.folder.store.read(shard.table_path))
        pictures = table["pictures"]
        places = np.searchsorted(numbers, table["episode"])
        np.add.at(hashes, places, hash_pictures(pictures["row"], pictures["key"]))
        for lowest, camera in zip(lowest_keys, job.dataset.cameras):
            is_its = [feature == camera for feature in features]
            np.minimum.at(lowest, places, pictures["key"][:, is_its].min(axis=1))
        picture_bytes += int(member_bytes(pictures["size"]).sum())

    records = []
    for episode, pictures_hash, keys in zip(episodes, hashes.tolist(), lowest_keys.T.tolist()):
        landmarks = tuple(keys) if episode.samples else ()
        records.append(
            EpisodeRecord(episode.index, episode.frames, episode.samples, episode.contents, pictures_hash, landmarks)
        )
    return records, picture_bytes
