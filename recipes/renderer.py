"""From a recipe and a frame to messages: which component a frame gets, and which frames can share the work."""

from bisect import bisect_right
from collections.abc import Sequence
from hashlib import blake2b
from itertools import accumulate

from robobake.recipes.conversation import Rendering, compose, task_fallback
from robobake.recipes.recipe import Component, Recipe
from robobake.recipes.resolvers import History, resolve
from robobake.schemas.language import Frame, Row, to_float32

_HASH_BYTES = 8
_HASH_RANGE = 2.0 ** (8 * _HASH_BYTES)
_BLANK_HASHER = blake2b(digest_size=_HASH_BYTES)

# Each draw hashes a frame's index in a text of its own, so that the draws are independent.
_ORDINARY_TICKET = b"%d"
_ROUTED_TICKET = b"vqa:%d"
_REPHRASING_TICKET = b"task_aug:%d"

# The interval between the history's boundaries, the identity of the events, the task, and the rephrasing's number.
# A plain tuple, because one is made for every frame.
_MomentKey = tuple[int, int, str, int | None]


def render(
    recipe: Recipe, frame: Frame, *, rephrase_tasks: bool = False, render_unannotated: bool = False
) -> Rendering | None:
    """Render one frame. None means that a build leaves it out: nothing matched, and it has no task.

    With `render_unannotated`, the recipe runs on a frame without annotations too.
    """
    renderer = Renderer(recipe, rephrase_tasks=rephrase_tasks, render_unannotated=render_unannotated)
    return renderer.render(frame.index, to_float32(frame.timestamp), frame.task, frame.persistent, frame.events)


def stable_hash(text: bytes) -> int:
    """64 bits that, unlike those of `hash`, are the same in every process."""
    hasher = _BLANK_HASHER.copy()  # quicker than making one
    hasher.update(text)
    return int.from_bytes(hasher.digest())


class Renderer:
    """Renders the frames of an episode, resolving bindings once for all the frames between two annotations.

    Frames with the same rows should pass the same tuple: it is recognised by identity, which costs nothing.
    """

    def __init__(self, recipe: Recipe, *, rephrase_tasks: bool = False, render_unannotated: bool = False) -> None:
        self.rephrase_tasks = rephrase_tasks
        self.render_unannotated = render_unannotated
        self._has_components = bool(recipe.components)
        self._routed = [component for component in recipe.components if component.routed]
        ordinary = [component for component in recipe.components if not component.routed]
        self._ordinary = _Lottery(ordinary, _ORDINARY_TICKET)
        self._with_tolerance = any(binding.uses_tolerance for binding in recipe.bindings)
        self._history = History((), with_tolerance=False)
        self._moments: dict[_MomentKey, _Moment] = {}

    def render(
        self, index: int, t: float, task: str, persistent: Sequence[Row], events: Sequence[Row]
    ) -> Rendering | None:
        """Render the frame with this `index` in the dataset. `t` is its timestamp, already rounded to float32."""
        if persistent is not self._history.rows:
            self._history = History(persistent, self._with_tolerance)
            self._moments.clear()
        history = self._history

        rephrasing_number = None
        if self.rephrase_tasks and history.rephrasings:
            rephrasing_number = stable_hash(_REPHRASING_TICKET % index) % len(history.rephrasings)

        key = (bisect_right(history.boundaries, t), id(events), task, rephrasing_number)
        moment = self._moments.get(key)
        if moment is None:
            moment = self._new_moment(t, task, rephrasing_number, events)
            self._moments[key] = moment
        return moment.render(index)

    def _new_moment(self, t: float, task: str, rephrasing_number: int | None, events: Sequence[Row]) -> "_Moment":
        # Without a recipe, annotations must not decide which frames are samples.
        is_annotated = self._has_components and bool(self._history.rows or events)
        task_row = self._task_row(task, rephrasing_number)
        moment = _Moment(t, task, task_row, self._history, events, is_always_kept=not is_annotated)
        if is_annotated or self.render_unannotated:
            moment.choose_candidates(self._routed, self._ordinary)
        else:
            moment.choose_candidates([], _NO_CANDIDATES)
        return moment

    def _task_row(self, task: str, rephrasing_number: int | None) -> Row:
        """What `${task}` stands for."""
        if rephrasing_number is not None:
            rephrasing = self._history.rephrasings[rephrasing_number]
            if rephrasing.content:
                return rephrasing
        return Row("user", task)


class _Lottery:
    """Draws among weighted components by the hash of a frame's index."""

    def __init__(self, components: list[Component], ticket: bytes) -> None:
        self.components = components
        self._ticket = ticket
        running_totals = list(accumulate(component.weight for component in components))
        self._edges = running_totals[:-1]
        self._total = running_totals[-1] if running_totals else 0.0

    def draw(self, index: int) -> int:
        """The number of the component that wins; 0 when there is no choice."""
        if not self._edges:
            return 0
        fraction = stable_hash(self._ticket % index) / _HASH_RANGE
        return bisect_right(self._edges, fraction * self._total)


_NO_CANDIDATES = _Lottery([], b"")


class _Moment:
    """Frames that differ in nothing but their index."""

    def __init__(
        self, t: float, task: str, task_row: Row, history: History, events: Sequence[Row], is_always_kept: bool
    ) -> None:
        self._t = t
        self._task = task
        self._task_row = task_row
        self._history = history
        self._events = events  # holding them also keeps their `id`, which is in the moment's key, from being reused
        self._is_always_kept = is_always_kept  # even with no task and no messages
        self._lottery = _NO_CANDIDATES
        self._rendered: dict[int, Rendering | None] = {}  # by the number that the lottery draws

    def choose_candidates(self, routed: list[Component], ordinary: _Lottery) -> None:
        """Settle what the frames draw among: the routed components that render here, or else the ordinary ones."""
        matching: list[Component] = []
        for component in routed:
            rendering = self._render_component(component)
            if rendering:
                self._rendered[len(matching)] = rendering
                matching.append(component)
        if matching:
            self._lottery = _Lottery(matching, _ROUTED_TICKET)
        elif ordinary.components:
            self._lottery = ordinary
        else:
            self._rendered[0] = self._fallback()

    def render(self, index: int) -> Rendering | None:
        # A component is rendered only once it is drawn, since only then is its ambiguity an error.
        drawn = self._lottery.draw(index)
        if drawn not in self._rendered:
            component = self._lottery.components[drawn]
            self._rendered[drawn] = self._render_component(component) or self._fallback()
        return self._rendered[drawn]

    def _fallback(self) -> Rendering | None:
        if self._is_always_kept and not self._task:
            return Rendering([], [], [], fallback=True)
        return task_fallback(self._task)

    def _render_component(self, component: Component) -> Rendering | None:
        bound: dict[str, Row | None] = {"task": self._task_row}
        for name, binding in component.bindings.items():
            bound[name] = resolve(binding, self._t, self._history, self._events)
        return compose(component, bound, self._task)
