"""Putting a finished build in place. This is the only code that changes a file outside the staging folder.

The whole plan is staged first, and every step can be repeated. So whichever job finds the plan can carry it out.
While shards are being moved the folder has no manifest.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from robobake.schemas.dataset import File
from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.manifest import MANIFEST, ListedFile, Manifest, parse_manifest
from robobake.schemas.part import PARTS
from robobake.storage import Store
from robobake.transforms.output.existing import read_existing_build
from robobake.transforms.output.folder import CLAIM, STAGED_PARTS, STAGING, SWITCH, Folder, read_record
from robobake.transforms.output.integrity import broken_files
from robobake.transforms.output.state import STATE, dump_state, parse_state
from robobake.transforms.source.dataset import list_folders


class Move(Struct, frozen=True):
    """A file that gets another path. No move's source is another's target, so their order does not matter."""

    source: str
    target: ListedFile


class Switch(Struct, frozen=True):
    """All that turns the folder's present state into the new build."""

    request: str
    moves: list[Move]
    removals: list[str]  # files of the earlier build that the new one lacks, and a generated card that is out of date
    companions: dict[str, bytes]  # only those that have to be written
    manifest: bytes
    state: bytes


def begin_switch(folder: Folder, switch: Switch) -> None:
    """Stage the plan, and withdraw the manifest if it is about to become untrue."""
    folder.check_claim()
    if folder.mixture and (switch.moves or folder.store.read_if_present(MANIFEST) != switch.manifest):
        folder.mixture.remove([MANIFEST])  # it lists this build as it was
    folder.write_record(SWITCH, switch)
    folder.check_claim()
    _withdraw_manifest(folder.store, switch)


def make_moves(store: Store, moves: Sequence[Move]) -> None:
    """Any of a switch's moves. One that was made before is passed over."""
    store.move([(move.source, move.target.path) for move in moves])


def end_switch(folder: Folder, switch: Switch) -> None:
    """Make the moves that are left. Then write the manifest, if the folder is whole, and remove the staged work."""
    store = folder.store
    manifest = parse_manifest(switch.manifest, MANIFEST)
    _make_remaining_moves(store, switch, manifest)
    lost = _lost_files(store, switch, manifest)
    if lost:
        _end_without(folder, switch, manifest, lost)
        raise _went_missing(store, lost)
    _write_small_files(folder, switch)
    if store.read_if_present(MANIFEST) != switch.manifest:
        folder.write(MANIFEST, switch.manifest)
    remove_staging(store)


def remove_staging(store: Store) -> None:
    """The claim and the plan go last, so that a job that is killed here leaves the rest to the next."""
    store.remove(path for path in store.list(STAGING) if path not in (CLAIM, SWITCH))
    store.remove([CLAIM])
    store.remove([SWITCH])
    store.remove_folder(STAGING)


def tidy_after_twin(folder: Folder) -> None:
    """Undo what a job did while its twin was publishing: it may have staged files, or withdrawn the new manifest."""
    store = folder.store
    is_withdrawn = store.stat(MANIFEST) is None and store.stat(SWITCH) is None
    existing = read_existing_build(store) if is_withdrawn else None
    if existing and existing.state:
        broken = broken_files(store, existing.manifest.files, existing.list_files(), existing.witness)
        if broken:
            raise _went_missing(store, broken)
        folder.write(MANIFEST, existing.state.manifest)
    remove_leftovers(folder)


def remove_leftovers(folder: Folder) -> None:
    """Once the job's build is in place, remove the staged files, unless another build has begun."""
    claim = folder.read_claim()
    if (claim is None or claim.request == folder.request) and folder.store.list(STAGING):
        remove_staging(folder.store)


def remove_work_of_overtaken(folder: Folder) -> None:
    """A job's last tasks may stage files after another build was published, when nothing else would remove them."""
    if folder.store.stat(STATE) not in (None, folder.found) and folder.read_claim() is None:
        remove_leftovers(folder)


def finish_interrupted_switch(store: Store) -> None:
    """Carry out a plan that a job has left. If some of its files are lost, the next build makes them."""
    switch = read_record(store, SWITCH, Switch)
    if switch is None:
        return
    folder = Folder(store, switch.request)
    claim = folder.read_claim()
    announced = store.read_if_present(MANIFEST)
    is_overtaken = announced not in (None, switch.manifest) and (claim is None or claim.request != switch.request)

    manifest = parse_manifest(switch.manifest, MANIFEST)
    listing = list_folders(store, [*manifest.splits, PARTS, STAGED_PARTS])
    waiting = {move.target: move.source for move in switch.moves if move.source in listing}
    files = [structs.replace(file, path=waiting.get(file, file.path)) for file in manifest.files]
    broken = broken_files(store, files, listing, witness=store.stat(SWITCH)) | _never_moved(store, switch, listing)
    if is_overtaken:
        store.remove([SWITCH])
    elif broken:
        lost = {file.path for file, now in zip(manifest.files, files) if now.path in broken}
        _end_without(folder, switch, manifest, lost)
    else:
        _withdraw_manifest(store, switch)
        end_switch(folder, switch)


def _make_remaining_moves(store: Store, switch: Switch, manifest: Manifest) -> None:
    sources = list_folders(store, [*manifest.splits, STAGED_PARTS])
    make_moves(store, [move for move in switch.moves if move.source in sources])


def _write_small_files(folder: Folder, switch: Switch) -> None:
    """The state comes first, so that no card or manifest is ever newer than what the state knows of."""
    folder.store.remove(switch.removals)
    folder.write(STATE, switch.state)
    for path, data in switch.companions.items():
        folder.write(path, data)


def _end_without(folder: Folder, switch: Switch, manifest: Manifest, lost: set[str]) -> None:
    """A build that has its manifest stays. Otherwise leave the new one, to be mended like any that lacks files."""
    store = folder.store
    if read_record(store, SWITCH, Switch) != switch:
        return
    if store.stat(MANIFEST) is None:
        _make_remaining_moves(store, switch, manifest)
        store.remove(sorted(lost))
        _write_small_files(folder, structs.replace(switch, state=_as_unfinished(switch.state)))
        store.remove([CLAIM])
    store.remove([SWITCH])


def _as_unfinished(stored: bytes) -> bytes:
    """A state that answers no request, so that no job takes its own for done."""
    state = parse_state(stored)
    return dump_state(structs.replace(state, request="")) if state else stored


def _went_missing(store: Store, lost: set[str]) -> EnvironmentalError:
    return EnvironmentalError(f"{store.show(min(lost))} went missing during the build. Run the command again.")


def _lost_files(store: Store, switch: Switch, manifest: Manifest) -> set[str]:
    listing = list_folders(store, [*manifest.splits, PARTS])
    lost = {file.path for file in manifest.files if file.path not in listing or listing[file.path].size != file.size}
    return lost | _never_moved(store, switch, listing)


def _never_moved(store: Store, switch: Switch, listing: Mapping[str, File]) -> set[str]:
    """If a move's source was deleted, its target is still the earlier build's, which may well have the same size."""
    plan = store.stat(SWITCH)
    begun = plan.modified if plan else 0
    older = [
        move.target
        for move in switch.moves
        if move.source not in listing and move.target.path in listing and listing[move.target.path].changed < begun
    ]
    return broken_files(store, older, listing, witness=None)


def _withdraw_manifest(store: Store, switch: Switch) -> None:
    """A switch that only mends the build leaves it."""
    if (switch.moves or switch.removals) and store.read_if_present(MANIFEST) != switch.manifest:
        store.remove([MANIFEST])
