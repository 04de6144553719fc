"""When a video's frames are shown, and which of them belong to a clip."""

import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Clip
from robobake.transforms.source.rows.columns import Floats, Integers

_LEAST_SLOWNESS = 1.1  # a real clock makes a camera seem a little slower or faster than it is
_ROUNDING = 1e-4  # seconds; timestamps are float32


class Timeline(Struct, frozen=True):
    """The times of a video's frames in seconds, in order."""

    listed: Floats  # by the header
    present: int  # how many of them the file holds, which is fewer if it is cut short
    interval: float  # the usual time between two

    @classmethod
    def of(cls, listed: Floats, present: int, rate: float) -> "Timeline":
        """`rate` is the declared one, for a video too short to show its own."""
        intervals = np.diff(listed)
        usual = np.sort(intervals)[len(intervals) // 2] if len(intervals) else 0
        return cls(listed, present, float(usual) or 1 / rate)

    @property
    def times(self) -> Floats:
        """Those of the frames that the file holds."""
        return self.listed[: self.present]

    def is_slower_than(self, fps: float) -> bool:
        """Whether the camera took fewer pictures a second than that."""
        return self.interval * fps > _LEAST_SLOWNESS

    def frames_of(self, clip: Clip, rows: int, fps: float) -> range:
        """The numbers of the listed frames that the episode table gives to a clip."""
        first = self._frame_from(clip.start, fps)
        stop = self._frame_from(clip.end, fps)
        if stop - first == rows:
            return range(first, stop)
        # Some tools end a clip at its last frame, or by the nominal rate. No frame is ever taken from the next clip.
        limit = self._frame_from(clip.next_start, fps)
        if limit - first == rows:
            return range(first, limit)
        ends_at_last_row = abs((clip.end - clip.start) * fps - (rows - 1)) < 0.5
        if stop < limit and (ends_at_last_row or stop - first == rows - 1 or stop + 1 == limit):
            stop += 1
        return range(first, stop)

    def _frame_from(self, time: float, fps: float) -> int:
        """The frame that an inexact time in the episode table means, or else the next one."""
        following = int(np.searchsorted(self.listed, time))
        if following == 0:
            return following
        behind = time - self.listed[following - 1]
        ahead = self.listed[following] - time if following < len(self.listed) else np.inf
        return following - 1 if behind < min(ahead, self.interval / 2, 0.5 / fps) else following


def nearest_frames(frame_times: Floats, times: Floats) -> Integers:
    """For each of `times`, the position of the nearest of `frame_times`. Of two that are as near, the earlier."""
    halfway = (frame_times[:-1] + frame_times[1:]) / 2
    return np.searchsorted(halfway, times - _ROUNDING)
