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
_FIELD = re.compile(r"\{(?:video_key|(?:chunk_index|file_index|episode_chunk|episode_index)(?::0?\d?d?)?)\}")
_NEEDLESS_SEPARATORS = re.compile(r"^(\./)+|(?<=/)/+")
# The root, a home folder, a drive or protocol, a parent folder, or a null byte.
_LEADS_OUTSIDE = re.compile(r"^/|^~|^\w+:|(^|/)\.\.(/|$)|\0")


class PathTemplate:
    """`data_path` or `video_path`, which must stay inside the dataset."""

    def __init__(self, text: str, key: str) -> None:
        self._key = key
        self._text = _NEEDLESS_SEPARATORS.sub("", text.replace("\\", "/"))
        self._literals = _FIELD.split(self._text)  # the text around the fields
        if _LEADS_OUTSIDE.search(self._text):
            raise self._error("leads outside the dataset. Make it relative to the dataset's folder")
        if any("{" in literal or "}" in literal for literal in self._literals):
            raise self._error(
                "has an unknown field. Use video_key, chunk_index, file_index, episode_chunk or episode_index"
            )
        self._pattern = re.compile(r"\d+".join(re.escape(literal) for literal in self._literals))

    @property
    def folder(self) -> str:
        """The deepest folder that holds all its files."""
        return self._literals[0].rpartition("/")[0]

    @property
    def per_episode(self) -> bool:
        """Whether each episode has a file to itself."""
        return "{episode_index" in self._text

    def matches(self, path: str) -> bool:
        """Whether `path` is this template with a number in each field."""
        return self._pattern.fullmatch(path) is not None

    def fill(self, fields: Mapping[str, object]) -> str:
        """The path with these values in its fields."""
        try:
            return self._text.format_map(fields)
        except KeyError as missing:
            raise self._error(f"needs {missing}, which the episode table does not give. Restore the table") from None

    def _error(self, reason: str) -> RobobakeError:
        return RobobakeError(f"meta/info.json: {self._key} {self._text!r} {reason}.", "metadata")


class Layout:
    """Where one dataset keeps its files, with the defaults of its version for what `info.json` leaves out."""

    def __init__(self, info: Info) -> None:
        self.major_version = int(info.codebase_version.lstrip("v")[0])
        self.data_path = PathTemplate(info.data_path or _DEFAULT_DATA_PATHS[self.major_version], "data_path")
        self.video_path = PathTemplate(info.video_path or _DEFAULT_VIDEO_PATHS[self.major_version], "video_path")
        self._episodes_per_chunk = info.chunks_size or _DEFAULT_EPISODES_PER_CHUNK

    def folders(self, *, with_videos: bool) -> list[str]:
        """The folders to list in order to find the data files, and the videos if they are wanted."""
        folders = {self.data_path.folder}
        if with_videos:
            folders.add(self.video_path.folder)
        return sorted(folders)

    def episode_fields(self, episode: int) -> dict[str, object]:
        """The values for a template that follow from an episode's index alone."""
        return {"episode_index": episode, "episode_chunk": episode // self._episodes_per_chunk}
