"""Pairing an episode's rows with a camera's video frames, from the video's header alone."""

import numpy as np

from robobake.schemas.dataset import Clip
from robobake.schemas.errors import RobobakeError
from robobake.transforms.source.columns import Floats
from robobake.transforms.source.frames import Frames
from robobake.transforms.source.opening import Dataset
from robobake.transforms.source.video import Video, open_video


def frame_times(dataset: Dataset, camera: str, clip: Clip, frames: Frames, align_frames: str) -> Floats:
    """For each row, the time in the video at which its picture is."""
    if clip.file is None:
        if camera in dataset.absent_cameras:
            others = ",".join(name for name in dataset.info.cameras if name not in dataset.absent_cameras)
            way_out = (
                f"Leave it out with --cameras {others}."
                if others
                else "Fetch them, or use --no-images (see --cameras)."
            )
            raise RobobakeError(
                f"this camera is declared but has no files, such as {clip.path}. {way_out}", "missing video"
            )
        way_out = "Finish the download, or choose other episodes with --episodes or other cameras with --cameras."
        raise RobobakeError(f"{clip.path} is missing. {way_out}", "missing video")
    if clip.overlaps is not None:
        reason = (
            f"episode {clip.overlaps} also starts at {clip.start:.3f} s of {clip.path}, as a faulty merge leaves it"
        )
        raise RobobakeError(f"{reason}. Correct from_timestamp in the episode table.", "no such frame")
    with open_video(dataset.store, clip, dataset.features[camera], dataset.info.fps) as video:
        half = 0.5 / dataset.info.fps
        if align_frames == "time":
            return _by_time(video, clip, frames, half)
        times = video.times(clip.start - half, clip.end - half)
    if len(times) != len(frames.index):
        raise RobobakeError(
            f"--align-frames position needs a frame for each row, but there are {len(frames.index)} rows and "
            f"{len(times)} frames in {clip.path}. Restore the video, or correct the episode table.",
            "no such frame",
        )
    return np.array(times)


def _by_time(video: Video, clip: Clip, frames: Frames, half: float) -> Floats:
    times = clip.start + frames.timestamp
    first, last = max(clip.start, video.first), min(clip.end - 1 / video.rate, video.last)
    if len(outside := np.flatnonzero((times <= first - half) | (times >= last + half))):
        row = outside[0]
        reason = f"wants the picture at {times[row]:.3f} s of {clip.path}, but " + (
            f"the episode's frames there run from {first:.3f} to {max(first, last):.3f} s"
            if clip.start <= video.last
            else f"that video ends at {video.last:.3f} s"
        )
    elif len(repeats := np.flatnonzero(np.diff(np.rint((times - first) * video.rate)) <= 0)):
        row = repeats[0] + 1
        reason = f"has the timestamp {frames.timestamp[row]:.4f}, which would repeat a picture of {clip.path}"
    else:
        return times
    if round((last - first) * video.rate) + 1 == len(times):
        way_out = "There are as many pictures as rows, so --align-frames position pairs them in order."
    else:
        way_out = "If the video is cut short, fetch it again; otherwise correct the timestamps or the episode table."
    raise RobobakeError(f"frame {frames.frame_index[row]} {reason}. {way_out}", "no such frame")
