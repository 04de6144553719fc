"""The folder in which one part is made, and what runs before this one have left in such folders.

contents                the part's episodes and picture settings, by which other layouts find its pictures
encoded-ID-SAMPLES      a task's samples, until the part's shards are written
salvaged-ID             what a task had encoded when it met a bad episode
gathered-ID             borrowed pictures from one remote file, in the order of the shards that they go to
shard-NUMBER.tar        with its index and table; and last `receipt-NUMBER`, which says that they are whole
columns.npy, statistics, record.json
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from robobake.schemas.dataset import File
from robobake.schemas.manifest import Shard
from robobake.schemas.sample import Member
from robobake.storage import LocalStore, Store
from robobake.transforms.output.folder import STAGED_PARTS, read_record
from robobake.transforms.output.integrity import broken_files


class PartContents(Struct, frozen=True):
    """What a staged part is to hold."""

    episodes: list[int]
    members: tuple[Member, ...]
    encoding: str  # as in `PartRecord`


class StagedPart(Struct, frozen=True):
    """The paths of one part's staged files."""

    name: str

    @property
    def folder(self) -> str:
        """All of them are in it."""
        return f"{STAGED_PARTS}/{self.name}"

    def path(self, name: str) -> str:
        """Of a file that a part has one of."""
        return f"{self.folder}/{name}"

    def encoded_path(self, store: Store, task: str, samples: int) -> str:
        """The count lets a listing show a build's progress. S3 limits the reads of each prefix, so a store has 16."""
        prefix = "" if isinstance(store, LocalStore) else f"{task[0]}/"
        return self.path(f"encoded-{prefix}{task}-{samples}")

    def salvaged_path(self, task: str) -> str:
        """A file in the same format, which serves only for its pictures."""
        return self.path(f"salvaged-{task}")

    def gathered_path(self, name: str) -> str:
        """See `shards.gathering`."""
        return self.path(f"gathered-{name}")

    def shard_path(self, shard: int) -> str:
        """Shards are counted within the part. They get their numbers in the split when they are published."""
        return self.path(f"shard-{shard:06d}.tar")

    def receipt_path(self, shard: int) -> str:
        """Holds the `Shard`."""
        return self.path(f"receipt-{shard:06d}")

    def sample_files(self, paths: Iterable[str]) -> list[str]:
        """Those among the paths that are in the format of `encoded`."""
        return sorted(path for path in paths if path.startswith((self.path("encoded-"), self.path("salvaged-"))))

    def spent_files(self, paths: Collection[str]) -> list[str]:
        """Those among the paths that are of no use once the part's shards are written."""
        return [*self.sample_files(paths), *(path for path in paths if path.startswith(self.gathered_path("")))]

    def encoded_samples(self, paths: Iterable[str]) -> int:
        """How many samples the `encoded` files among the paths hold."""
        return sum(int(path.rpartition("-")[2]) for path in paths if path.startswith(self.path("encoded-")))

    def receipts(self, paths: Iterable[str]) -> list[int]:
        """The shards that have a receipt among the paths."""
        return sorted(int(path.rpartition("-")[2]) for path in paths if path.startswith(self.path("receipt-")))

    def written_shard(self, store: Store, shard: int, listing: dict[str, File]) -> Shard | None:
        """A shard that was written before, if its files are intact."""
        receipt = listing.get(self.receipt_path(shard))
        written = read_record(store, receipt.path, Shard) if receipt else None
        if written is None or broken_files(store, written.files, listing, witness=receipt):
            return None
        return written

    def written_shards(self, store: Store, listing: dict[str, File]) -> dict[int, Shard]:
        """All such shards, by their number in the part."""
        shards = {number: self.written_shard(store, number, listing) for number in self.receipts(listing)}
        return {number: shard for number, shard in shards.items() if shard}


def list_staged_parts(store: Store) -> dict[StagedPart, dict[str, File]]:
    """Each staged part, with its files."""
    parts: dict[StagedPart, dict[str, File]] = defaultdict(dict)
    for path, file in sorted(store.list(STAGED_PARTS).items()):
        name = path.removeprefix(f"{STAGED_PARTS}/").partition("/")[0]
        parts[StagedPart(name)][path] = file
    return dict(parts)
