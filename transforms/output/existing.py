"""The build that a folder already holds, read so that any one of its files may be missing or damaged."""

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import checksum_of
from robobake.schemas.manifest import MANIFEST, Manifest, MixtureError, NewerFormatError, Part, parse_manifest
from robobake.schemas.part import PARTS, PartRecord
from robobake.storage import Store
from robobake.transforms.output.folder import STAGING
from robobake.transforms.output.state import STATE, BuildState, read_state
from robobake.transforms.output.version1 import CATALOGUE
from robobake.transforms.source.dataset import list_folders


class ExistingBuild(Struct, frozen=True):
    """A build that was published once, whatever has happened to it since."""

    store: Store
    manifest: Manifest
    state: BuildState | None
    witness: File | None  # the state's file: what has changed since then is doubtful
    is_announced: bool  # whether `manifest.json` is there as it was written

    def record_of(self, part: Part) -> PartRecord | None:
        """None if it is lost, or if the build is of format version 1."""
        if part.files is None:
            return None
        data = self.store.read_if_present(part.files.record.path)
        if data is None or checksum_of(data) != part.files.record.checksum:
            return None
        return msgspec.json.decode(data, type=PartRecord)

    def list_files(self) -> dict[str, File]:
        """What its folders hold now. The user may keep anything beside them, a `.git` of many files included."""
        return list_folders(self.store, {*self.manifest.splits, PARTS})


def read_existing_build(store: Store) -> ExistingBuild | None:
    """None unless the manifest, or the state's copy of it, can be read."""
    witness = store.stat(STATE)
    state = read_state(store) if witness else None
    data = store.read_if_present(MANIFEST)
    manifest = _parse_if_sound(store, data)
    if state is None:
        return ExistingBuild(store, manifest, None, None, is_announced=True) if manifest else None
    if manifest and data == state.manifest:
        return ExistingBuild(store, manifest, state, witness, is_announced=True)
    return ExistingBuild(store, parse_manifest(state.manifest, store.show(STATE)), state, witness, is_announced=False)


def read_finished_manifest(store: Store) -> Manifest:
    """The manifest of a build that is to be read, or an error that says how to get it back."""
    data = store.read_if_present(MANIFEST)
    if data is None and store.list(STAGING):
        raise RobobakeError(f"{store} is not a finished build: it holds an unfinished build. Run its command again.")
    try:
        if data is None:
            raise RobobakeError(f"{store} is not a finished build: it has no {MANIFEST}.")
        return parse_manifest(data, store.show(MANIFEST))
    except (NewerFormatError, MixtureError):
        raise
    except RobobakeError as error:
        if store.stat(STATE) is None:
            raise
        raise RobobakeError(f"{error} Run the build's command again, or `robobake update`, to restore it.") from None


def refuse_foreign_folder(store: Store) -> None:
    """Raise unless a folder without a readable build is empty but for dot files, or shows that robobake wrote it."""
    if store.list(STAGING) or store.stat(STATE) or store.list(CATALOGUE):
        return
    if not any(path.endswith(".columns.npy") for path in store.list(PARTS)):
        refuse_foreign_files(store)


def refuse_foreign_files(store: Store) -> None:
    """Raise unless a folder is empty but for dot files."""
    for path in sorted(store.list()):
        if not path.startswith(".") and not path.endswith(".DS_Store"):
            raise RobobakeError(
                f"{store} holds files that robobake did not write, such as {path}. Choose a new or empty folder."
            )


def _parse_if_sound(store: Store, data: bytes | None) -> Manifest | None:
    try:
        return parse_manifest(data, store.show(MANIFEST)) if data else None
    except (NewerFormatError, MixtureError):
        raise
    except RobobakeError:
        return None
