"""What every step of a build knows. It is sent with each task, so it holds nothing that grows with the dataset."""

from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Literal

import av
import isal
import msgspec
import numpy
import PIL
import simplejpeg
from msgspec import Struct, structs

from robobake.recipes import Recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import digest
from robobake.schemas.manifest import FORMAT_VERSION, MANIFEST
from robobake.schemas.sample import Member, SampleJson, name_members
from robobake.schemas.settings import PART_SAMPLES, Settings
from robobake.storage import LocalStore, Store
from robobake.transforms.output.existing import read_existing_build, refuse_foreign_folder
from robobake.transforms.output.folder import Folder
from robobake.transforms.output.held_pictures import Place
from robobake.transforms.output.options import BuildOptions
from robobake.transforms.output.sizes import SampleSize
from robobake.transforms.output.state import STATE
from robobake.transforms.output.switch import finish_interrupted_switch
from robobake.transforms.source import Dataset, Source
from robobake.transforms.source.annotations.discovery import check_styles

MAX_SAMPLE_BYTES = 512 << 20

# The libraries whose versions decide a build's bytes, and those among them that decide a picture's.
LIBRARIES = {"robobake": version("robobake")} | {
    library.__name__: library.__version__ for library in (av, isal, msgspec, numpy, PIL, simplejpeg)
}
CODECS = ("av", "isal", "PIL", "simplejpeg")
_PICTURE_CODE_VERSION = 1  # rises when `transforms.pictures` turns the same frame into other bytes

# What to do about a build that is there already: refuse to change it, replace it, or rewrite what has changed.
Mode = Literal["build", "overwrite", "update"]
EditSamples = Callable[[list[SampleJson]], Iterable[SampleJson]]


class Job(Struct, frozen=True):
    """One run of a recipe over a dataset."""

    dataset: Dataset
    recipe: Recipe
    settings: Settings
    members: tuple[Member, ...]
    metadata: str  # see `Source.metadata_digest`
    out: Folder | None = None  # None when nothing is to be written
    old: Store | None = None  # an earlier build to take pictures from
    mode: Mode = "build"
    edit: EditSamples | None = None

    @classmethod
    def create(
        cls,
        source: Source,
        recipe: Recipe,
        out: Store | None = None,
        *,
        overwrite: bool = False,
        update: bool = False,
        old: Store | None = None,
        edit: EditSamples | None = None,
        mixture: Store | None = None,
    ) -> "Job":
        """A job that writes to `out`, and reuses the pictures of the build `old`.

        `edit` takes the samples of one episode, and returns those to keep, with their messages as they should be.
        `mixture` is the folder above `out`, if the build is one of a mixture's.
        If an earlier job was stopped while it put its files in place in `out`, that is finished first.
        """
        members = name_members(source.dataset.features, source.settings)
        check_styles(source.dataset, {binding.style for binding in recipe.bindings if binding.style})
        settings = source.settings.as_published()
        job = cls(source.dataset, recipe, settings, members, source.metadata_digest, old=old, edit=edit)
        if job.sample_size.total > MAX_SAMPLE_BYTES:
            raise RobobakeError(
                f"One sample would be larger than the limit of {MAX_SAMPLE_BYTES >> 20} MiB. "
                "Choose smaller windows or pictures, or fewer --features."
            )
        if out is None:
            return job
        job = structs.replace(job, out=_open_folder(out, digest([FORMAT_VERSION, job.options, source.stamp])))
        job = structs.replace(job, out=structs.replace(job.folder, mixture=mixture))
        if overwrite:
            return structs.replace(job, mode="overwrite")
        return structs.replace(job, mode="update") if update else job

    @property
    def folder(self) -> Folder:
        """`out`, for the steps that cannot run without one."""
        assert self.out is not None, "this step needs a job with an output"
        return self.out

    @property
    def stores(self) -> list[Store]:
        """All that the job reads or writes."""
        return [store for store in (self.dataset.store, self.out.store if self.out else None, self.old) if store]

    @property
    def is_local(self) -> bool:
        """Whether the dataset and the output are on a disk, where a read costs no request."""
        stores = [self.dataset.store, self.out.store] if self.out else [self.dataset.store]
        return all(isinstance(store, LocalStore) for store in stores)

    @property
    def sample_size(self) -> SampleSize:
        """An estimate, without the JSON."""
        return SampleSize.estimate(self.members, self.dataset.features, self.settings)

    @property
    def options(self) -> BuildOptions:
        """What the job asks for, apart from its dataset."""
        edited_by = getattr(self.edit, "__qualname__", type(self.edit).__qualname__) if self.edit else None
        return BuildOptions(self.recipe.definition, self.settings, LIBRARIES, edited_by)

    @property
    def part_options(self) -> str:
        """`PartRecord.options`. The settings that only choose a part's episodes and shards are left out.

        So are the label files, since what they say is in each episode's own hashes.
        """
        deciding = structs.replace(
            self.settings,
            annotations=(),
            episodes=None,
            exclude_episodes=(),
            val=None,
            shards=None,
            part_samples=PART_SAMPLES,
            skip_bad_episodes=False,
        )
        # Defaults are left out, so that a release with a new setting finds the same digest.
        defaults = structs.asdict(Settings())
        given = {name: value for name, value in structs.asdict(deciding).items() if value != defaults[name]}
        return digest([self.recipe.definition, given])

    @property
    def encoding(self) -> str:
        """`PartRecord.encoding`."""
        return digest([_PICTURE_CODE_VERSION, [LIBRARIES[name] for name in CODECS], self.settings.pictures])

    def store_at(self, place: Place) -> Store:
        """Where held pictures are."""
        if place == "out":
            return self.folder.store
        assert self.old is not None
        return self.old


def _open_folder(store: Store, request: str) -> Folder:
    """Make sure that a folder may be built in, and note what it holds."""
    finish_interrupted_switch(store)
    state = store.stat(STATE)
    if state is None and read_existing_build(store) is None:
        refuse_foreign_folder(store)
    return Folder(store, request, found=state or store.stat(MANIFEST))
