"""Everything but the recipe and the source that decides what a build holds."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, structs

from robobake.schemas.conditions import Condition, Idle
from robobake.schemas.errors import RobobakeError
from robobake.schemas.reshaping import Reshaping

MAX_SIDE = 8192
MAX_WINDOW_STEPS = 4096
MAX_CAMERA_WINDOW_STEPS = 64
_OFFSET_LIMIT = 10**6
PART_SAMPLES = 250_000
_MAX_PART_SAMPLES = 10_000_000
_SMALL_SIDE = 160
_MAX_SHARDS = 1_000_000  # their numbers have six digits
_MAX_INT64 = 2**63 - 1

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Offset = Annotated[int, Meta(gt=-_OFFSET_LIMIT, lt=_OFFSET_LIMIT)]
Count = Annotated[int, Meta(ge=0, le=_MAX_INT64)]


class Pictures(Struct, frozen=True, kw_only=True):
    """How pictures are sized and encoded."""

    image_format: Literal["jpg", "png"] = "jpg"
    quality: Annotated[int, Meta(ge=1, le=100)] | None = None  # these two: None leaves it to `for_camera`
    subsampling: Literal["420", "444"] | None = None
    size: tuple[Side, Side] | None = None  # width, height
    max_side: Side | None = None

    def for_camera(self, width: int, height: int) -> "Pictures":
        """With the defaults for a camera of this size. In a small picture, JPEG's losses cover whole objects."""
        if max(self.fit(width, height)) <= _SMALL_SIDE:
            return structs.replace(self, quality=self.quality or 100, subsampling=self.subsampling or "444")
        return self.with_usual_jpeg()

    def with_usual_jpeg(self) -> "Pictures":
        """With the defaults for pictures that are not small."""
        return structs.replace(self, quality=self.quality or 95, subsampling=self.subsampling or "420")

    def fit(self, width: int, height: int) -> tuple[int, int]:
        """The size at which a recorded picture is written."""
        if self.size:
            return self.size
        scale = 1.0
        if self.max_side:
            scale = min(scale, self.max_side / max(width, height))  # never enlarged
        return max(1, round(width * scale)), max(1, round(height * scale))


class Window(Struct, frozen=True):
    """Offsets from a sample's frame, counted in recorded frames, as a Python range."""

    start: Offset
    stop: Offset
    step: Offset = 1

    @property
    def offsets(self) -> range:
        """Every step of the window, where 0 is the sample's own frame."""
        return range(self.start, self.stop, self.step)


class LabelFile(Struct, frozen=True, omit_defaults=True):
    """A file given to `--annotations`, once it has been read. Nothing here says where it was."""

    name: str
    checksum: str
    compressed: bytes = b""  # its content, which a cluster's workers could not fetch, and which no build keeps


class Settings(Struct, frozen=True, kw_only=True):
    """The options of `robobake build`, under the same names. None means all, or the default."""

    name: str | None = None
    annotations: tuple[str | LabelFile, ...] = ()  # a path or a URL, until the source is opened
    language: tuple[tuple[str, str], ...] = ()  # a style and a column
    imports: bool = True
    rephrase_tasks: bool = False
    render_unannotated: bool = False
    keep: Literal["all", "matched", "targets"] = "all"
    cameras: tuple[str, ...] | None = None
    features: tuple[str, ...] | None = None
    pictures: Pictures = Pictures()
    windows: dict[str, Window] = {}
    episodes: tuple[tuple[Count, Count], ...] | None = None  # half-open ranges
    exclude_episodes: tuple[tuple[Count, Count], ...] = ()
    where: tuple[Condition, ...] = ()
    drop_idle: Idle | None = None
    max_repeats: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    stride: Annotated[int, Meta(ge=1, lt=2**31)] = 1
    val: Annotated[float, Meta(gt=0, lt=1)] | None = None
    shards: Annotated[int, Meta(ge=1, le=_MAX_SHARDS)] | None = None
    part_samples: Annotated[int, Meta(ge=1, le=_MAX_PART_SAMPLES)] = PART_SAMPLES
    seed: Count = 0
    shuffle: bool = True
    align_frames: Literal["time", "position", "nearest"] = "time"
    skip_bad_episodes: bool = False
    reshaping: Reshaping | None = None  # no option, but the dataset's entry in a mixture file

    @property
    def label_files(self) -> list[LabelFile]:
        """The `annotations` that have been read, which is all of them in an open source."""
        return [file for file in self.annotations if isinstance(file, LabelFile)]

    def excludes(self, episode: int) -> bool:
        """Whether `--exclude-episodes` names it."""
        return any(start <= episode < stop for start, stop in self.exclude_episodes)

    def as_published(self) -> "Settings":
        """As a job and its manifest hold them: with neither the place nor the content of a label file."""
        return structs.replace(
            self, annotations=tuple(LabelFile(file.name, file.checksum) for file in self.label_files)
        )

    def check(self) -> None:
        """Refuse values that are out of range whatever the dataset."""
        try:
            # Making a struct checks nothing; converting plain data to one checks every limit above.
            msgspec.convert(msgspec.to_builtins(self), Settings)
        except msgspec.ValidationError as error:
            raise _out_of_range(error) from None
        if self.pictures.size and self.pictures.max_side:
            raise RobobakeError("Give --size or --max-side, not both.")
        for name, window in self.windows.items():
            if not window.step or not 0 < len(window.offsets) <= MAX_WINDOW_STEPS:
                raise RobobakeError(f"--window {name} must have 1 to {MAX_WINDOW_STEPS} steps, as in 0:50 or -2:1.")


def _out_of_range(error: msgspec.ValidationError) -> RobobakeError:
    """Reword "Expected `int` >= 1 - at `$.pictures.size[0]`" in terms of the option, here `--size`."""
    reason, _, path = str(error).partition(" - at `$.")
    field, _, _ = path.removeprefix("pictures.").rstrip("`").replace(".", "[").partition("[")
    option = field.replace("windows", "window").replace("_", "-")
    return RobobakeError(f"--{option} is out of range. {reason}.")
