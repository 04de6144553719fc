"""One camera's pictures for some rows of an episode: copied from wherever they were encoded before, or else decoded."""

from collections.abc import Sequence

from msgspec import Struct

from robobake.schemas.hashing import hash63
from robobake.transforms.job import Job
from robobake.transforms.output.held_pictures import PictureLocation, ReusablePictures, fetch_pictures
from robobake.transforms.pictures.encoder import PictureEncoder
from robobake.transforms.render.episode import RenderedEpisode
from robobake.transforms.source.cameras.access import Camera, open_camera
from robobake.transforms.source.open_files import OpenFiles


class Picture(Struct, frozen=True, gc=False):
    """A finished JPEG or PNG."""

    data: bytes | memoryview
    key: int
    checksum: int
    is_reused: bool


class CameraPictures:
    """Makes the pictures of one camera in one episode. The source is opened only for those that need it."""

    def __init__(
        self, job: Job, episode: RenderedEpisode, name: str, reusable: ReusablePictures, open_files: OpenFiles
    ) -> None:
        self._job = job
        self._episode = episode
        self._name = name
        self._reusable = reusable
        self._open_files = open_files
        self._pictures: dict[int, Picture] = {}

    def of_rows(self, rows: Sequence[int]) -> dict[int, Picture]:
        """`rows` must ascend."""
        camera_number = list(self._job.dataset.cameras).index(self._name)
        known = {row: self._reusable.known_keys.get((camera_number, row)) for row in rows}
        self._copy({row: (key, self._reusable.by_key[key]) for row, key in known.items() if key is not None})
        self._copy(self._read_source(self._lacking(rows), may_reuse=True))
        self._read_source(self._lacking(rows), may_reuse=False)  # those whose copies were damaged
        return self._pictures

    def _lacking(self, rows: Sequence[int]) -> list[int]:
        return [row for row in rows if row not in self._pictures]

    def _copy(self, wanted: dict[int, tuple[int, PictureLocation]]) -> None:
        copies = fetch_pictures({row: location for row, (_, location) in wanted.items()})
        for row, data in copies.items():
            key, location = wanted[row]
            self._pictures[row] = Picture(data, key, location.checksum, is_reused=True)

    def _read_source(self, rows: Sequence[int], may_reuse: bool) -> dict[int, tuple[int, PictureLocation]]:
        """Encode the rows' pictures, but for those that are held somewhere, which are returned with their keys."""
        held: dict[int, tuple[int, PictureLocation]] = {}
        if not rows:
            return held
        dataset = self._job.dataset
        episode = self._episode
        encoder = PictureEncoder(dataset.features[self._name], self._job.settings.pictures)
        last: Picture | None = None
        with open_camera(
            dataset, episode.pictures, self._name, episode.episode, episode.frame_index, self._open_files
        ) as camera:
            camera.expect(rows)
            for row in rows:
                key = camera.find(row)
                location = self._locate(camera, key) if may_reuse else None
                if location:
                    held[row] = (key, location)
                    continue
                if last and last.key == key:  # an empty slot, or a camera that is slower than the rows
                    self._pictures[row] = last
                    continue
                source = camera.load()
                data = encoder.from_stored(source) if isinstance(source, bytes) else encoder.from_video(source)
                last = Picture(data, key, hash63(data), is_reused=False)
                self._pictures[row] = last
        return held

    def _locate(self, camera: Camera, key: int) -> PictureLocation | None:
        location = self._reusable.by_key.get(key)
        stored_name = self._job.dataset.stored_camera(self._name)
        if stored_name is None or camera.is_turned:  # version 1 left a video as it was stored
            return location
        for version1 in self._reusable.version1:
            feature = self._job.dataset.features[self._name]
            version1_key = version1.of_picture(feature, self._episode.pictures, stored_name, camera)
            location = location or self._reusable.by_key.get(version1_key)
        return location
