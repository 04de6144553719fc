"""Each dataset's decoder, which needs facts that only its own manifest has, such as its tasks and tools."""

from collections.abc import Sequence

from robobake.loaders.contents import DrawnDataset
from robobake.loaders.formats import FORMATS, Format
from robobake.loaders.normalization import Normalizer
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest


class Decoders:
    """Makes them as they are needed. Without `decode`, they leave colour pictures as they are stored."""

    def __init__(
        self,
        reader: BuildReader,
        format: str,
        cameras: Sequence[str] | None,
        normalizer: Normalizer | None,
        decode: bool = True,
    ) -> None:
        if format not in FORMATS:
            raise RobobakeError(unknown("format", format, FORMATS))
        if normalizer and format == "chat":
            raise RobobakeError("The chat format has no numbers to normalize. Use the raw or the lerobot format.")
        if not decode and format == "chat":
            raise RobobakeError(
                "A processor takes decoded pictures. For `decode=False`, use the raw or lerobot format."
            )
        self._reader = reader
        self._decode = decode
        self._format = FORMATS[format]
        self._cameras = cameras
        self._normalizer = normalizer
        self._by_folder: dict[str, Format] = {}

    def get(self, dataset: DrawnDataset, manifest: Manifest | None = None) -> Format:
        """Give its `manifest` if that has been read already."""
        if dataset.folder not in self._by_folder:
            self._by_folder[dataset.folder] = self._make(dataset, manifest)
        return self._by_folder[dataset.folder]

    def for_each(self, datasets: Sequence[DrawnDataset]) -> list[Format]:
        """In the same order. A remote store is asked for all the missing manifests at once."""
        missing = {dataset.folder: dataset for dataset in datasets if dataset.folder not in self._by_folder}
        self._reader.each(self.get, list(missing.values()))
        return [self._by_folder[dataset.folder] for dataset in datasets]

    def _make(self, dataset: DrawnDataset, manifest: Manifest | None) -> Format:
        manifest = manifest or self._reader.listed_manifest(dataset.folder, dataset.fingerprint)
        scalings = self._normalizer.scalings(dataset.name) if self._normalizer else {}
        return self._format(manifest, self._cameras, scalings, self._decode)
