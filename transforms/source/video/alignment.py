"""Pairing an episode's rows with a camera's video frames, from the frames' times alone."""

import numpy as np
from numpy.typing import NDArray

from robobake.schemas.dataset import Clip
from robobake.schemas.errors import EpisodeError
from robobake.transforms.source.rows.columns import Floats
from robobake.transforms.source.rows.frames import Frames
from robobake.transforms.source.video.packets import SAME_TIME
from robobake.transforms.source.video.shared_videos import check_place, check_room
from robobake.transforms.source.video.timeline import Timeline, nearest_frames


class Alignment:
    """One episode's rows, and its clip of one video."""

    def __init__(self, timeline: Timeline, clip: Clip, frames: Frames, fps: float) -> None:
        self._timeline = timeline
        self._clip = clip
        self._frame_index = frames.frame_index
        self._fps = fps
        self._wanted = clip.start + frames.timestamp
        self._rows = len(self._wanted)
        self._numbers = timeline.frames_of(clip, self._rows, fps)
        self._pictures = timeline.times[self._numbers.start : self._numbers.stop]

    def frame_times(self, align_frames: str) -> Floats:
        """For each row, the time in the video at which its picture is."""
        clip = self._clip
        if clip.overlaps is not None:
            raise EpisodeError(
                f"episode {clip.overlaps} also starts at {clip.start:.3f} s of {clip.path}, as a faulty merge leaves "
                "it. Correct from_timestamp in the episode table.",
                "no such frame",
            )
        if clip.sharing:
            check_room(self._timeline, clip, clip.sharing, self._fps)
        if not len(self._pictures):
            raise self._error(0, self._nothing_near(0))
        if clip.sharing:
            check_place(self._timeline, clip, clip.sharing, self._numbers, self._fps)
        if align_frames == "position":
            return self._by_position()
        return self._by_nearest() if align_frames == "nearest" else self._by_time()

    @property
    def has_spare_frames(self) -> bool:
        """Whether the clip, or the video that it shares, goes on for longer than the rows can account for."""
        sharing = self._clip.sharing
        if sharing and self._outlasts(len(self._timeline.listed), sharing.rows):
            return True
        return self._outlasts(len(self._pictures), self._rows)

    def _outlasts(self, pictures: int, rows: int) -> bool:
        interval = self._timeline.interval
        spare_seconds = pictures * interval - rows / self._fps
        return pictures != rows and spare_seconds > max(interval, 1 / self._fps) - SAME_TIME

    def _by_position(self) -> Floats:
        if not self._has_a_picture_for_each_row:
            raise EpisodeError(
                f"--align-frames position needs a frame for each row, but there are {self._rows} rows and "
                f"{len(self._pictures)} frames in {self._clip.path}. Restore the video, or correct the episode table.",
                "no such frame",
            )
        return self._pictures

    def _by_time(self) -> Floats:
        """Follow the rows' timestamps, provided that each leads to a different picture of the clip."""
        # The whole video is searched, as it will be when the pictures are read.
        times = self._timeline.times
        around = slice(max(self._numbers.start - 1, 0), self._numbers.stop + 1)
        numbers = around.start + nearest_frames(times[around], self._wanted)
        is_far = np.abs(times[numbers] - self._wanted) >= 0.5 / self._fps
        is_missing = is_far | (numbers < self._numbers.start) | (numbers >= self._numbers.stop)
        is_repeat = np.diff(numbers) <= 0
        if not is_missing.any() and not is_repeat.any():
            return self._wanted
        if self._is_slower and not self._beyond_reach().any():
            raise EpisodeError(
                f"{self._clip.path} has {1 / self._timeline.interval:.4g} frames a second, and the rows have "
                f"{self._fps:.4g}. --align-frames nearest lets a picture serve several rows.",
                "slower camera",
            )
        if is_missing.any():
            row = int(is_missing.argmax())
            raise self._error(row, self._nothing_near(row))
        row = int(is_repeat.argmax()) + 1
        timestamp = self._wanted[row] - self._clip.start
        raise self._error(row, f"has the timestamp {timestamp:.4f}, which would repeat a picture of {self._clip.path}")

    def _by_nearest(self) -> Floats:
        """Let a picture serve several rows, but never stand in for one that is lost."""
        if self._has_a_picture_for_each_row and self._timeline.is_slower_than(self._fps):
            self._by_time()  # a frame for each row means that the video's rate is wrong, not that the camera is slow
        is_missing = self._beyond_reach()
        if is_missing.any():
            row = int(is_missing.argmax())
            raise self._error(row, self._nothing_near(row))
        return self._nearest_pictures()

    @property
    def _has_a_picture_for_each_row(self) -> bool:
        return len(self._pictures) == len(self._numbers) == self._rows

    @property
    def _is_slower(self) -> bool:
        """Any shortfall in the rate counts, since in a long episode it adds up to a frame."""
        return len(self._pictures) < self._rows and self._timeline.interval > 1 / self._fps + SAME_TIME

    def _nearest_pictures(self) -> Floats:
        return self._pictures[nearest_frames(self._pictures, self._wanted)]

    def _beyond_reach(self) -> NDArray[np.bool_]:
        """For each row, whether the camera should have taken a nearer picture than any that the clip has."""
        interval = self._timeline.interval
        reach = max(interval - SAME_TIME, 0.5 / self._fps)
        if len(self._pictures) == len(self._numbers):
            # Lowering a video's rate rounds its length to whole frames, which can leave the last rows further off.
            reach = max(reach, 1.5 * interval - 1 / self._fps + SAME_TIME)
        return np.abs(self._nearest_pictures() - self._wanted) >= reach

    def _nothing_near(self, row: int) -> str:
        wanted = self._wanted[row]
        if not len(self._pictures):
            available = f"the episode has no frames there, and that video ends at {self._timeline.times[-1]:.3f} s"
        elif self._pictures[0] < wanted < self._pictures[-1]:
            available = f"the nearest frame there is at {self._nearest_pictures()[row]:.3f} s"
        else:
            available = f"the episode's frames there run from {self._pictures[0]:.3f} to {self._pictures[-1]:.3f} s"
        return f"wants the picture at {wanted:.3f} s of {self._clip.path}, but {available}"

    def _error(self, row: int, reason: str) -> EpisodeError:
        if self._has_a_picture_for_each_row:
            way_out = "There are as many pictures as rows, so --align-frames position pairs them in order."
        else:
            way_out = "If the video is cut short, fetch it again; if not, correct the timestamps or the episode table."
        return EpisodeError(f"frame {self._frame_index[row]} {reason}. {way_out}", "no such frame")
