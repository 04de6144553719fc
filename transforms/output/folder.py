"""The output folder as one job sees it: where it keeps unfinished work, and whether it may still write there.

    .robobake-staging/
        claim           which build is being made
        switch          the plan for putting it in place, once all its files are ready
        damaged/        episodes that could not be decoded
        parts/NAME/     one part's encoded samples, and then its shards; kept from one run to the next
        runs/ID/        rendered episodes, and other files that only one run needs

A part's name is a digest of all that decides its files. So a task that runs twice, or late, or in another job, can
only write the same bytes again. No step but the switch touches a file outside this folder.
"""

import uuid
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Struct, structs

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError, RobobakeError, error_types
from robobake.schemas.hashing import checksum_of
from robobake.schemas.manifest import ListedFile
from robobake.schemas.packing import pack, unpack
from robobake.storage import Store, Write
from robobake.transforms.output.options import BuildOptions
from robobake.transforms.output.state import STATE, Damage, read_state

T = TypeVar("T")

STAGING = ".robobake-staging"
CLAIM = f"{STAGING}/claim"
SWITCH = f"{STAGING}/switch"
STAGED_PARTS = f"{STAGING}/parts"
RUNS = f"{STAGING}/runs"
_DAMAGED = f"{STAGING}/damaged"


class Claim(Struct, frozen=True):
    """The build that the staged work is for."""

    request: str
    options: BuildOptions
    rows: str  # a digest of its episodes' rows
    is_given_up: bool = False  # it cannot finish as it is, so any other may take its work over


class _Failure(Struct, frozen=True):
    type_name: str
    message: str
    kind: str


class _Request(Struct):
    request: str


def read_record(store: Store, path: str, shape: type[T]) -> T | None:
    """A small staged file. One that is missing or damaged is None, and is made again."""
    try:
        return unpack(store.read(path), shape)
    except (FileNotFoundError, ValueError):
        return None


class Folder(Struct, frozen=True):
    """`OUT`, for one run of one job."""

    store: Store
    request: str  # a digest of the recipe, settings and source files: what the job was asked for
    found: File | None = None  # the state, or else the manifest, of the build that was there when the job began
    mixture: Store | None = None  # the folder above, if the build is one of a mixture's
    run: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)

    def in_run(self, name: str) -> str:
        """The path of a file that only this run needs."""
        return f"{RUNS}/{self.run}/{name}"

    def create(self, path: str, fill: Callable[[Write], T]) -> T:
        """Write a file, which gets its name only when it is whole."""
        if path.startswith(f"{RUNS}/"):  # a power cut ends the run
            return self.create_scratch(path, fill)
        return self.store.create(path, fill, self.in_run("partial"))

    def create_scratch(self, path: str, fill: Callable[[Write], T]) -> T:
        """The same without waiting for the disk, for a file that a later run believes only as far as checksums hold."""
        return self.store.for_scratch().create(path, fill, self.in_run("partial"))

    def write(self, path: str, data: bytes) -> ListedFile:
        """The same, for bytes that are at hand."""
        self.create(path, lambda write: write(data))
        return ListedFile(path, len(data), checksum_of(data))

    def write_record(self, path: str, record: object) -> None:
        """Write what `read_record` reads."""
        self.write(path, pack(record))

    def end_run(self) -> None:
        """Remove the files that no later run can use."""
        self.store.remove_folder(f"{RUNS}/{self.run}")

    def note_failure(self, error: RobobakeError) -> None:
        """In a mixture, end this dataset's run without ending the others'."""
        self.write_record(self.in_run("failure"), _Failure(type(error).__name__, error.message, error.kind))

    def failure(self) -> RobobakeError | None:
        """What `note_failure` was told in this run."""
        noted = read_record(self.store, self.in_run("failure"), _Failure)
        return error_types()[noted.type_name](noted.message, noted.kind) if noted else None

    def read_claim(self) -> Claim | None:
        """None if no build is under way."""
        return read_record(self.store, CLAIM, Claim)

    def check_claim(self) -> None:
        """Object stores have no locks, so the newest claim wins, and the others stop here."""
        claim = self.read_claim()
        if claim is None or claim.request != self.request:
            raise self.taken_over()

    def taken_over(self) -> EnvironmentalError:
        """The error of a job that has lost the folder."""
        return EnvironmentalError(f"Another build has taken over {self.store}, so this one has stopped.")

    def give_up_claim(self) -> None:
        """Keep the staged work, and let a corrected command go on from it without --overwrite."""
        claim = self.read_claim()
        if claim and claim.request == self.request:
            self.write_record(CLAIM, structs.replace(claim, is_given_up=True))

    def is_settled(self) -> bool:
        """Whether a twin of this job or task has got as far as the switch, which leaves nothing to do."""
        switch = read_record(self.store, SWITCH, _Request)
        if switch and switch.request == self.request:
            return True
        state = read_state(self.store) if self.has_newer_build() else None
        return state is not None and state.request == self.request

    def has_newer_build(self) -> bool:
        """Whether a build was published here since the job began. A change of the state's mode or owner is none."""
        state = self.store.stat(STATE)
        if state is None or self.found is None:
            return state is not None
        return (state.version, state.modified) != (self.found.version, self.found.modified)

    def note_damage(self, damage: Damage, first_sample: int) -> None:
        """Remember it for later passes and runs. Several tasks may find it, each from its own first sample."""
        self.write_record(f"{_DAMAGED}/{damage.problem.episode}-{first_sample:09d}", damage)

    def noted_damage(self) -> list[Damage]:
        """All that `note_damage` was told since a build was last published here."""
        notes = [read_record(self.store, path, Damage) for path in sorted(self.store.list(_DAMAGED))]
        return [damage for damage in notes if damage]
