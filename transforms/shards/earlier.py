"""The build that is in `OUT` already, as planning sees it: which of its parts and shards can stay."""

from collections.abc import Mapping

from robobake.schemas.dataset import File
from robobake.schemas.manifest import Part, Shard
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.output.existing import ExistingBuild
from robobake.transforms.output.integrity import broken_files
from robobake.transforms.output.sizes import SampleSize
from robobake.transforms.render.episode import EpisodeSummary
from robobake.transforms.shards.changes import as_held, has_same_samples, held_episodes
from robobake.transforms.shards.dealing import DealtPart, has_outline

_LEAST_SHARE_WITH_OTHER_SETTINGS = 0.5  # they change a measured size in ways that vary with the scene


class EarlierBuild:
    """An existing build, with its parts' records read once."""

    def __init__(self, build: ExistingBuild) -> None:
        self.build = build
        parts = build.manifest.parts
        self.records = [build.record_of(part) for part in parts]
        self.episodes = held_episodes(parts, self.records)
        self._parts = {(part.split, part.number): (part, record) for part, record in zip(parts, self.records)}

    def finished_work(
        self, job: Job, wanted: DealtPart, listing: Mapping[str, File]
    ) -> tuple[Part | None, dict[int, Shard]]:
        """Its part, if that is the wanted one and is intact; or else those of the part's shards that can stay."""
        part, record = self._parts.get((wanted.split, wanted.number), (None, None))
        if part is None or part.files is None or record is None or record.options != job.part_options:
            return None, {}
        if not has_outline(part, wanted.outline) or not all(map(self._has_samples_of, wanted.episodes)):
            return None, {}
        has_same_libraries = record.libraries == LIBRARIES and record.encoding == job.encoding
        if job.mode == "overwrite" and (part.shards != wanted.shards or not has_same_libraries):
            return None, {}

        shards = self.build.manifest.shards_of(part)
        files = [*part.files.files, *(file for shard in shards for file in shard.files)]
        broken = broken_files(self.build.store, files, listing, self.build.witness)
        if not broken:
            return part, {}
        if not has_same_libraries:  # these might shuffle or encode otherwise, so the part is written as a whole
            return None, {}
        intact = {}
        for number, shard in enumerate(shards):
            if broken.isdisjoint(file.path for file in shard.files):
                intact[number] = shard
        return None, intact

    def least_share_of_estimate(self, job: Job) -> float | None:
        """How the size of the job's pictures will compare with its estimate, judging by this build's."""
        records = [record for record in self.records if record and record.picture_bytes]
        if not records:
            return None
        manifest = self.build.manifest
        estimate = SampleSize.estimate(manifest.members, manifest.features, manifest.settings).pictures
        measured = sum(record.picture_bytes for record in records) / sum(record.counts.samples for record in records)
        is_alike = manifest.settings.pictures == job.settings.pictures and manifest.members == job.members
        return measured / estimate * (1 if is_alike else _LEAST_SHARE_WITH_OTHER_SETTINGS)

    def _has_samples_of(self, episode: EpisodeSummary) -> bool:
        held = self.episodes[episode.index]
        return has_same_samples(held.record, as_held(episode, held).record)
