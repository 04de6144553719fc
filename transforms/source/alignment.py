"""Pairing an episode's rows with a camera's video frames, from the video's header alone."""

import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Clip
from robobake.schemas.errors import (
    EpisodeError,
)
from robobake.transforms.source.columns import Floats
from robobake.transforms.source.frames import Frames
from robobake.transforms.source.video import Video


class _Misfit(Struct, frozen=True):
    """A row that has no picture to itself."""

    row: int
    reason: str


class _ClipPictures(Struct, frozen=True):
    """When the first and the last picture of a clip are, in seconds of its video."""

    first: float
    last: float


def frame_times(video: Video, clip: Clip, frames: Frames, fps: float, align_frames: str) -> Floats:
    """For each row, the time in the video at which its picture is."""
    if clip.overlaps is not None:
        raise EpisodeError(
            f"episode {clip.overlaps} also starts at {clip.start:.3f} s of {clip.path}, as a faulty merge leaves it. "
            "Correct from_timestamp in the episode table.",
            "no such frame",
        )
    half_frame = 0.5 / fps
    if align_frames == "time":
        return _by_time(video, clip, frames, half_frame)
    times = video.times(clip.start - half_frame, clip.end - half_frame)
    if len(times) != len(frames.index):
        raise EpisodeError(
            f"--align-frames position needs a frame for each row, but there are {len(frames.index)} rows and "
            f"{len(times)} frames in {clip.path}. Restore the video, or correct the episode table.",
            "no such frame",
        )
    return np.array(times)


def _by_time(video: Video, clip: Clip, frames: Frames, half_frame: float) -> Floats:
    """Follow the rows' timestamps, provided that each leads to a different picture of the clip."""
    times = clip.start + frames.timestamp
    pictures = _ClipPictures(
        first=max(clip.start, video.first),
        last=min(clip.end - 1 / video.rate, video.last),
    )
    misfit = _first_outside(video, clip, pictures, times, half_frame)
    if misfit is None:
        misfit = _first_repeat(video, clip, pictures, times, frames)
    if misfit is None:
        return times

    picture_count = round((pictures.last - pictures.first) * video.rate) + 1
    if picture_count == len(times):
        way_out = "There are as many pictures as rows, so --align-frames position pairs them in order."
    else:
        way_out = "If the video is cut short, fetch it again; otherwise correct the timestamps or the episode table."
    raise EpisodeError(f"frame {frames.frame_index[misfit.row]} {misfit.reason}. {way_out}", "no such frame")


def _first_outside(
    video: Video, clip: Clip, pictures: _ClipPictures, times: Floats, half_frame: float
) -> _Misfit | None:
    is_early = times <= pictures.first - half_frame
    is_late = times >= pictures.last + half_frame
    rows = np.flatnonzero(is_early | is_late)
    if len(rows) == 0:
        return None
    row = int(rows[0])
    if clip.start <= video.last:
        last = max(pictures.first, pictures.last)
        available = f"the episode's frames there run from {pictures.first:.3f} to {last:.3f} s"
    else:
        available = f"that video ends at {video.last:.3f} s"
    return _Misfit(row, f"wants the picture at {times[row]:.3f} s of {clip.path}, but {available}")


def _first_repeat(video: Video, clip: Clip, pictures: _ClipPictures, times: Floats, frames: Frames) -> _Misfit | None:
    picture_numbers = np.rint((times - pictures.first) * video.rate)
    rows = np.flatnonzero(np.diff(picture_numbers) <= 0) + 1
    if len(rows) == 0:
        return None
    row = int(rows[0])
    return _Misfit(row, f"has the timestamp {frames.timestamp[row]:.4f}, which would repeat a picture of {clip.path}")
