"""Checking that an episode's rows have their pictures, as far as headers show. Nothing here decodes."""

from robobake.schemas.errors import EpisodeError, Problem
from robobake.schemas.findings import Counts
from robobake.schemas.settings import Settings
from robobake.transforms.source.alignment import frame_times
from robobake.transforms.source.cameras import PictureSources
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.frames import Frames
from robobake.transforms.source.locate import LocatedEpisode
from robobake.transforms.source.open_files import OpenFiles


def check_pictures(
    dataset: Dataset, settings: Settings, located: LocatedEpisode, frames: Frames, counts: Counts, open_files: OpenFiles
) -> PictureSources | list[Problem]:
    """Where each row's pictures are, or each camera's problem. What is only odd goes into `counts`."""
    episode = located.episode
    problems = []
    times = {}
    for camera, clip in episode.clips.items():
        try:
            times[camera] = frame_times(dataset, camera, clip, frames, settings.align_frames, open_files)
        except EpisodeError as error:
            problems.append(Problem.of(error.at(f"Episode {episode.index}, {camera}"), episode.index))
    if problems:
        return problems
    if len(episode.clips) == len(dataset.cameras):
        return PictureSources(episode.clips, times, [], frames.row_group[:0], frames.row[:0])
    return PictureSources(episode.clips, times, located.row_groups, frames.row_group, frames.row)
