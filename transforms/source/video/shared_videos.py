"""Checking a video that holds several episodes against all that the episode table claims of it.

Nothing marks an episode's start in the video. When the two disagree, an episode can find a frame for each of its rows
and still have another's.
"""

from robobake.schemas.dataset import Clip, Sharing
from robobake.schemas.errors import EpisodeError
from robobake.transforms.source.video.timeline import Timeline


def check_room(timeline: Timeline, clip: Clip, sharing: Sharing, fps: float) -> None:
    """Refuse a video that cannot hold its episodes. One that is cut short still lists every frame, and so passes."""
    frames = len(timeline.listed)
    if frames == sharing.rows:
        return
    if sharing.overlap_at is not None:
        raise EpisodeError(
            f"the episode table has two episodes overlap at {sharing.overlap_at:.3f} s of {clip.path}, so any episode "
            "in that file may be shifted. Correct from_timestamp and to_timestamp.",
            "no such frame",
        )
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


def check_place(timeline: Timeline, clip: Clip, sharing: Sharing, frames: range, fps: float) -> None:
    """In a video with exactly a frame for each row, or a gap where one was, an episode can be in only one place."""
    listed = timeline.listed
    if len(listed) == sharing.rows:
        is_in_place = (frames.start, frames.stop) in sharing.places
    elif round(timeline.interval * fps, 2) == 1 and round((listed[-1] - listed[0]) * fps) + 1 == sharing.rows:
        is_in_place = round((clip.start - listed[0]) * fps) in (first for first, _ in sharing.places)
    else:
        return
    if not is_in_place:
        first, stop = sharing.places[0]
        raise EpisodeError(
            f"{clip.path} is exactly as long as its episodes' rows, so this one's are frames {first}:{stop}, but the "
            f"episode table points to {frames.start}:{frames.stop}. Correct from_timestamp and to_timestamp.",
            "no such frame",
        )
