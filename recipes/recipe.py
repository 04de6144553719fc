"""A recipe as typed values, checked once."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from robobake.recipes.document import line_of
from robobake.recipes.resolvers import Binding
from robobake.schemas.errors import RecipeError, unknown
from robobake.schemas.language import EVENTS, PERSISTENT, STYLES

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

Content = str | list[dict[str, Any]]  # text, or blocks such as text and images


class LiteralText(Struct, frozen=True):
    """Text that starts with `${` and is not filled in, such as `${a.b}`."""

    text: str
    line: int


class Turn(Struct, frozen=True):
    """An entry under `messages`: the template of one message."""

    role: str
    stream: str
    content: Content | None
    target: bool
    if_present: str | None  # the binding without whose row the turn is left out
    tool_calls_from: str | None  # the binding whose row has the tool calls
    placeholders: tuple[str, ...]  # the bindings that its content names
    place: str  # `file, line N`
    literals: tuple[LiteralText, ...] = ()

    @property
    def line(self) -> int:
        """The number in `place`."""
        return line_of(self.place)

    @property
    def trains(self) -> bool:
        """Whether it is a target, or conditions actions. A conversation needs one such turn."""
        return self.target or self.stream == "low_level"

    @property
    def shown_bindings(self) -> tuple[str, ...]:
        """Those whose text or tool calls its message shows."""
        return (*self.placeholders, self.tool_calls_from) if self.tool_calls_from else self.placeholders

    def on_lines(self, lines: Iterator[int]) -> "Turn":
        """The turn as if it stood on the next of `lines`, and each of its literals on one more."""
        place = f"recipe, line {next(lines)}"
        literals = tuple(LiteralText(literal.text, next(lines)) for literal in self.literals)
        return structs.replace(self, place=place, literals=literals)


class Component(Struct, frozen=True):
    """A message recipe, alone (with no name) or as a branch of a blend."""

    name: str | None
    turns: tuple[Turn, ...]
    bindings: dict[str, Binding]  # its own, and the defaults that its turns use
    weight: float = 1.0
    routed: bool = False  # `route: vqa`: it takes every frame for which it renders, ahead of the ordinary ones


class Recipe(Struct, frozen=True):
    """What turns a frame's annotations into messages. Without components, it gives every frame the task fallback."""

    components: tuple[Component, ...] = ()
    definition: dict[str, Any] = {}  # as plain data, which LeRobot's `TrainingRecipe.from_dict` takes

    @property
    def bindings(self) -> list[Binding]:
        """Those of all the components, in order."""
        return [binding for component in self.components for binding in component.bindings.values()]

    @property
    def turns(self) -> list[Turn]:
        """Those of all the components, in order."""
        return [turn for component in self.components for turn in component.turns]

    @property
    def turn_lines(self) -> list[int]:
        """The lines of its file that notes can name: that of each turn, followed by those of its literals."""
        lines = []
        for turn in self.turns:
            lines += [turn.line, *(literal.line for literal in turn.literals)]
        return lines

    def with_turn_lines(self, lines: Sequence[int]) -> "Recipe":
        """The recipe as if its turns stood on those lines."""
        remaining = iter(lines)
        components = []
        for component in self.components:
            turns = tuple(turn.on_lines(remaining) for turn in component.turns)
            components.append(structs.replace(component, turns=turns))
        return Recipe(tuple(components), self.definition)

    def check_styles(self, persistent: Collection[str], events: Collection[str]) -> None:
        """Check the recipe's custom styles against the styles that a dataset stores in each column."""
        for binding in self.bindings:
            reason = _style_problem(binding, persistent, events)
            if reason:
                raise RecipeError(f"{binding.place}: {reason}")


def _style_problem(binding: Binding, persistent: Collection[str], events: Collection[str]) -> str | None:
    style = binding.style
    if style is None or style in STYLES:
        return None
    if style in persistent and style in events:
        return f"the style {style!r} is in both {PERSISTENT} and {EVENTS}. Store it in only one."
    if style in events and binding.resolver != "emitted_at":
        return f"{binding.resolver} needs a persistent style, but {style!r} is in {EVENTS}. Use emitted_at."
    if style not in persistent and style not in events:
        standard_styles = [name for name in STYLES if name]
        known_styles = sorted({*standard_styles, *persistent, *events})
        return "no row in the chosen episodes has the " + unknown("style", style, known_styles)
    return None
