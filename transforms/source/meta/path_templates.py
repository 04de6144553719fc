"""The templates in `info.json` that say where a dataset's data files and videos are."""

import re
from collections.abc import Mapping

from robobake.schemas.dataset import Info
from robobake.schemas.errors import RobobakeError

# LeRobot's defaults, by the dataset's major version.
_DEFAULT_DATA_PATHS = {
    2: "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    3: "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
}
_DEFAULT_VIDEO_PATHS = {
    2: "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    3: "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
_DEFAULT_EPISODES_PER_CHUNK = 1000

# A number may have a format such as `:03d`. Nothing else of Python's format language is let through.
_FIELD = re.compile(r"\{(?P<name>[A-Za-z]\w*)(?::(?P<format>0?\d?d?))?\}", re.ASCII)
NUMBER_FIELDS = ("chunk_index", "file_index", "episode_chunk", "episode_index")
CAMERA_FIELD = "video_key"
_NEEDLESS_SEPARATORS = re.compile(r"(?<![^/])(\./+)+|(?<=/)/+")
# The root, a home folder, a drive or protocol, a parent folder, or a null byte.
_LEADS_OUTSIDE = re.compile(r"^/|^~|^\w+:|(^|/)\.\.(/|$)|\0")


def path_inside(text: str) -> str | None:
    """A path as a store lists it, or None if it leads outside the dataset."""
    path = _NEEDLESS_SEPARATORS.sub("", text.replace("\\", "/"))
    return None if _LEADS_OUTSIDE.search(path) else path


class PathTemplate:
    """`data_path` or `video_path`, which must stay inside the dataset."""

    def __init__(self, text: str, key: str) -> None:
        self._key = key
        self._text = path_inside(text) or text
        if path_inside(text) is None:
            raise self.error("leads outside the dataset. Make it relative to the dataset's folder")
        if re.search("[{}]", _FIELD.sub("", self._text)):
            raise self.error(f"has an unknown field. Use {CAMERA_FIELD}, {', '.join(NUMBER_FIELDS)}")
        self.fields = list(dict.fromkeys(field["name"] for field in _FIELD.finditer(self._text)))
        self._pattern = self.pattern({})

    @property
    def folder(self) -> str:
        """The deepest folder that holds all its files."""
        return self._text.partition("{")[0].rpartition("/")[0]

    @property
    def per_episode(self) -> bool:
        """Whether each episode has a file to itself."""
        return "episode_index" in self.fields

    def pattern(self, values: Mapping[str, object]) -> re.Pattern[str]:
        """Matches the paths with these values in some fields. Each other field is a group of its name."""
        pieces = []
        seen = set()
        position = 0
        for field in _FIELD.finditer(self._text):
            name = field["name"]
            pieces.append(re.escape(self._text[position : field.start()]))
            position = field.end()
            if name in values:
                pieces.append(re.escape(_filled(field, values)))
                continue
            anything = "[0-9]+" if field["format"] or name in NUMBER_FIELDS else "[^/]+"
            pieces.append(anything if name in seen else f"(?P<{name}>{anything})")
            seen.add(name)
        return re.compile("".join(pieces) + re.escape(self._text[position:]))

    def matches(self, path: str) -> bool:
        """Whether `path` is this template with something in each field."""
        return self._pattern.fullmatch(path) is not None

    def episode_of(self, path: str) -> int | None:
        """The episode that a file is named for, if it is."""
        match = self._pattern.fullmatch(path) if self.per_episode else None
        return int(match["episode_index"]) if match else None

    def fill(self, values: Mapping[str, object]) -> str:
        """The path with these values in its fields. A field that has none stays as it is."""
        return _FIELD.sub(lambda field: _filled(field, values), self._text)

    def error(self, reason: str) -> RobobakeError:
        """Something that is wrong with the template."""
        return RobobakeError(f"meta/info.json: {self._key} {self._text!r} {reason}.", "metadata")


def _filled(field: re.Match[str], values: Mapping[str, object]) -> str:
    value = values.get(field["name"], field[0])
    return format(value, field["format"] or "") if isinstance(value, int) else str(value)


class Layout:
    """Where one dataset keeps its files, with the defaults of its version for what `info.json` leaves out."""

    def __init__(self, info: Info) -> None:
        self.major_version = int(info.codebase_version.lstrip("v")[0])
        self.data_path = PathTemplate(info.data_path or _DEFAULT_DATA_PATHS[self.major_version], "data_path")
        self.video_path = PathTemplate(info.video_path or _DEFAULT_VIDEO_PATHS[self.major_version], "video_path")
        self.fps = info.fps
        self.video_cameras = sum(feature.dtype == "video" for feature in info.features.values())
        self._episodes_per_chunk = info.chunks_size or _DEFAULT_EPISODES_PER_CHUNK

    def folders(self, *, with_videos: bool) -> list[str]:
        """The folders to list in order to find the data files, and the videos if they are wanted."""
        folders = {self.data_path.folder}
        if with_videos:
            folders.add(self.video_path.folder)
        return sorted(folders)

    def episode_fields(self, episode: int) -> dict[str, int]:
        """The values for a template that follow from an episode's index alone."""
        return {"episode_index": episode, "episode_chunk": episode // self._episodes_per_chunk}
