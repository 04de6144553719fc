"""Which of an episode's rows become samples, and the conversation of each."""

from collections import Counter

import msgspec
import numpy as np
from msgspec import Struct

from robobake.recipes import Recipe, Renderer, Rendering
from robobake.schemas.dataset import Episode
from robobake.schemas.errors import RecipeError, RobobakeError
from robobake.schemas.findings import Counts, add
from robobake.schemas.sample import SampleJson
from robobake.schemas.settings import Settings
from robobake.transforms.render.choosing import choose_rows, without_repeats
from robobake.transforms.source import Dataset
from robobake.transforms.source.rows.frames import Frames


class Conversations(Struct, frozen=True):
    """An episode's samples. Rows that render alike share one `Rendering`."""

    rows: list[int]
    renderings: list[Rendering]
    counts: Counts  # so far: the frames, those that the recipe matched, and those left out


def render_conversations(
    dataset: Dataset, recipe: Recipe, settings: Settings, episode: Episode, frames: Frames, tasks: list[str]
) -> Conversations:
    """Choose frames, and then apply the recipe, `--keep` and `--max-repeats`."""
    counts = Counts(episodes=1, frames=len(frames.index))
    rows = choose_rows(dataset, settings, episode, frames, counts)

    def place_of(sample: int) -> str:
        return f"Episode {episode.index}, frame {frames.frame_index[rows[sample]]}"

    renderer = Renderer(recipe, rephrase_tasks=settings.rephrase_tasks, render_unannotated=settings.render_unannotated)
    render = renderer.render
    indices = frames.index.tolist()
    times = frames.timestamp.astype(np.float32).tolist()
    persistent = frames.persistent
    events = frames.events
    renderings: list[Rendering | None] = []
    try:
        for row in rows:
            renderings.append(render(indices[row], times[row], tasks[row], persistent[row], events[row]))
    except RobobakeError as error:
        raise error.at(place_of(len(renderings))) from None

    kept = _choose(renderings, settings.keep, counts)
    for rendering in kept:
        lacking = _lacking_camera(dataset, rendering)
        if lacking:
            raise lacking.at(place_of(renderings.index(rendering)))
    samples = [rendering for rendering in renderings if rendering is not None and rendering in kept]
    if len(samples) < len(rows):
        rows = [row for row, rendering in zip(rows, renderings) if rendering in kept]
    if settings.max_repeats:
        positions = without_repeats(samples, settings.max_repeats)
        add(counts.left_out, "--max-repeats", len(samples) - len(positions))
        return Conversations([rows[at] for at in positions], [samples[at] for at in positions], counts)
    return Conversations(rows, samples, counts)


def sample_json(rendering: Rendering, episode: int, index: int, frame: int, timestamp: float) -> SampleJson:
    """A sample's JSON, without its text columns."""
    return SampleJson(
        messages=rendering.messages,
        message_streams=rendering.message_streams,
        target_message_indices=rendering.target_message_indices,
        branch=rendering.branch,
        fallback=rendering.fallback,
        task=rendering.task,
        episode_index=episode,
        index=index,
        frame_index=frame,
        timestamp=timestamp,
    )


def open_json(rendering: Rendering, episode: int) -> bytes:
    """The start of the JSON of every sample with this conversation, up to the comma before the frame's own fields."""
    whole = msgspec.json.encode(sample_json(rendering, episode, index=0, frame=0, timestamp=0.0))
    return whole[: whole.rindex(b',"index":')]


def _choose(renderings: list[Rendering | None], keep: str, counts: Counts) -> dict[Rendering, None]:
    """The distinct conversations that `--keep` keeps, in order. The others are counted."""
    kept: dict[Rendering, None] = {}
    for rendering, count in Counter(renderings).items():
        if rendering is None:
            add(counts.left_out, "no task and no matching branch", count)
            continue
        if not rendering.fallback:
            counts.matched_frames += count
        if (keep == "matched" and rendering.fallback) or (keep == "targets" and not rendering.has_target):
            add(counts.left_out, f"--keep {keep}", count)
        else:
            kept[rendering] = None
    return kept


def _lacking_camera(dataset: Dataset, rendering: Rendering) -> RecipeError | None:
    for camera in rendering.cameras:
        cameras = dataset.cameras
        if not cameras or (isinstance(camera, str) and camera in cameras):
            continue
        if camera in dataset.info.cameras:
            way_out = "Add it to --cameras"
        else:
            way_out = "Correct the image block, or start from `robobake recipe NAME --for DATASET`"
        return RecipeError(
            f"the recipe shows the camera {camera!r}, but the build has {', '.join(cameras)}. {way_out}."
        )
    return None
