"""What a task does about an episode that turns out not to decode."""

from robobake.schemas.errors import EpisodeError, Problem
from robobake.transforms.job import Job
from robobake.transforms.output.state import Damage
from robobake.transforms.render.episode import RenderedEpisode
from robobake.transforms.render.identity import identify_pictures
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.marks import mark_spoilt
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.open_files import OpenFiles


def note_damage(
    job: Job, episode: RenderedEpisode, first_sample: int, error: EpisodeError, open_files: OpenFiles
) -> Problem:
    """Remember it with the data behind its pictures, unless its files have changed since they were listed."""
    problem = Problem.of(error, episode.episode)
    identity = identify_pictures(job.dataset, job.members, episode, open_files)
    check_unchanged(job.dataset.store, episode.pictures.files)
    job.folder.note_damage(Damage(problem, identity.hash), first_sample)
    return problem


def spoil_part(job: Job, part: PartLayout, problem: Problem) -> None:
    """Stop the build, or under --skip-bad-episodes leave the part to the next pass."""
    mark_spoilt(job.folder, part)
    if not job.settings.skip_bad_episodes:
        way_out = "--skip-bad-episodes builds from the other episodes."
        raise EpisodeError(f"{problem.message} {way_out}", problem.kind)
