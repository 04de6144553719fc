"""The folder of a mixture: whose it is, and the files that stand above its datasets' builds."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import checksum_of
from robobake.schemas.manifest import MANIFEST, Manifest, NewerFormatError
from robobake.schemas.mixture import MixtureManifest, parse_any_manifest
from robobake.schemas.packing import pack
from robobake.storage import Store
from robobake.transforms.output.companions import CARD, is_edited
from robobake.transforms.output.existing import refuse_foreign_files
from robobake.transforms.output.folder import STAGING, read_record
from robobake.transforms.output.lerobot_meta import meta_of_mixture
from robobake.transforms.output.mixture_companions import mixture_companion_files
from robobake.transforms.output.state import STATE

MIXTURE_STATE = ".robobake/mixture"

_SCRATCH = ".robobake/partial"


class MixtureState(Struct, frozen=True):
    """Marks the folder as a mixture's, also while it has no manifest."""

    manifest_checksum: str = ""  # of the one that was last written
    card_checksum: str = ""  # of the card as it was generated


def open_mixture_folder(store: Store) -> MixtureManifest | None:
    """Raise unless a mixture may be built here. Returns the one that is there, if it is finished."""
    manifest = _parse_if_sound(store)
    if isinstance(manifest, Manifest) or store.stat(STATE) or store.list(STAGING):
        raise RobobakeError(f"{store} holds the build of one dataset, and not a mixture. Choose a new or empty folder.")
    if manifest is None and store.stat(MIXTURE_STATE) is None:
        refuse_foreign_files(store)
    return manifest


def mark_as_mixture(store: Store) -> None:
    """Before any dataset is built, so that a second run knows the folder for its own."""
    if store.stat(MIXTURE_STATE) is None:
        _write(store, MIXTURE_STATE, pack(MixtureState()))


def publish_mixture(store: Store, manifest: MixtureManifest, builds: Mapping[str, Manifest]) -> bool:
    """Write the files that differ, the manifest last, and say whether any did. An edited card stays."""
    state = read_record(store, MIXTURE_STATE, MixtureState) or MixtureState()
    files = mixture_companion_files(manifest, next(iter(builds.values()))) | meta_of_mixture(manifest, builds)
    card = files[CARD]
    held_card = store.read_if_present(CARD)
    if held_card is not None and checksum_of(held_card) != state.card_checksum and is_edited(CARD, held_card, card):
        del files[CARD]
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"
    outdated = {path: data for path, data in files.items() if store.read_if_present(path) != data}
    if outdated:
        store.remove([MANIFEST])
        outdated[MANIFEST] = files[MANIFEST]
    for path, data in outdated.items():
        _write(store, path, data)
    new_state = MixtureState(checksum_of(files[MANIFEST]), checksum_of(card))
    if new_state != state:
        _write(store, MIXTURE_STATE, pack(new_state))
    return bool(outdated)


def has_edited_mixture_card(store: Store) -> bool:
    """Whether the card is no longer the generated one, and so may show shares that are out of date."""
    state = read_record(store, MIXTURE_STATE, MixtureState)
    held = store.read_if_present(CARD)
    return state is not None and held is not None and checksum_of(held) != state.card_checksum


def _write(store: Store, path: str, data: bytes) -> None:
    store.create(path, lambda write: write(data), _SCRATCH)
    store.remove_folder(_SCRATCH)


def _parse_if_sound(store: Store) -> Manifest | MixtureManifest | None:
    data = store.read_if_present(MANIFEST)
    try:
        return parse_any_manifest(data, store.show(MANIFEST)) if data else None
    except NewerFormatError:
        raise
    except RobobakeError:
        return None
