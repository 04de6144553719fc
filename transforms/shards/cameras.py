"""One camera's pictures for some rows of an episode: copied from an earlier build, or else decoded in order."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from robobake.schemas.errors import RobobakeError
from robobake.transforms.job import LIBRARIES, Job
from robobake.transforms.output import catalogue
from robobake.transforms.output.catalogue import PictureLocation, hash63
from robobake.transforms.pictures.encoder import PictureEncoder
from robobake.transforms.render.episode import RenderedEpisode
from robobake.transforms.source.embedded import stored_picture
from robobake.transforms.source.video import open_video


class Picture(Struct, frozen=True, gc=False):
    data: bytes | memoryview
    source: int
    reused: bool


def pictures(
    job: Job, script: RenderedEpisode, camera: str, rows: Sequence[int], known: Mapping[int, PictureLocation]
) -> dict[int, Picture]:
    """`rows` must ascend."""
    dataset, feature = job.dataset, job.dataset.features[camera]
    clip = script.clips.get(camera)
    depth = (feature.info, feature.video_info) if feature.is_depth else None
    seed = hash63(msgspec.json.encode([LIBRARIES, job.settings.pictures, depth, clip and clip.file]))
    found: dict[int, Picture] = {}

    def earlier(sources: Sequence[int]) -> dict[int, memoryview]:
        return catalogue.fetch(job.old, known, sources) if job.old else {}

    try:
        encoder = PictureEncoder(feature, job.settings.pictures)
        if clip:
            times = script.video_times[camera][rows].tolist()
            sources = [hash63(b"%.6f" % time, seed) for time in times]
            copies = earlier(sources)
            with open_video(dataset.store, clip, feature, dataset.info.fps) as video:
                for row, time, source in zip(rows, times, sources):
                    copy = copies.get(source)
                    found[row] = Picture(copy or encoder.from_video(video.frame_at(time)), source, copy is not None)
        else:
            for row in rows:
                piece = script.pieces[script.piece[row]]
                stored = stored_picture(
                    dataset.store, piece.file, piece.row_group, int(script.row_in_piece[row]), camera
                )
                copy = earlier([source := hash63(stored, seed)]).get(source)
                found[row] = Picture(copy or encoder.from_stored(stored), source, copy is not None)
    except RobobakeError as error:
        raise error.at(f"Episode {script.episode}, frame {script.frame_index[rows[len(found)]]}, {camera}") from None
    return found
