"""What a recipe can render, judging by the counts of a dataset's annotations."""

from robobake.recipes.recipe import Component, Turn
from robobake.recipes.resolvers import Binding
from robobake.schemas.findings import Counts

_VQA_KIND = "vqa on "


def can_render(component: Component, counts: Counts) -> bool:
    """Whether the dataset has the kinds of row without which it trains nothing."""
    return any(turn.trains for turn in possible_turns(component, counts))


def possible_turns(component: Component, counts: Counts) -> list[Turn]:
    """Those that `if_present` does not leave out on every frame."""
    return [turn for turn in component.turns if not turn.if_present or can_find(component, turn.if_present, counts)]


def can_find(component: Component, name: str, counts: Counts) -> bool:
    """Whether the dataset has the kind of row that a component's binding looks for."""
    binding = component.bindings.get(name)
    if binding is None:
        return True  # the task, which every frame has
    return binding.style in counts.persistent_rows or any(_selects(binding, kind) for kind in counts.events_available)


def shows_events(component: Component, kind: str) -> bool:
    """Whether one of its bindings selects events of a kind."""
    return any(_selects(binding, kind) for binding in component.bindings.values())


def vqa_cameras(counts: Counts) -> list[str]:
    """The cameras about which the dataset has questions."""
    return [kind.removeprefix(_VQA_KIND) for kind in counts.events_available if kind.startswith(_VQA_KIND)]


def _selects(binding: Binding, kind: str) -> bool:
    """Whether a binding can resolve to an event of a kind, as `event_kind` names it."""
    name, _, camera = kind.partition(" on ")
    if binding.resolver != "emitted_at":
        return False
    if binding.camera not in (None, camera):
        return False
    if binding.style is not None:
        return name == binding.style
    if binding.tool_name is None:
        return True
    if binding.tool_name == "say":
        return name == "speech"
    return name == f"tool call {binding.tool_name}"
