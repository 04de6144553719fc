"""How one dataset is brought into the shape that all the samples of a mixture have."""

from msgspec import Struct

from robobake.schemas.dataset import Feature

SLOT_PREFIX = "observation.images."


class ColumnSlice(Struct, frozen=True, omit_defaults=True):
    """A column of the dataset, or a range of its values, such as `action[0:7]`."""

    column: str  # its full key
    start: int | None = None
    stop: int | None = None


class Reshaping(Struct, frozen=True, kw_only=True):
    """Applied once, as the dataset is opened. After that, recipes, windows and annotations speak only of the result."""

    dataset: str  # its name in the mixture
    embodiment: str
    cameras: dict[str, str]  # the dataset's camera for each slot that it fills, both by their full keys
    empty_slots: dict[str, Feature] = {}  # the others, each with the shape of its black picture
    sources: dict[str, tuple[ColumnSlice, ...]]  # for each feature, what is joined to make it
    features: dict[str, Feature]  # each feature's dtype and shape, after padding
    widths: dict[str, int] = {}  # of each feature with one axis, before padding; known once the dataset is opened
