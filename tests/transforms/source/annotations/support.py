"""What the annotations of a dataset come to on each frame."""

import json
from itertools import groupby

import numpy as np

from robobake.recipes import Recipe, Renderer, parse_recipe
from robobake.schemas.settings import Settings
from robobake.transforms.job import Job
from robobake.transforms.render.batches import render_episode
from robobake.transforms.source import open_source
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.locate import join_clues, search, searches
from robobake.transforms.source.rows.reading import read_episodes
from tests.inline import grouped
from tests.support import bound, check


def episodes_of(root, **settings):
    """Each episode's `EpisodeResult`, by its number."""
    source = open_source(root, Settings(cameras=(), features=(), **settings))
    job = Job(source.dataset, Recipe(), source.settings, (), "")
    clues = grouped(pair for where in searches(source) for pair in search(job.dataset, job.settings, where).items())
    batches = [batch for number in sorted(clues) for _, batch in join_clues(job.settings, number, clues[number])]
    located = [episode for batch in batches for episode in batch.episodes]
    read = read_episodes(job.dataset, located, OpenFiles())
    return {episode.episode.index: render_episode(job, episode, frames, OpenFiles()) for episode, frames in read}


def active(episode, style="subtask"):
    """What `active_at` finds on each frame."""
    renderer = Renderer(parse_recipe(bound(f"active_at(t, style={style})")))
    times = episode.frames.timestamp.astype(np.float32).tolist()
    renderings = [renderer.render(0, time, "", rows, ()) for time, rows in zip(times, episode.frames.persistent)]
    return [rendering.messages[0]["content"] or None if rendering.messages else None for rendering in renderings]


def rephrasings(episode):
    return [
        [row.content for row in rows if (row.style, row.role) == ("task_aug", "user")]
        for rows in episode.frames.persistent
    ]


def as_spans(values):
    """The start, end and value of each run of frames that have a value."""
    runs = [(value, [frame for frame, _ in run]) for value, run in groupby(enumerate(values), lambda pair: pair[1])]
    return [(frames[0], frames[-1] + 1, value) for value, frames in runs if value]


def expected_lines(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.expected.jsonl").read_text("utf-8").splitlines()]


def notes(root, *options):
    """Those of a check that passes, as one text."""
    report = check(root, "--no-images", *options)
    assert report["problems"] == []
    return "\n".join(report["notes"])
