"""The few samples and timelines that the manifest and the preview show: the first, in the order of the episodes."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from robobake.recipes import Rendering
from robobake.schemas.findings import FALLBACK, MESSAGES, Timeline
from robobake.transforms.render.episode import RenderedEpisode
from robobake.transforms.render.timelines import timeline
from robobake.transforms.source.rows.frames import Frames
from robobake.transforms.source.rows.locate import LocatedEpisode

_KEPT = 3  # samples of each branch, and timelines


class Example(Struct, frozen=True):
    """One sample."""

    located: LocatedEpisode
    sample: int  # among its episode's


class Examples(Struct):
    """Those of a batch, or of a whole dataset."""

    samples: dict[str, list[Example]] = {}  # by branch
    timelines: list[Timeline] = []

    @classmethod
    def first_of(cls, batches: Iterable["Examples"]) -> "Examples":
        """The result does not depend on the order of the batches."""
        first = cls()
        for batch in batches:
            first.timelines = sorted([*first.timelines, *batch.timelines], key=lambda shown: shown.episode)[:_KEPT]
            for branch, samples in batch.samples.items():
                together = [*first.samples.get(branch, []), *samples]
                first.samples[branch] = sorted(together, key=lambda example: example.located.episode.index)[:_KEPT]
        return first

    def consider(
        self,
        located: LocatedEpisode,
        frames: Frames,
        task: str,
        rendered: RenderedEpisode,
        conversations: list[Rendering],
        only_shown: bool,
    ) -> None:
        """Take from an episode what is still wanted. With `only_shown`, a timeline has only rows that samples show."""
        if len(self.timelines) < _KEPT and rendered.counts.annotated_frames:
            shown = {row for rendering in conversations for row in rendering.rows} if only_shown else None
            self.timelines.append(timeline(rendered.episode, task, frames, shown))

        by_branch: dict[str, list[int]] = {}
        for number, rendering in enumerate(conversations):
            branch = FALLBACK if rendering.fallback else rendering.branch or MESSAGES
            by_branch.setdefault(branch, []).append(number)
        for branch, numbers in by_branch.items():
            examples = self.samples.setdefault(branch, [])
            spread = numbers[:: max(1, len(numbers) // _KEPT)]
            for number in spread[: _KEPT - len(examples)]:
                samples = np.flatnonzero(rendered.conversation == number)
                examples.append(Example(located, int(samples[len(samples) // 2])))
