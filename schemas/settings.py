"""Everything but the recipe and the source that decides what a build holds."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from robobake.schemas.errors import RobobakeError

MAX_SIDE = 8192
MAX_WINDOW_STEPS = 4096
MAX_CAMERA_WINDOW_STEPS = 64

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Offset = Annotated[int, Meta(gt=-(10**6), lt=10**6)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Pictures(Struct, frozen=True, kw_only=True):
    """How pictures are sized and encoded."""

    image_format: Literal["jpg", "png"] = "jpg"
    quality: Annotated[int, Meta(ge=1, le=100)] = 95
    subsampling: Literal["420", "444"] = "420"
    size: tuple[Side, Side] | None = None  # width, height
    max_side: Side | None = None

    def fit(self, width: int, height: int) -> tuple[int, int]:
        """The size at which a recorded picture is written."""
        if self.size:
            return self.size
        scale = min(1.0, self.max_side / max(width, height)) if self.max_side else 1.0
        return max(1, round(width * scale)), max(1, round(height * scale))


class Window(Struct, frozen=True):
    """Offsets from a sample's frame, counted in recorded frames, as a Python range."""

    start: Offset
    stop: Offset
    step: Offset = 1

    @property
    def offsets(self) -> range:
        return range(self.start, self.stop, self.step)


class Settings(Struct, frozen=True, kw_only=True):
    """The options of `robobake build`, under the same names. None means all, or the default."""

    name: str | None = None
    rephrase_tasks: bool = False
    keep: Literal["all", "matched", "targets"] = "all"
    cameras: tuple[str, ...] | None = None
    features: tuple[str, ...] | None = None
    pictures: Pictures = Pictures()
    windows: dict[str, Window] = {}
    episodes: tuple[tuple[Count, Count], ...] | None = None  # half-open ranges
    stride: Annotated[int, Meta(ge=1, lt=2**31)] = 1
    val: Annotated[float, Meta(gt=0, lt=1)] | None = None
    shards: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    seed: Count = 0
    shuffle: bool = True
    align_frames: Literal["time", "position"] = "time"
    skip_bad_episodes: bool = False

    def check(self) -> None:
        """Refuse values that are out of range whatever the dataset."""
        try:
            msgspec.convert(msgspec.to_builtins(self), Settings)
        except msgspec.ValidationError as error:
            reason, _, path = str(error).partition(" - at `$.")
            field = path.removeprefix("pictures.").replace("windows", "window").partition("[")[0].rstrip("`")
            raise RobobakeError(f"--{field.replace('_', '-')} is out of range. {reason}.") from None
        if self.pictures.size and self.pictures.max_side:
            raise RobobakeError("Give --size or --max-side, not both.")
        for name, window in self.windows.items():
            if not window.step or not 0 < len(window.offsets) <= MAX_WINDOW_STEPS:
                raise RobobakeError(f"--window {name} must have 1 to {MAX_WINDOW_STEPS} steps, as in 0:50 or -2:1.")
