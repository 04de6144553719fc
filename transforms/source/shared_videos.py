"""Checking a video that holds several episodes against all that the episode table claims of it.

Nothing marks an episode's start in the video. When the two disagree, an episode can find a frame for each of its rows
and still have another's.
"""

from robobake.schemas.dataset import Clip, Sharing
from robobake.schemas.errors import EpisodeError
from robobake.transforms.source.timeline import Timeline


def check_none_lost(timeline: Timeline, clip: Clip, sharing: Sharing, fps: float) -> None:
    """Refuse a video that ends too soon. One that is cut short still lists every frame, and so passes."""
    frames = len(timeline.listed)
    if frames == sharing.rows:
        return
    claimed_end = sharing.stated_end
    if frames < sharing.rows or not claimed_end:
        claimed_end = max(claimed_end, sharing.last_start + sharing.last_rows / fps)
    end = timeline.listed[-1] + timeline.interval
    if claimed_end - end < max(timeline.interval - 0.5 / fps, 0.5 / fps):
        return
    raise EpisodeError(
        f"{clip.path} has {frames:,} frames and ends at {end:.3f} s, but its episodes have {sharing.rows:,} rows and "
        f"run to {claimed_end:.3f} s. Frames may be lost anywhere in it, so any episode in that file may be shifted. "
        "Restore the video, or correct the episode table.",
        "lost frames",
    )


def check_place(timeline: Timeline, clip: Clip, sharing: Sharing, frames: range) -> None:
    """In a video with exactly a frame for each row, each episode can be in only one place."""
    if len(timeline.listed) != sharing.rows or (frames.start, frames.stop) in sharing.places:
        return
    first, stop = sharing.places[0]
    raise EpisodeError(
        f"{clip.path} has a frame for each row of its episodes, so this one's are frames {first}:{stop}, "
        f"but the episode table points to {frames.start}:{frames.stop}. Correct from_timestamp and to_timestamp.",
        "no such frame",
    )
