"""How large samples will be, before any is encoded."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from robobake.schemas.dataset import Feature
from robobake.schemas.sample import Member
from robobake.schemas.settings import Pictures, Settings
from robobake.transforms.output.tar import member_bytes

_PICTURE_HEADER_BYTES = 600
_NPY_HEADER_BYTES = 128


class SampleSize(Struct, frozen=True):
    """The bytes that one sample takes in a tar, apart from its JSON, which rendering measures."""

    pictures: int  # an estimate
    arrays: int

    @classmethod
    def estimate(cls, members: Sequence[Member], features: Mapping[str, Feature], settings: Settings) -> "SampleSize":
        """From the metadata alone."""
        pictures = 0
        arrays = 0
        for member in members:
            if member.kind == "json":
                continue
            feature = features[member.feature]
            window = settings.windows.get(member.feature)
            steps = len(window.offsets) if window else 1
            if member.is_picture:
                pixels = math.prod(settings.pictures.fit(*feature.size))
                pixel_bytes = int(pixels * _bytes_per_pixel(member, settings.pictures.for_camera(*feature.size)))
                pictures += member_bytes(_PICTURE_HEADER_BYTES + pixel_bytes)
            else:
                step_bytes = 1 if member.kind == "padding" else feature.row_bytes
                arrays += member_bytes(_NPY_HEADER_BYTES + steps * step_bytes)
        return cls(pictures, arrays)

    @property
    def total(self) -> int:
        """Pictures and arrays."""
        return self.pictures + self.arrays


def _bytes_per_pixel(member: Member, pictures: Pictures) -> float:
    """As measured on footage of robot arms."""
    if member.kind == "depth":
        return 0.6
    if pictures.image_format == "png":
        return 1.2
    assert pictures.quality is not None
    full_colour = 1.3 if pictures.subsampling == "444" else 1
    # At the highest quality, footage takes 1.3 bytes and a simulator's flat colours 0.15, so the guess is between.
    return min(0.67 / math.pow(101 - pictures.quality, 0.6) * full_colour, 0.5)
