"""Reusing the pictures of a build of format version 1, which knew a picture by its file's size and time."""

import io

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Feature
from robobake.schemas.hashing import hash63
from robobake.schemas.manifest import Manifest
from robobake.schemas.settings import Pictures
from robobake.schemas.table import Records
from robobake.storage import Store
from robobake.transforms.source.cameras.access import Camera, PictureSources, depth_details

CATALOGUE = ".robobake-pictures"

_ENTRY = np.dtype([(name, "<i8") for name in ("episode", "key", "checksum", "offset", "size")])


class Version1Keys(Struct, frozen=True):
    """Computes the keys under which such a build lists its pictures."""

    libraries: dict[str, str]
    pictures: Pictures

    @classmethod
    def of(cls, manifest: Manifest) -> "Version1Keys":
        """For the build with this manifest."""
        return cls(manifest.libraries, manifest.settings.pictures)

    def of_picture(self, feature: Feature, sources: PictureSources, name: str, camera: Camera) -> int:
        """The key of the picture that the camera called `name` is at."""
        clip = sources.clips.get(name)
        seed = hash63(msgspec.json.encode([self.libraries, self.pictures, depth_details(feature), clip and clip.file]))
        if clip:
            return hash63(b"%.6f" % sources.video_times[name][camera.row], seed)
        stored = camera.load()
        assert isinstance(stored, bytes)
        return hash63(stored, seed)


def catalogue_path(shard: str) -> str:
    """Where the list of a shard's pictures is."""
    return f"{CATALOGUE}/{shard}.npy"


def read_catalogue(store: Store, shard: str) -> Records:
    """A shard's pictures, or none if their list is missing or damaged."""
    try:
        entries: Records = np.load(io.BytesIO(store.read(catalogue_path(shard)))).astype(_ENTRY)
    except (FileNotFoundError, ValueError, TypeError, EOFError):
        return np.zeros(0, _ENTRY)
    return entries
