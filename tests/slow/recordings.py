"""Datasets of the demo's scene, at several moments of their lives."""

import shutil

from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import record
from tests.edits import DATA, edit_column

FRAMES = 40
IN_PARTS = ("--part-samples", str(2 * FRAMES))  # two episodes each


def record_episodes(root, episodes, frames=FRAMES):
    """Replaces what is at `root`. An episode is the same however many follow it."""
    shutil.rmtree(root, ignore_errors=True)
    record(root, scene.RIG, (scene.stage(number, frames) for number in range(episodes)))
    return root


def reverse_actions(root, episode):
    edit_column(root / DATA, "action", lambda action, row: action[::-1] if row["episode_index"] == episode else action)
