"""`robobake export`."""

import argparse
import time
from collections.abc import Sequence

from msgspec import Struct

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.build import open_output, refuse_same_folder, runner_of
from robobake.jobs.mixtures.file import is_mixture_file
from robobake.jobs.mixtures.finished import read_finished_mixture
from robobake.jobs.passes import locked
from robobake.jobs.runners import NOTHING_WAS_RUN
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import plural, say, size, table
from robobake.jobs.terminal.progress import showing_export_progress
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.storage import Location, StorageOptions, Store, is_local, open_store
from robobake.transforms.export.companions import edited_companions
from robobake.transforms.export.folder import ExportedFile, check_dest, read_export_record
from robobake.transforms.export.job import ExportJob
from robobake.transforms.export.planning import plan_files
from robobake.transforms.export.publishing import finish_publishing
from robobake.transforms.exporting import Export
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.source.hub_ids import refuse_bare_hub_id


class ExportResult(Struct, frozen=True):
    """What DEST holds after an export."""

    files: list[ExportedFile]  # one without rows is not in DEST
    was_complete: bool  # no rows had to be written
    edited: list[str]  # those of the card and `dataset_info.json` that were kept as the user had left them


def export(
    out: Location,
    dest: Location,
    *,
    cameras: Sequence[str] | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
    runner: Runner | None = None,
) -> ExportResult | None:
    """Export the build or mixture in `out`, resume that, or mend it. None if the runner only built the job's graph."""
    runner = runner or Runner()
    store = open_output(dest, storage_options)
    runner.check_reach(OUT=out, DEST=dest)
    source = _open_finished(out, storage_options)
    refuse_same_folder(store, source, "the build's own folder")
    job = ExportJob.create(source, store, cameras, overwrite)
    paths = [task.path for task in plan_files(job)]
    with locked(store):
        earlier = read_export_record(store)
        listing = store.list()
        check_dest(job, earlier, listing, {path.rpartition("/")[0] for path in paths})
        is_same = earlier is not None and earlier.fingerprint == job.fingerprint
        if earlier and is_same and not earlier.missing_files(listing):
            finish_publishing(job)
            return _result(store, was_complete=earlier.is_whole)
        with showing_export_progress(job, paths, is_local(dest)):
            run_export(runner, job)
        return None if runner.only_builds_graph else _result(store, was_complete=False)


def run_export(runner: Runner, job: ExportJob) -> None:
    """As one Beam job."""
    runner.run_transform([job.source, job.dest], lambda pool: Export(job, pool))


def command(arguments: argparse.Namespace) -> int:
    """Export, and say what DEST holds."""
    started = time.monotonic()
    storage_options = storage_options_of(arguments)
    result = export(
        arguments.out,
        arguments.dest,
        cameras=arguments.cameras,
        overwrite=arguments.overwrite,
        storage_options=storage_options,
        runner=runner_of(arguments),
    )
    if result is None:
        say(NOTHING_WAS_RUN)
    else:
        say("\n".join(_describe(result, open_store(arguments.dest, storage_options), time.monotonic() - started)))
    return 0


def _open_finished(out: Location, storage_options: StorageOptions | None) -> Store:
    store = open_store(out, storage_options)
    if is_mixture_file(str(out)) and store.stat(MANIFEST) is None:
        raise RobobakeError(f"export reads a folder, and not a file such as {store}. Name the folder that was built.")
    refuse_bare_hub_id(str(out))
    if not read_finished_mixture(store):
        read_finished_manifest(store)  # its errors say how to get the manifest back
    return store


def _result(dest: Store, was_complete: bool) -> ExportResult:
    record = read_export_record(dest)
    if record is None or not record.is_whole:
        raise RobobakeError(f"The job ended, but {dest} is unfinished. Do the workers see the same folder?")
    return ExportResult(record.files, was_complete, edited_companions(dest, record))


def _describe(result: ExportResult, dest: Store, seconds: float) -> list[str]:
    total = plural(sum(file.rows for file in result.files), "row")
    if result.was_complete:
        lines = [f"{dest} already holds this export: {total}."]
    else:
        lines = [f"Exported {total} to {dest} in {seconds:.1f} s."]
    splits = [("split", "rows", "without a target", "files", "size")]
    for split in dict.fromkeys(file.split for file in result.files):
        files = [file for file in result.files if file.split == split]
        rows = sum(file.rows for file in files)
        left_out = sum(file.samples for file in files) - rows
        sizes = [file.size for file in files if file.rows]
        splits.append((split, f"{rows:,}", f"{left_out:,}", f"{len(sizes):,}", size(sum(sizes))))
    lines.append(table(splits))
    lines += [f"{path} has been edited, and is kept. Delete it to get a fresh one." for path in result.edited]
    return lines
