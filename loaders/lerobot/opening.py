"""Finding the build that LeRobot's options name, and making sure that the `meta/` which LeRobot reads is its own."""

from collections.abc import Mapping
from pathlib import Path

from lerobot.streaming import LocationKind, StorageLocation, hf_dataset_uri
from lerobot.utils.constants import HF_LEROBOT_HOME

from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from robobake.schemas.hashing import digest
from robobake.schemas.lerobot import INFO, SEAL, SEALED, Seal, parse_seal
from robobake.schemas.manifest import MANIFEST, Manifest
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Store, is_local, open_store

Token = str | bool | None  # for the Hub


def open_cache() -> Store:
    """The local folder of all that is kept from one run to the next. Its files are named by their content."""
    return open_store(HF_LEROBOT_HOME / "robobake")


def keep(cache: Store, path: str, data: bytes) -> None:
    """Write a file of the cache, which other ranks may be writing too."""
    cache.create(path, lambda write: write(data), "partial")


def open_build(
    root: str | Path, revision: str | None, token: Token, storage_options: Mapping[str, str] | None
) -> BuildReader:
    """A `revision` counts only on the Hub, where the URL's own comes first."""
    location = StorageLocation.parse(root)
    if location.kind is LocationKind.HF_DATASET:
        root = hf_dataset_uri(location.repo_id, location.revision or revision, location.path_in_repo)
    return BuildReader.at(root, {**location.storage_options(token), **(storage_options or {})})


def localize_root(
    repo_id: str | None,
    root: str | Path,
    revision: str | None = None,
    token: Token = None,
    force_cache_sync: bool = False,
    *,
    storage_options: Mapping[str, str] | None = None,
) -> Path:
    """A local folder with the present `meta/` of the build at a URL. No copy goes stale, so none has to be forced."""
    reader = open_build(root, revision, token, storage_options)
    store = reader.store
    if store.stat(MANIFEST) is None:  # with this error, LeRobot goes on to ask its other formats
        raise FileNotFoundError(f"{store} is not a finished build: it has no {MANIFEST}.")
    seal = read_seal(store, reader.any_manifest())
    cache = open_cache()
    folder = f"meta/{digest(seal)}"
    for path in SEALED:
        if seal.covers(path, cache.read_if_present(f"{folder}/{path}")):
            continue
        data = store.read_if_present(path) or b""
        if not seal.covers(path, data):
            raise _not_as_written(store, path)
        keep(cache, f"{folder}/{path}", data)
    return Path(cache.below(folder).url)


def refuse_build_without_meta(root: str | None) -> None:
    """LeRobot would look for it on the Hub, and never come to the reader."""
    if root is None or not is_local(root):
        return
    reader = BuildReader.at(root)
    if reader.store.stat(INFO) is None and reader.store.stat(MANIFEST):
        read_seal(reader.store, reader.any_manifest())
        raise _not_as_written(reader.store, INFO)


def read_seal(store: Store, manifest: Manifest | MixtureManifest) -> Seal:
    """That of the build with this manifest."""
    if manifest.format_version == 1:
        raise RobobakeError(f"{store} is of format version 1, which LeRobot cannot read. Run `robobake update`.")
    seal = parse_seal(store.read_if_present(SEAL), manifest.fingerprint)
    if seal is None:
        raise _not_as_written(store, SEAL)
    return seal


def check_meta(local_root: Path, seal: Seal) -> None:
    """Raise unless the files that LeRobot has read are the sealed ones."""
    local = open_store(local_root)
    for path in SEALED:
        if not seal.covers(path, local.read_if_present(path)):
            raise _not_as_written(local, path)


def _not_as_written(store: Store, path: str) -> RobobakeError:
    return RobobakeError(
        f"{store.show(path)} is missing, changed or of another build. `robobake update` writes it again."
    )
