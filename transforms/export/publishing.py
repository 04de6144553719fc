"""Putting the staged files in place. Every step can be repeated, and a split can be read only when it is whole."""

from collections.abc import Iterable

import msgspec
from msgspec import structs

from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.hashing import checksum_of
from robobake.transforms.export.companions import companion_files
from robobake.transforms.export.folder import (
    RECORD,
    STAGING,
    STOPPER,
    ExportedFile,
    ExportRecord,
    check_dest,
    is_stopper,
    read_export_record,
    staged_path,
    staging_of,
    write_whole,
)
from robobake.transforms.export.job import ExportJob, nothing_to_export

_MOVES_IN_A_TASK = 32
_STOPPER_TEXT = b"This export is unfinished. Run its `robobake export` command again.\n"


def begin_publishing(job: ExportJob, written: Iterable[ExportedFile]) -> list[list[str]]:
    """Stop readers, and record the new files. Returns the paths for each `move_files`, of which there is always one."""
    files = sorted(written, key=lambda file: file.path)
    kept_paths = [file.path for file in files if file.rows]
    if not kept_paths:
        job.dest.remove_folder(STAGING)
        raise nothing_to_export(job.source)
    earlier = read_export_record(job.dest)
    listing = job.dest.list()
    check_dest(job, earlier, listing, {file.split for file in files})
    if earlier and earlier.files == files:
        if earlier.is_whole and not earlier.missing_files(listing):
            return [[]]
        if not earlier.is_whole:  # its stoppers were written before it
            return _in_tasks(kept_paths)

    outdated = sorted(earlier.paths - set(kept_paths)) if earlier else []
    for split in {path.rpartition("/")[0] for path in [*kept_paths, *outdated]}:
        write_whole(job, f"{split}/{STOPPER}", _STOPPER_TEXT)
    companions = earlier.companions if earlier else {}
    _write_record(job, ExportRecord(job.fingerprint, files, outdated, companions, is_whole=False))
    return _in_tasks(kept_paths)


def move_files(job: ExportJob, paths: list[str]) -> None:
    """Move those that are still staged."""
    job.dest.move((staged_path(job, path), path) for path in paths)


def finish_publishing(job: ExportJob) -> None:
    """Remove what the export replaces, write its companions, and let readers in."""
    dest = job.dest
    record = read_export_record(dest)
    if record is None or record.fingerprint != job.fingerprint:
        raise EnvironmentalError(f"Another export has taken over {dest}. Wait for it, or choose another folder.")
    listing = dest.list()
    for path in record.missing_files(listing):
        raise EnvironmentalError(f"{dest.show(path)} went missing during the export. Run the command again.")
    dest.remove(record.outdated)
    companions = _write_companions(job, record)
    dest.remove(filter(is_stopper, listing))
    finished = structs.replace(record, outdated=[], companions=companions, is_whole=True)
    if finished != record:
        _write_record(job, finished)
    dest.remove_folder(staging_of(job) if record.is_whole else STAGING)  # a late task spares the next export's work


def _in_tasks(paths: list[str]) -> list[list[str]]:
    return [paths[first : first + _MOVES_IN_A_TASK] for first in range(0, len(paths), _MOVES_IN_A_TASK)]


def _write_record(job: ExportJob, record: ExportRecord) -> None:
    write_whole(job, RECORD, msgspec.json.encode(record))


def _write_companions(job: ExportJob, record: ExportRecord) -> dict[str, str]:
    """One that the user has edited is kept. Returns the checksums of them all, unedited."""
    checksums = {}
    for path, data in companion_files(job, record).items():
        held = job.dest.read_if_present(path)
        if held is None or (held != data and checksum_of(held) == record.companions.get(path)):
            write_whole(job, path, data)
        checksums[path] = checksum_of(data)
    return checksums
