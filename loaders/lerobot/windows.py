"""Giving a build's samples the windows that a policy wants, whichever ones they were built with.

A sample is put together as a build with those windows would have stored it, and then decoded like any other.
"""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, structs

from robobake.loaders.formats import LeRobotFormat, Sample
from robobake.loaders.lerobot.index import rows_at
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.manifest import Manifest
from robobake.schemas.packing import Array
from robobake.schemas.part import columns_dtype
from robobake.schemas.sample import name_members
from robobake.schemas.settings import Window
from robobake.schemas.table import Records


class _Picture(Struct, frozen=True):
    """Where one of an item's pictures comes from."""

    suffix: str
    stored_suffix: str
    neighbour: int  # how many frames away the sample that holds it is


class _Values(Struct, frozen=True):
    """Where one of an item's arrays comes from."""

    suffix: str
    field: str | None  # of the columns file; None for a mask of padding
    steps: slice | int  # among `Windows.offsets`


class Windows:
    """How the items of one build are made."""

    def __init__(
        self, manifest: Manifest, wanted: Mapping[str, Sequence[int]], task_indices: Mapping[str, int]
    ) -> None:
        """`wanted` has the offsets of each feature with a window, in frames."""
        for feature in wanted:
            if feature not in manifest.features:
                raise RobobakeError(unknown("feature", feature, manifest.features)).at("delta_timestamps")
        self.name = manifest.source.name
        self.dtype = columns_dtype(manifest.members, manifest.features)
        as_wanted = _with_windows(manifest, wanted, task_indices)
        self._format = LeRobotFormat(as_wanted, cameras=None, scalings={})

        offsets = [0]
        steps: dict[str, slice] = {}
        for feature, window in wanted.items():
            steps[feature] = slice(len(offsets), len(offsets) + len(window))
            offsets += window
        self.offsets: Array = np.array(offsets)  # the sample's own, and then each window's

        fields = {member.feature: member.suffix for member in manifest.members if member.kind == "array"}
        self._values = []
        self._pictures = []
        self.neighbours: dict[int, str] = {}  # by the offset of each other sample that an item needs: a camera
        for member in as_wanted.members[1:]:
            if not member.is_picture:
                field = fields[member.feature] if member.kind == "array" else None
                self._values.append(_Values(member.suffix, field, steps.get(member.feature, 0)))
                continue
            offset = 0 if member.offset is None else wanted[member.feature][member.offset]
            picture = _find_picture(manifest, member.feature, offset, member.suffix)
            self._pictures.append(picture)
            if picture.neighbour:
                self.neighbours[picture.neighbour] = member.feature

    def item(self, record: np.void, frames: Records, samples: Mapping[int, Sample]) -> Sample:
        """`frames` are the columns' records at `offsets`. `samples` are its own and its neighbours, by offset."""
        is_padding = rows_at(record, self.offsets) != record["row"] + self.offsets
        sample = {"json": samples[0]["json"]}
        for picture in self._pictures:
            sample[picture.suffix] = samples[picture.neighbour][picture.stored_suffix]
        for values in self._values:
            array = is_padding if values.field is None else frames[values.field]
            sample[values.suffix] = _npy_file(array[values.steps])
        return self._format(sample)


def lacking_picture(name: str, camera: str, offset: int, reason: str) -> RobobakeError:
    """The error for a picture that the policy wants, and that the build of this name does not hold."""
    return RobobakeError(
        f"The policy wants the picture of {camera} at offset {offset}, and the build of {name} {reason}. Build it "
        "with every frame and no --window of that camera, or with a --window that has all of the policy's offsets."
    )


def _with_windows(manifest: Manifest, wanted: Mapping[str, Sequence[int]], task_indices: Mapping[str, int]) -> Manifest:
    """A window's members are named by their place in it, since a policy's offsets need not be evenly spaced."""
    windows = {feature: Window(0, len(offsets)) for feature, offsets in wanted.items()}
    settings = structs.replace(manifest.settings, windows=windows)
    tasks = {task_indices[task]: task for task in manifest.tasks.values()}
    return structs.replace(manifest, settings=settings, members=name_members(manifest.features, settings), tasks=tasks)


def _find_picture(manifest: Manifest, camera: str, offset: int, suffix: str) -> _Picture:
    members = [member for member in manifest.members if member.is_picture and member.feature == camera]
    stored = {member.offset or 0: member.suffix for member in members}
    if offset in stored:
        return _Picture(suffix, stored[offset], neighbour=0)
    if 0 not in stored:
        raise lacking_picture(manifest.source.name, camera, offset, "has a --window without it")
    return _Picture(suffix, stored[0], neighbour=offset)


def _npy_file(array: Array) -> memoryview:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getbuffer()
