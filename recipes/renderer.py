"""From a recipe and a frame to messages."""

import functools
from bisect import bisect_right
from collections.abc import Sequence
from hashlib import blake2b
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Struct

from robobake.recipes.recipe import PLACEHOLDER, Component, Content, Recipe, Turn
from robobake.recipes.resolvers import History, resolve
from robobake.schemas.language import Frame, Row, to_float32


class Rendering(Struct, frozen=True, eq=False):
    """A conversation. Frames that render alike share one, so treat it as read-only."""

    messages: list[dict[str, Any]]
    message_streams: list[str]
    target_message_indices: list[int]
    branch: str | None = None
    fallback: bool = False
    task: str = ""  # the frame's own, never a rephrasing
    rows: tuple[Row, ...] = ()  # the annotations that its messages show
    empty_targets: tuple[Turn, ...] = ()

    @property
    def has_target(self) -> bool:
        return len(self.target_message_indices) > len(self.empty_targets)

    @property
    def cameras(self) -> list[Any]:
        """The features that its image blocks name."""
        blocks = (block for it in self.messages if isinstance(it.get("content"), list) for block in it["content"])
        return [block["feature"] for block in blocks if block["type"] == "image" and block.get("feature")]


def render(recipe: Recipe, frame: Frame, *, rephrase_tasks: bool = False) -> Rendering | None:
    """Render one frame. None means that a build leaves it out: nothing matched, and it has no task."""
    renderer = Renderer(recipe, rephrase_tasks=rephrase_tasks)
    return renderer.render(frame.index, to_float32(frame.timestamp), frame.task, frame.persistent, frame.events)


def stable_hash(text: bytes) -> int:
    return int.from_bytes(blake2b(text, digest_size=8).digest())


class Renderer:
    """Renders the frames of an episode, resolving bindings once for all the frames between two annotations.

    Frames with the same rows should pass the same tuple: it is recognised by identity, which costs nothing.
    """

    def __init__(self, recipe: Recipe, *, rephrase_tasks: bool = False) -> None:
        self.rephrase_tasks = rephrase_tasks
        self.routed = [component for component in recipe.components if component.routed]
        self.ordinary = _Lottery([component for component in recipe.components if not component.routed], b"%d")
        self._with_tolerance = any(binding.uses_tolerance for binding in recipe.bindings)
        self._history = History((), False)
        self._moments: dict[tuple[int, int, str, int], _Moment] = {}

    def render(
        self, index: int, t: float, task: str, persistent: Sequence[Row], events: Sequence[Row]
    ) -> Rendering | None:
        """`t` is the frame's timestamp, already rounded to float32."""
        history = self._history
        if persistent is not history.rows:
            history = self._history = History(persistent, self._with_tolerance)
            self._moments.clear()
        phrasing = -1
        if self.rephrase_tasks and history.rephrasings:
            phrasing = stable_hash(b"task_aug:%d" % index) % len(history.rephrasings)
        key = (bisect_right(history.boundaries, t), id(events), task, phrasing)
        if (moment := self._moments.get(key)) is None:
            rephrasing = history.rephrasings[phrasing] if phrasing >= 0 else None
            moment = self._moments[key] = _Moment(self, t, task, rephrasing, history, events)
        return moment.render(index)


class _Lottery:
    """Draws among weighted components by the hash of a frame's index."""

    def __init__(self, components: list[Component], ticket: bytes) -> None:
        self.components, self._ticket = components, ticket
        *self._edges, self._total = list(accumulate(component.weight for component in components)) or [0.0]

    def draw(self, index: int) -> int:
        if not self._edges:
            return 0
        return bisect_right(self._edges, stable_hash(self._ticket % index) / 2.0**64 * self._total)


class _Moment:
    """Frames that differ in nothing but their index."""

    def __init__(
        self, renderer: Renderer, t: float, task: str, rephrasing: Row | None, history: History, events: Sequence[Row]
    ) -> None:
        self._t, self._task, self._history, self._events = t, task, history, events
        self._task_row = rephrasing if rephrasing and rephrasing.content else Row("user", task)
        self._rendered: dict[int, Rendering | None] = {}
        self._lottery = renderer.ordinary
        if not history.rows and not events:
            self._lottery = _Lottery([], b"")
            self._rendered[0] = self._fall_back() or Rendering([], [], [], fallback=True)
        elif routed := [(it, rendering) for it in renderer.routed if (rendering := self._converse(it))]:
            self._lottery = _Lottery([component for component, _ in routed], b"vqa:%d")
            self._rendered = {number: rendering for number, (_, rendering) in enumerate(routed)}
        elif not renderer.ordinary.components:
            self._rendered[0] = self._fall_back()

    def render(self, index: int) -> Rendering | None:
        # A component is rendered only once it is drawn, since only then is its ambiguity an error.
        drawn = self._lottery.draw(index)
        if drawn not in self._rendered:
            self._rendered[drawn] = self._converse(self._lottery.components[drawn]) or self._fall_back()
        return self._rendered[drawn]

    def _fall_back(self) -> Rendering | None:
        if not self._task:
            return None
        return Rendering([{"role": "user", "content": self._task}], ["low_level"], [], fallback=True, task=self._task)

    def _converse(self, component: Component) -> Rendering | None:
        bound: dict[str, Row | None] = {"task": self._task_row}
        for name, binding in component.bindings.items():
            bound[name] = resolve(binding, self._t, self._history, self._events)
        turns = [turn for turn in component.turns if turn.if_present is None or bound[turn.if_present]]
        streams = [turn.stream for turn in turns]
        targets = [position for position, turn in enumerate(turns) if turn.target]
        if not targets and "low_level" not in streams:
            return None
        messages, shown = [], []
        for turn in turns:
            message: dict[str, Any] = {"role": turn.role}
            if turn.content is not None:
                message["content"] = _fill(turn.content, bound)
                shown += [row for name in turn.placeholders if (row := bound[name]) and row.content]
            if turn.tool_calls_from and (row := bound[turn.tool_calls_from]) and row.tool_calls:
                message["tool_calls"] = [msgspec.json.decode(call) for call in row.tool_calls]
                shown.append(row)
            messages.append(message)
        empty = tuple(turns[position] for position in targets if is_empty(messages[position]))
        return Rendering(messages, streams, targets, component.name, False, self._task, tuple(shown), empty)


def is_empty(message: dict[str, Any]) -> bool:
    """Whether a message has nothing to train on."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(str(block.get("text") or "") for block in content)
    return not text.strip() and "tool_calls" not in message


_split = functools.lru_cache(maxsize=4096)(PLACEHOLDER.split)


def _fill(content: Content, bound: dict[str, Row | None]) -> Content:
    if not isinstance(content, str):
        return [{k: _fill(v, bound) if isinstance(v, str) else v for k, v in block.items()} for block in content]
    parts = _split(content).copy()  # text, name, text, ...
    for position in range(1, len(parts), 2):
        row = bound[parts[position]]
        parts[position] = (row.content or "") if row else ""
    return "".join(parts)
