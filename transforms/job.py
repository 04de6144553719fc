"""What every step of a build knows."""

import math
from importlib.metadata import version

import av
import isal
import msgspec
import numpy
import PIL
import simplejpeg
from msgspec import Struct, structs

from robobake.recipes import Recipe
from robobake.schemas.errors import (
    EnvironmentalError,
    Problem,
    RobobakeError,
)
from robobake.schemas.manifest import FORMAT_VERSION, digest
from robobake.schemas.sample import Member, name_members
from robobake.schemas.settings import Pictures, Settings
from robobake.storage import LocalStore, Store
from robobake.transforms.output.folder import Folder
from robobake.transforms.output.tar import member_bytes
from robobake.transforms.source import Dataset, Source

MAX_SAMPLE_BYTES = 512 << 20

# The libraries whose versions decide a build's bytes.
LIBRARIES = {"robobake": version("robobake")} | {
    it.__name__: it.__version__ for it in (av, isal, msgspec, numpy, PIL, simplejpeg)
}


class Job(Struct, frozen=True):
    dataset: Dataset
    recipe: Recipe
    settings: Settings
    members: tuple[Member, ...]
    out: Folder | None  # None when nothing is to be written
    old: Store | None = None  # an earlier build to take pictures from
    damaged: dict[int, Problem] = {}  # episodes that an earlier pass could not decode
    without_statistics: frozenset[str] = frozenset()
    pool: str | None = None  # the local worker processes, if there are any

    @classmethod
    def create(
        cls,
        source: Source,
        recipe: Recipe,
        out: Store | None = None,
        *,
        overwrite: bool = False,
        old: Store | None = None,
    ) -> "Job":
        fingerprint = digest([FORMAT_VERSION, LIBRARIES, recipe.definition, source.settings, source.identity])
        job = cls(
            dataset=source.dataset,
            recipe=recipe,
            settings=source.settings,
            members=name_members(source.dataset.features, source.settings),
            out=Folder(out, fingerprint, overwrite) if out else None,
            old=old,
            without_statistics=frozenset(source.dataset.features) - {k for k, v in source.statistics.items() if v},
        )
        if sum(job.sample_bytes()) > MAX_SAMPLE_BYTES:
            raise RobobakeError(
                f"One sample would be larger than the limit of {MAX_SAMPLE_BYTES >> 20} MiB. "
                "Choose smaller windows or pictures, or fewer --features."
            )
        return job

    @property
    def folder(self) -> Folder:
        assert self.out is not None, "this step needs a job with an output"
        return self.out

    @property
    def stores(self) -> list[Store]:
        return [store for store in (self.dataset.store, self.out.store if self.out else None, self.old) if store]

    @property
    def is_local(self) -> bool:
        """Whether the dataset and the output are on a disk, where a read costs no request."""
        return isinstance(self.dataset.store, LocalStore) and (not self.out or isinstance(self.out.store, LocalStore))

    def with_known_damage(self) -> "Job":
        """The job without the episodes that its passes so far have failed to decode."""
        damaged = self.folder.damage() if self.settings.skip_bad_episodes else {}
        return structs.replace(self, damaged=damaged, out=structs.replace(self.folder, attempt=len(damaged)))

    def check_no_new_damage(self) -> None:
        if self.with_known_damage().damaged != self.damaged:
            raise EnvironmentalError("More episodes are damaged. Run the job again to go on without them.")

    def sample_bytes(self) -> tuple[int, int]:
        """An estimate from the metadata alone: a sample's pictures, and the rest of it."""
        pictures = rest = 0
        for member in self.members:
            if member.kind in ("json", "padding"):
                rest += member_bytes(1)
                continue
            feature, window = self.dataset.features[member.feature], self.settings.windows.get(member.feature)
            if member.is_picture:
                pixels = math.prod(self.settings.pictures.fit(*feature.size))
                pictures += member_bytes(600 + int(pixels * _bytes_per_pixel(member, self.settings.pictures)))
            else:
                rest += member_bytes(128 + feature.row_bytes * (len(window.offsets) if window else 1))
        return pictures, rest


def _bytes_per_pixel(member: Member, pictures: Pictures) -> float:
    """As measured on footage of robot arms."""
    if member.kind == "depth":
        return 0.6
    if pictures.image_format == "png":
        return 1.2
    return 0.67 / math.pow(101 - pictures.quality, 0.6) * (1.3 if pictures.subsampling == "444" else 1)
