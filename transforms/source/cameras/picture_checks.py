"""Checking that an episode's rows have their pictures, as far as headers show. Nothing here decodes."""

from collections import defaultdict

import numpy as np
from msgspec import structs

from robobake.schemas.dataset import Clip
from robobake.schemas.errors import EpisodeError, MissingDataError, Problem
from robobake.schemas.findings import Counts, add
from robobake.schemas.hashing import hash63
from robobake.schemas.packing import pack
from robobake.schemas.settings import Settings
from robobake.transforms.source.cameras.access import SEVERAL_SIZES, PictureSources, open_camera
from robobake.transforms.source.cameras.depth_scale import check_stored_mode, check_video_scale
from robobake.transforms.source.cameras.embedded import open_picture, upright_size
from robobake.transforms.source.dataset import Dataset
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.frames import Frames
from robobake.transforms.source.rows.locate import LocatedEpisode
from robobake.transforms.source.video.alignment import Alignment
from robobake.transforms.source.video.decoding import open_video

_Sizes = set[tuple[int, int]]  # widths and heights, as recorded

_SIZES_SHOWN = 4
_SPARE_FRAMES = (
    "episodes are in videos that have more frames than the episodes have rows. If rows were removed and the rest given "
    "new timestamps, their pictures are out of step: trim the videos too."
)


def check_pictures(
    dataset: Dataset, settings: Settings, located: LocatedEpisode, frames: Frames, counts: Counts, open_files: OpenFiles
) -> PictureSources | list[Problem]:
    """Where each row's pictures are, or each camera's problem. What is only odd goes into `counts`."""
    if located.misnamed:
        return [located.misnamed]
    episode = located.episode
    fps = dataset.info.fps
    problems = []
    times = {}
    has_spare_frames = False
    sizes: dict[str, _Sizes] = {}
    for camera, clip in episode.clips.items():
        try:
            if clip.file is None:
                raise _missing_video(dataset, camera, clip)
            with open_video(dataset.store, clip, dataset.features[camera], fps, open_files) as video:
                alignment = Alignment(video.timeline, clip, frames, fps)
            check_video_scale(dataset.info, camera, video.pixel_format)
            times[camera] = alignment.frame_times(settings.align_frames)
            sizes[camera] = {video.size}
            has_spare_frames |= alignment.has_spare_frames
        except EpisodeError as error:
            problems.append(Problem.of(error.at(f"Episode {episode.index}, {camera}"), episode.index))
    if has_spare_frames:
        counts.remark(_SPARE_FRAMES, episode.index)

    stored = [camera for camera in dataset.cameras if camera not in episode.clips]
    if stored:
        sources = PictureSources(
            episode.clips, times, located.row_groups, frames.row_group, frames.row, settings.pictures
        )
    else:
        sources = PictureSources(episode.clips, times, [], frames.row_group[:0], frames.row[:0], settings.pictures)
    for camera in stored:
        try:
            sizes[camera], keys = _read_stored(dataset, sources, camera, episode.index, frames, open_files)
        except EpisodeError as error:
            problems.append(Problem.of(error, episode.index))
            continue
        if dataset.features[camera].names_files:
            sources = structs.replace(sources, named_files=hash63(pack(keys), sources.named_files))

    for camera, recorded in sizes.items():
        for width, height in {settings.pictures.fit(*size) for size in recorded}:
            add(counts.picture_sizes, f"{camera} {width}x{height}")
    return problems or sources


def size_problems(counts: Counts) -> list[Problem]:
    """Given the whole dataset's counts, one for each camera whose pictures would be written in several sizes."""
    episodes_by_camera: dict[str, dict[str, int]] = defaultdict(dict)
    for camera_and_size, episodes in counts.picture_sizes.items():
        camera, _, size = camera_and_size.rpartition(" ")
        episodes_by_camera[camera][size] = episodes
    return [_several_sizes(camera, by_size) for camera, by_size in episodes_by_camera.items() if len(by_size) > 1]


def _several_sizes(camera: str, episodes_by_size: dict[str, int]) -> Problem:
    sizes = sorted(episodes_by_size, key=lambda size: -episodes_by_size[size])
    shown = [f"{size} in {episodes_by_size[size]:,}" for size in sizes[:_SIZES_SHOWN]]
    message = (
        f"{camera} has pictures of {len(sizes):,} sizes (counted in episodes: {', '.join(shown)}), which a loader "
        f"cannot batch. Give them one with --size {sizes[0]}."
    )
    return Problem(SEVERAL_SIZES, message, fault="input")


def _read_stored(
    dataset: Dataset, sources: PictureSources, name: str, episode: int, frames: Frames, open_files: OpenFiles
) -> tuple[_Sizes, list[int]]:
    """The pictures' sizes, and their keys."""
    sizes = set()
    keys = []
    with open_camera(dataset, sources, name, episode, frames.frame_index, open_files) as camera:
        for row in np.lexsort((frames.row, frames.row_group)).tolist():  # as they are stored
            keys.append(camera.find(row))
            data = camera.load()
            assert isinstance(data, bytes)
            with open_picture(data) as picture:
                check_stored_mode(dataset.features[name], picture.mode)
                sizes.add(upright_size(picture))
    return sizes, keys


def _missing_video(dataset: Dataset, camera: str, clip: Clip) -> MissingDataError:
    if camera not in dataset.absent_cameras:
        way_out = "Finish the download, or choose other episodes with --episodes or other cameras with --cameras."
        return MissingDataError(f"{clip.path} is missing. {way_out}", "missing video")
    others = ",".join(name for name in dataset.info.cameras if name not in dataset.absent_cameras)
    way_out = f"Leave it out with --cameras {others}." if others else "Fetch them, or use --no-images (see --cameras)."
    return MissingDataError(
        f"this camera is declared but has no files, such as {clip.path}. {way_out}", "missing video"
    )
