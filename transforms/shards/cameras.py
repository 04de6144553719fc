"""One camera's pictures for some rows of an episode: borrowed from where they were encoded before, or else decoded."""

from collections.abc import Sequence

from msgspec import Struct

from robobake.schemas.hashing import hash63
from robobake.transforms.job import Job
from robobake.transforms.output.encoded import NOT_BORROWED
from robobake.transforms.output.held_pictures import PictureLocation, ReusablePictures
from robobake.transforms.pictures.encoder import PictureEncoder
from robobake.transforms.render.episode import RenderedEpisode
from robobake.transforms.source.cameras.access import Camera, open_camera
from robobake.transforms.source.open_files import OpenFiles


class Picture(Struct, frozen=True, gc=False):
    """A finished JPEG or PNG. One that is borrowed has no `data` yet, but a `file` and an `offset`."""

    key: int
    checksum: int
    size: int
    data: bytes = b""
    file: int = NOT_BORROWED
    offset: int = 0

    @classmethod
    def borrowed(cls, key: int, location: PictureLocation) -> "Picture":
        """Its bytes are fetched, and checked, when its shard is assembled."""
        return cls(key, location.checksum, location.size, b"", location.file, location.offset)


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
        for row in rows:
            key = self._reusable.known_keys.get((camera_number, row))
            if key is not None:
                self._pictures[row] = Picture.borrowed(key, self._reusable.by_key[key])
        lacking = [row for row in rows if row not in self._pictures]
        if lacking:
            self._read_source(lacking)
        return self._pictures

    def _read_source(self, rows: Sequence[int]) -> None:
        """Encode the rows' pictures, but for those whose keys show that they are held somewhere."""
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
                location = self._locate(camera, key)
                if location:
                    self._pictures[row] = Picture.borrowed(key, location)
                    continue
                if last and last.key == key:  # an empty slot, or a camera that is slower than the rows
                    self._pictures[row] = last
                    continue
                source = camera.load()
                data = encoder.from_stored(source) if isinstance(source, bytes) else encoder.from_video(source)
                last = Picture(key, hash63(data), len(data), data)
                self._pictures[row] = last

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
