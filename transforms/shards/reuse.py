"""Finding where each episode's pictures have been encoded before: in `OUT`, in `--reuse-images`, or in staged work."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from robobake.schemas.dataset import File
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import Manifest
from robobake.schemas.packing import unpack
from robobake.schemas.part import PartRecord
from robobake.transforms.job import CODECS, LIBRARIES, Job
from robobake.transforms.output.existing import ExistingBuild
from robobake.transforms.output.folder import read_record
from robobake.transforms.output.held_pictures import PictureHolder, PictureList, Place, ReusablePictures
from robobake.transforms.output.scattered import Lender
from robobake.transforms.output.staged_parts import PartContents, StagedPart
from robobake.transforms.output.version1 import Version1Keys
from robobake.transforms.render.episode import EpisodeSummary
from robobake.transforms.shards.work import HeldAt
from robobake.transforms.source.open_files import OpenFiles, Shelf

_HOLDERS: Shelf[dict[str, PictureHolder]] = Shelf(1)
_LENDERS: Shelf[dict[int, Lender]] = Shelf(1)
_PICTURE_LISTS: Shelf[PictureList] = Shelf(16)


class Holders:
    """The parts whose pictures were encoded as this job would encode them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._holders: dict[str, PictureHolder] = {}  # by digest
        self._published: dict[tuple[Place, int], str] = {}  # the holder of each episode of each build
        self._staged: dict[int, list[str]] = defaultdict(list)  # the holders of each episode
        self.staged_episodes: dict[StagedPart, set[int]] = {}

    def add_build(self, place: Place, build: ExistingBuild, records: Sequence[PartRecord | None]) -> None:
        """Take in a published build, with the record of each part."""
        manifest = build.manifest
        if not self._job.dataset.cameras or not manifest.settings.cameras:
            return
        version1 = Version1Keys.of(manifest) if manifest.format_version == 1 else None
        for part, record in zip(manifest.parts, records):
            if record.encoding == self._job.encoding if record else self._encodes_alike(manifest):
                name = self._add(PictureHolder(place, manifest.members, manifest.shards_of(part), [], version1))
                self._published |= {(place, episode): name for episode in part.episodes}

    def add_staged(self, part: StagedPart, listing: Mapping[str, File]) -> None:
        """Take in what an earlier run or pass staged for a part that is now laid out otherwise."""
        store = self._job.folder.store
        contents = read_record(store, part.path("contents"), PartContents)
        if not self._job.dataset.cameras or contents is None or contents.encoding != self._job.encoding:
            return
        shards = list(part.written_shards(store, dict(listing)).values())
        name = self._add(PictureHolder("out", contents.members, shards, part.sample_files(listing)))
        for episode in contents.episodes:
            self._staged[episode].append(name)
        self.staged_episodes[part] = set(contents.episodes)

    def held_at(self, episodes: Iterable[EpisodeSummary]) -> dict[int, tuple[HeldAt, ...]]:
        """Where to look for each episode: where it was recognised, and wherever its number stands."""
        places: tuple[Place, ...] = ("out", "old")
        found = {}
        for episode in episodes if self._holders else ():
            is_same_source = {(place, episode.index): False for place in places}
            is_same_source |= {(other.place, other.episode): other.is_same_source for other in episode.namesakes}
            published = [
                HeldAt(self._published[place, number], number, is_same)
                for (place, number), is_same in is_same_source.items()
                if (place, number) in self._published
            ]
            staged = [HeldAt(holder, episode.index, False) for holder in self._staged.get(episode.index, ())]
            found[episode.index] = (*published, *staged)
        return found

    def stage(self) -> str | None:
        """Write the list for the workers, and return its path."""
        if not self._holders:
            return None
        path = self._job.folder.in_run(f"holders-{digest(list(self._holders))}")
        self._job.folder.write_record(path, self._holders)
        return path

    def _add(self, holder: PictureHolder) -> str:
        name = digest(holder)
        self._holders[name] = holder
        return name

    def _encodes_alike(self, manifest: Manifest) -> bool:
        """For a part without a record, the manifest is the best evidence."""
        has_same_codecs = all(manifest.libraries.get(name) == LIBRARIES[name] for name in CODECS)
        return has_same_codecs and manifest.settings.pictures == self._job.settings.pictures


def reusable_pictures(
    job: Job, holders_path: str | None, places: Sequence[HeldAt], open_files: OpenFiles
) -> ReusablePictures:
    """On a worker: what those places hold of one episode."""
    reusable = ReusablePictures()
    if holders_path is None:
        return reusable
    holders = _read_holders(job, holders_path, open_files)
    for held_at in places:
        holder = holders[held_at.holder]
        pictures = _picture_list(job, holder, (holders_path, held_at.holder), open_files).of_episode(held_at.episode)
        reusable.add(holder, pictures, held_at.is_same_source)
    return reusable


def lenders_of(job: Job, holders_path: str, open_files: OpenFiles) -> dict[int, Lender]:
    """On a worker: the file that each number stands for."""

    def list_lenders() -> dict[int, Lender]:
        holders = _read_holders(job, holders_path, open_files).values()
        return {
            number: Lender(job.store_at(holder.place), path)
            for holder in holders
            for number, path in holder.lenders.items()
        }

    return open_files.on(_LENDERS).get(holders_path, list_lenders)


def _read_holders(job: Job, path: str, open_files: OpenFiles) -> dict[str, PictureHolder]:
    return open_files.on(_HOLDERS).get(path, lambda: unpack(job.folder.store.read(path), dict[str, PictureHolder]))


def _picture_list(job: Job, holder: PictureHolder, key: tuple[str, str], open_files: OpenFiles) -> PictureList:
    return open_files.on(_PICTURE_LISTS).get(key, lambda: PictureList(job.folder, job.store_at(holder.place), holder))
