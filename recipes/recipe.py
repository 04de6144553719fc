"""A recipe as typed values, checked once."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from robobake.recipes.resolvers import Binding
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.language import EVENTS, PERSISTENT, STYLES

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

Content = str | list[dict[str, Any]]


class Turn(Struct, frozen=True):
    role: str
    stream: str
    content: Content | None
    target: bool
    if_present: str | None
    tool_calls_from: str | None
    placeholders: tuple[str, ...]
    place: str


class Component(Struct, frozen=True):
    """A message recipe, alone (with no name) or as a branch of a blend."""

    name: str | None
    turns: tuple[Turn, ...]
    bindings: dict[str, Binding]  # its own, and the defaults that its turns use
    weight: float = 1.0
    routed: bool = False


class Recipe(Struct, frozen=True):
    """Without components, a recipe gives every frame the task fallback."""

    components: tuple[Component, ...] = ()
    definition: dict[str, Any] = {}  # as plain data, which LeRobot's `TrainingRecipe.from_dict` takes

    @property
    def bindings(self) -> list[Binding]:
        return [binding for component in self.components for binding in component.bindings.values()]

    def check_styles(self, persistent: Collection[str], events: Collection[str]) -> None:
        """Check the recipe's custom styles against the styles that a dataset stores in each column."""
        for binding in self.bindings:
            style = binding.style
            if style is None or style in STYLES:
                continue
            if style in persistent and style in events:
                reason = f"the style {style!r} is in both {PERSISTENT} and {EVENTS}. Store it in only one."
            elif style in events and binding.resolver != "emitted_at":
                reason = f"{binding.resolver} needs a persistent style, but {style!r} is in {EVENTS}. Use emitted_at."
            elif style not in persistent and style not in events:
                known = sorted({*filter(None, STYLES), *persistent, *events})
                reason = "no row in the chosen episodes has the " + unknown("style", style, known)
            else:
                continue
            raise RobobakeError(f"{binding.place}: {reason}", "recipe")
