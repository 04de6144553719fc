"""The output folder: who may write there, and where a build keeps its unfinished work."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.errors import (
    EnvironmentalError,
    Problem,
    RobobakeError,
)
from robobake.schemas.manifest import MANIFEST, Manifest, parse_manifest
from robobake.storage.store import Store, Write

T = TypeVar("T")

STAGING = ".robobake-staging"
CATALOGUE = ".robobake-pictures"
_OWNER = f"{STAGING}/owner"
_PUBLISHED = re.compile(
    rf"manifest\.json|README\.md|[\w-]+\.wids\.json|\.nv-meta/(\.info\.json|split\.yaml|dataset\.yaml)"
    rf"|[\w-]+/shard-\d{{6}}\.tar(\.idx)?|{re.escape(CATALOGUE)}/[\w-]+/shard-\d{{6}}\.tar\.npy"
)


def read_manifest(store: Store) -> Manifest:
    if (data := store.read_if_present(MANIFEST)) is None:
        state = "holds an unfinished build. Run its command again" if store.list(STAGING) else f"has no {MANIFEST}"
        raise RobobakeError(f"{store} is not a finished build: it {state}.")
    return parse_manifest(data, store.show(MANIFEST))


class Folder(Struct, frozen=True):
    store: Store
    fingerprint: str
    overwrite: bool = False
    attempt: int = 0  # the number of episodes found damaged so far; each new one moves every sample

    @property
    def staging(self) -> str:
        return f"{STAGING}/{self.fingerprint}"

    @property
    def work(self) -> str:
        """Staged files that hold samples at their positions."""
        return f"{self.staging}/work-{self.attempt}"

    def create(self, path: str, fill: Callable[[Write], T]) -> T:
        return self.store.create(path, fill, f"{self.staging}/partial")

    def write(self, path: str, data: bytes) -> None:
        self.create(path, lambda write: write(data))

    def inspect(self) -> Manifest | None:
        """Refuse a folder that is not this build's to write. Return its manifest if the work is already done."""
        files = self.store.list()
        manifest = self._manifest(files)
        ours = manifest is not None or any(path.startswith(f"{STAGING}/") for path in files)
        for path in sorted(files):
            own = path.startswith(f"{STAGING}/") or (ours and _PUBLISHED.fullmatch(path))
            if not own and not path.endswith(".DS_Store"):
                raise RobobakeError(
                    f"{self.store} holds files that robobake did not write, such as {path}. "
                    "Choose a new or empty folder."
                )
        holder = manifest.fingerprint if manifest else self._owner()
        if holder not in (None, self.fingerprint) and not self.overwrite:
            raise RobobakeError(
                f"{self.store} holds a different build: its recipe, settings, source files or library versions differ. "
                "Choose another folder, or replace it with --overwrite."
            )
        if manifest and holder == self.fingerprint:
            sizes = {path: file.size for path, file in files.items()}
            if all(sizes.get(shard.path) == shard.size and shard.index_path in sizes for shard in manifest.shards):
                return manifest
        return None

    def claim(self, needed_bytes: int) -> None:
        """Take the folder over, keeping whatever an interrupted run of the same build has finished."""
        self.inspect()
        files = self.store.list()
        if needed_bytes > (room := self.store.free_bytes() + sum(file.size for file in files.values())):
            raise EnvironmentalError(
                f"This build needs at least {needed_bytes / 1e6:,.0f} MB while it runs, and {self.store} has room for "
                f"{room / 1e6:,.0f} MB. Free some space, or make it smaller with --max-side, --stride or --quality."
            )
        self.store.remove([MANIFEST] if MANIFEST in files else [])
        if self._owner() != self.fingerprint:
            self.store.remove(path for path in files if _PUBLISHED.fullmatch(path) and path != MANIFEST)
            self.write(_OWNER, self.fingerprint.encode())
        current = (f"{self.work}/", *(f"{self.staging}/{part}/" for part in ("scripts", "damaged", "partial")), _OWNER)
        self.store.remove(path for path in files if path.startswith(f"{STAGING}/") and not path.startswith(current))

    @property
    def is_claimed(self) -> bool:
        return self._owner() == self.fingerprint

    def check_claim(self) -> None:
        if not self.is_claimed:
            raise EnvironmentalError(f"Another build has taken over {self.store}, so this one has stopped.")

    def confirm_write(self, path: str) -> None:
        """Object stores have no locks. If a write has landed in another build, that build is no longer whole."""
        if not self.is_claimed:
            holder = self._manifest(self.store.list())
            if holder and holder.fingerprint == self.fingerprint and path != MANIFEST:
                return  # a runner's spare copy of a task, which wrote the same bytes
            self.store.remove([MANIFEST])
            self.check_claim()

    def remove_published(self, keep: set[str]) -> None:
        self.store.remove(path for path in self.store.list() if _PUBLISHED.fullmatch(path) and path not in keep)

    def discard(self) -> None:
        """Remove all that this build wrote, since it can never finish."""
        claimed = self.is_claimed
        if claimed:
            self.remove_published(set())
        self.store.remove_folder(self.staging)
        if claimed or not self.store.list(STAGING):
            self.store.remove_folder(STAGING)

    def note_damage(self, problem: Problem) -> None:
        self.write(f"{self.staging}/damaged/{problem.episode}", msgspec.json.encode(problem))

    def damage(self) -> dict[int, Problem]:
        paths = self.store.list(f"{self.staging}/damaged")
        return {
            int(path.rpartition("/")[2]): msgspec.json.decode(self.store.read(path), type=Problem) for path in paths
        }

    def _owner(self) -> str | None:
        owner = self.store.read_if_present(_OWNER)
        return owner.decode() if owner else None

    def _manifest(self, files: dict[str, File]) -> Manifest | None:
        if MANIFEST not in files:
            return None
        try:
            return read_manifest(self.store)
        except RobobakeError as error:
            if isinstance(error, EnvironmentalError):
                raise
            raise RobobakeError(f"{error} Choose a new or empty folder.") from None
