"""`DEST`: what an export keeps there, and whose each file is.

SPLIT/rows-N-FINGERPRINT.parquet    the rows
README.md, dataset_info.json
.robobake-export/record.json        which files are the export's, and whether they are all in place
.robobake-export/staging/           files that wait for the others; readers pass over a hidden folder
"""

import posixpath
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.storage import Store
from robobake.transforms.export.job import ExportJob

_HIDDEN = ".robobake-export"
RECORD = f"{_HIDDEN}/record.json"
STAGING = f"{_HIDDEN}/staging"
# Trainers read whatever a split's folder holds. While files are moved into it, this one makes them fail.
STOPPER = "0-UNFINISHED-run-robobake-export-again.parquet"


class ExportedFile(Struct, frozen=True):
    """A parquet file."""

    path: str
    size: int
    rows: int
    samples: int  # that were read for it, with or without a target

    @property
    def split(self) -> str:
        """Its folder."""
        return posixpath.dirname(self.path)


class ExportRecord(Struct, frozen=True):
    """An export that has begun to be put in place."""

    fingerprint: str
    files: list[ExportedFile]  # also those without rows, which are not kept since `datasets` fails on them
    outdated: list[str]  # the files of the exports before it, until they have been removed
    companions: dict[str, str]  # the checksums of the card and `dataset_info.json`, as they were last written
    is_whole: bool

    @property
    def kept_files(self) -> list[ExportedFile]:
        """Those that have rows."""
        return [file for file in self.files if file.rows]

    @property
    def paths(self) -> set[str]:
        """Of every parquet file that is robobake's to remove."""
        return {*self.outdated, *(file.path for file in self.kept_files)}

    def missing_files(self, listing: Mapping[str, File]) -> list[str]:
        """Those that DEST lacks, or holds with another size."""
        sizes = {path: file.size for path, file in listing.items()}
        return [file.path for file in self.kept_files if sizes.get(file.path) != file.size]


def staging_of(job: ExportJob) -> str:
    """The folder of this export's staged files."""
    return f"{STAGING}/{job.fingerprint}"


def staged_path(job: ExportJob, path: str) -> str:
    """Where a file waits."""
    return f"{staging_of(job)}/{path}"


def count_written(job: ExportJob, paths: Collection[str]) -> int:
    """How many of these files are staged or in place."""
    listing = job.dest.list()
    return sum(path in listing or staged_path(job, path) in listing for path in paths)


def is_stopper(path: str) -> bool:
    """Whether it is some split's `STOPPER`."""
    return posixpath.basename(path) == STOPPER


def read_export_record(dest: Store) -> ExportRecord | None:
    """None if no export has been put there."""
    data = dest.read_if_present(RECORD)
    if data is None:
        return None
    way_out = "Choose a new or empty folder."
    try:
        record = msgspec.json.decode(data, type=ExportRecord)
    except msgspec.DecodeError as error:
        raise RobobakeError(f"{dest.show(RECORD)} is damaged: {error}. {way_out}") from None
    for path in record.paths:
        if ".." in path.split("/"):
            raise RobobakeError(f"{dest.show(RECORD)} lists {path!r}, which is outside its folder. {way_out}")
    return record


def write_whole(job: ExportJob, path: str, data: bytes) -> None:
    """Write a small file of DEST, whole or not at all."""
    job.dest.create(path, lambda write: write(data), staging_of(job))


def check_dest(job: ExportJob, record: ExportRecord | None, listing: Mapping[str, File], splits: set[str]) -> None:
    """Raise unless the export may be put in place. Beside an earlier export, users may keep files outside `splits`."""
    if record and record.fingerprint != job.fingerprint and not job.overwrite:
        raise RobobakeError(
            f"{job.dest} holds an export of other samples or cameras. Add --overwrite to replace it, or choose a new "
            "or empty folder."
        )
    known_paths = record.paths if record else set()
    for path in sorted(listing.keys() - known_paths):
        if path.startswith(".") or path.endswith(".DS_Store") or is_stopper(path):
            continue
        if record is None:
            raise RobobakeError(
                f"{job.dest} holds files that are not an export's, such as {path}. Choose a new or empty folder."
            )
        if path.partition("/")[0] in splits:
            raise RobobakeError(f"A trainer would read {job.dest.show(path)} as part of the export. Move it elsewhere.")
