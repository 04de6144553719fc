"""What is odd in an episode's rows, but does not stop a build. Each becomes a note."""

import numpy as np

from robobake.schemas.dataset import Episode
from robobake.schemas.findings import Counts
from robobake.schemas.packing import Array
from robobake.transforms.source import Dataset
from robobake.transforms.source.rows.frames import Frames

_UNLISTED_TASK = (
    "frames have a task that the episode table does not list for their episode, as a faulty merge leaves them. "
    "Samples follow task_index, as LeRobot does."
)


def outside_range(feature: str) -> str:
    """The words of the remark that shows a feature's own statistics to be wrong."""
    return f"frames of {feature} are outside the range in meta/stats.json, so its statistics are computed."


def remark_on_rows(counts: Counts, dataset: Dataset, episode: Episode, frames: Frames, tasks: list[str]) -> None:
    """Count the frames with values that are not finite or not in their range, gaps, and blank or doubtful tasks."""

    def remark(words: str, is_odd: Array) -> None:
        rows = np.flatnonzero(is_odd)
        if len(rows):
            counts.remark(words, episode.index, int(frames.frame_index[rows[0]]), len(rows))

    for name, values in frames.arrays.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            words = f"frames have NaN or infinity in {name}. Samples keep them, and computed statistics leave them out."
            remark(words, ~np.isfinite(values).reshape(len(values), -1).all(axis=1))
        if name in dataset.ranges:
            remark(outside_range(name), dataset.ranges[name].rows_outside(values))
    if frames.frame_index[-1] - frames.frame_index[0] >= len(frames.frame_index):
        is_after_gap = np.diff(frames.frame_index, prepend=frames.frame_index[0]) > 1
        words = "frames follow a gap in frame_index. A window ends at a gap, as it does at an episode's end."
        remark(words, is_after_gap)
    distinct_tasks = set(tasks)
    if episode.tasks and not distinct_tasks.issubset(episode.tasks):
        is_unlisted = np.array([task not in episode.tasks for task in tasks])
        is_imported = frames.task_index < 0
        remark(_UNLISTED_TASK, is_unlisted & ~is_imported)
    if not all(task.strip() for task in distinct_tasks):
        remark("frames have a task with no text.", np.array([not task.strip() for task in tasks]))
