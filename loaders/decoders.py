"""Each dataset's decoder, which needs facts that only its own manifest has, such as its tasks and tools."""

from collections.abc import Sequence

from robobake.loaders.contents import DrawnDataset
from robobake.loaders.formats import FORMATS, Format
from robobake.loaders.normalization import Normalizer
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest

_KEPT = 64


class Decoders:
    """Makes them as they are needed, and keeps those that were used last."""

    def __init__(
        self, reader: BuildReader, format: str, cameras: Sequence[str] | None, normalizer: Normalizer | None
    ) -> None:
        if format not in FORMATS:
            raise RobobakeError(unknown("format", format, FORMATS))
        if normalizer and format == "chat":
            raise RobobakeError("The chat format has no numbers to normalize. Use the raw or the lerobot format.")
        self._reader = reader
        self._format = FORMATS[format]
        self._cameras = cameras
        self._normalizer = normalizer
        self._by_folder: dict[str, Format] = {}  # in the order of their last use

    def get(self, dataset: DrawnDataset, manifest: Manifest | None = None) -> Format:
        """Give its `manifest` if that has been read already."""
        decoder = self._by_folder.pop(dataset.folder, None) or self._make(dataset, manifest)
        if len(self._by_folder) == _KEPT:
            del self._by_folder[next(iter(self._by_folder))]
        self._by_folder[dataset.folder] = decoder
        return decoder

    def _make(self, dataset: DrawnDataset, manifest: Manifest | None) -> Format:
        manifest = manifest or self._reader.manifest(dataset.folder)
        if manifest.fingerprint != dataset.fingerprint:
            raise RobobakeError(
                f"{dataset.folder} is not the build that the mixture's manifest lists. "
                "Run `robobake update` with the mixture file, and open the mixture again."
            )
        scalings = self._normalizer.scalings(dataset.name) if self._normalizer else {}
        return self._format(manifest, self._cameras, scalings)
