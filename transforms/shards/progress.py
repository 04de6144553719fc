"""How far a running build is, from its staged files: the one channel that every runner shares."""

from collections.abc import Sequence

from msgspec import Struct

from robobake.transforms.output.folder import Folder, read_record
from robobake.transforms.output.staged_parts import list_staged_parts
from robobake.transforms.shards.layout import PartLayout


class Progress(Struct):
    """Of the parts that have to be written."""

    samples: int = 0
    shards: int = 0
    encoded: int = 0
    written: int = 0


def stage_totals(folder: Folder, parts: Sequence[PartLayout]) -> None:
    """Say what there is to do."""
    folder.write_record(folder.in_run("totals"), parts)


def read_progress(folders: Sequence[Folder]) -> Progress | None:
    """Of all the builds together. None until one is planned."""
    progress = None
    for folder in folders:
        parts = read_record(folder.store, folder.in_run("totals"), list[PartLayout])
        if parts is not None:
            progress = progress or Progress()
            _add_parts(progress, folder, parts)
    return progress


def _add_parts(progress: Progress, folder: Folder, parts: Sequence[PartLayout]) -> None:
    staged = list_staged_parts(folder.store)
    for part in parts:
        paths = staged.get(part.staged, {})
        written = len(part.staged.receipts(paths))
        progress.samples += part.samples
        progress.shards += part.shards
        progress.written += written
        # A part's shards are begun only when all its samples are encoded.
        progress.encoded += part.samples if written else min(part.staged.encoded_samples(paths), part.samples)
