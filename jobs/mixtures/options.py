"""The `options` of a mixture file. They are read by `build`'s own parser, so an option that it gains works here too."""

import argparse
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from robobake.jobs.arguments import add_settings, define_build, settings_of
from robobake.jobs.mixtures.locations import Home, read_small_file
from robobake.jobs.mixtures.written import entries_of, flag_of, one_or_many, text_of
from robobake.recipes import BUNDLED, Recipe, load_recipe, parse_recipe
from robobake.recipes.document import Node
from robobake.schemas.errors import RobobakeError, unknown
from robobake.schemas.settings import Settings
from robobake.storage import is_local

# The settings that the file decides in another way, by their names in `Settings`.
_DECIDED_ELSEWHERE = {
    "name": "Each dataset's key in the mixture file is its name.",
    "cameras": "List the slots under the mixture file's top-level `cameras`, or write `cameras: []` for none.",
    "features": "List the features to keep under the mixture file's top-level `widths`.",
}
_RIVALS = {"size": "max_side", "max_side": "size"}  # either replaces the other
_FILE_METAVAR = "FILE"
_CAMERA_OPTIONS = {"cameras", "no-images"}


class Options(Struct, frozen=True):
    """The options that hold for one key under `datasets`."""

    recipe: Recipe
    settings: Settings
    places: dict[str, str]  # where each was given, by its name in the parser


class _Given(Struct, frozen=True):
    value: Any
    place: str


class OptionReader:
    """Lays a dataset's own options over the command line's, and those over the file's common ones."""

    def __init__(self, common: Node | None, overrides: argparse.Namespace | None, home: Home) -> None:
        self._home = home
        self._recipes: dict[str, Recipe] = {}
        build_actions = _actions(define_build)
        self._actions = {"recipe": build_actions["recipe"]} | _actions(add_settings)
        self._of_the_run = build_actions.keys() - self._actions.keys()
        self._defaults = {action.dest: action.default for action in build_actions.values()}
        self._common = _layered(self._read(common), self._from_command_line(overrides))

    def for_dataset(self, node: Node | None) -> Options:
        """`node` is the dataset's `options`, if it has any."""
        given = _layered(self._common, self._read(node))
        recipe = given["recipe"].value if "recipe" in given else None
        places = {name: option.place for name, option in given.items()}
        return Options(recipe or Recipe(), self._settings(given), places)

    def _settings(self, given: dict[str, _Given]) -> Settings:
        values = self._defaults | {name: option.value for name, option in given.items()}
        settings = settings_of(argparse.Namespace(**values))
        settings.check()
        return settings

    def _from_command_line(self, overrides: argparse.Namespace | None) -> dict[str, _Given]:
        given = {}
        for option, action in self._actions.items():
            value = getattr(overrides, action.dest, None)
            if value is None or value == action.default:
                continue
            if action.dest in _DECIDED_ELSEWHERE:
                option = "no-images" if value == () and action.dest == "cameras" else option
                raise RobobakeError(f"--{option} does not go with a mixture. {_DECIDED_ELSEWHERE[action.dest]}")
            given[action.dest] = _Given(load_recipe(value) if option == "recipe" else value, "The command line")
        self._settings(given)
        return given

    def _read(self, options: Node | None) -> dict[str, _Given]:
        given: dict[str, _Given] = {}
        for option, node in (entries_of(options, "`options`") if options else {}).items():
            action = self._action(option, node)
            given[action.dest] = _Given(self._value(option, action, node), node.place)
            try:
                self._settings(given)  # after each, so that an error has the line of its cause
            except RobobakeError as error:
                raise error.at(node.place) from None
        return given

    def _action(self, option: str, node: Node) -> argparse.Action:
        if option in self._of_the_run:
            raise node.error(f"`{option}` is for a whole run. Give --{option} on the command line instead.")
        if f"no-{option}" in self._actions and option not in self._actions:
            raise node.error(f"there is no option `{option}`. To turn that off, write `no-{option}: true`.")
        action = self._actions.get(option)
        if action is None:
            usable = [name for name, known in self._actions.items() if known.dest not in _DECIDED_ELSEWHERE]
            hint = " Inside braces, put a value that has commas in quotes." if node.value is None else ""
            raise node.error(unknown("option", option, usable) + hint)
        if action.dest in _DECIDED_ELSEWHERE:
            raise node.error(f"`{option}` does not go under `options`. {_DECIDED_ELSEWHERE[action.dest]}")
        return action

    def _value(self, option: str, action: argparse.Action, node: Node) -> Any:
        """What the parser would store. A null stands for the default, but a flag written alone is not off."""
        what = f"`{option}`"
        if action.nargs == 0:
            return action.const if flag_of(node, what) else action.default
        if node.value is None:
            return action.default
        if option == "recipe":
            return self._recipe(node)
        if isinstance(action.default, list):
            return [self._parse(what, action, item) for item in one_or_many(node)]
        if isinstance(node.value, list) and "," in str(action.metavar):
            node = Node(",".join(text_of(item, what) for item in node.value), node.place)
        return self._parse(what, action, node)

    def _parse(self, what: str, action: argparse.Action, node: Node) -> Any:
        text = text_of(node, what)
        if action.choices:
            return node.text(f"value of {what}", list(action.choices))
        if action.metavar == _FILE_METAVAR:
            text = self._home.resolve(text)
        if not callable(action.type):
            return text
        try:
            return action.type(text)
        except argparse.ArgumentTypeError as error:
            raise node.error(f"{what} is {text!r:.60}: {str(error).rstrip('.')}.") from None
        except ValueError:
            kind = "a whole number" if action.type is int else "a number"
            raise node.error(f"{what} must be {kind}, and not {text!r:.40}.") from None
        except RobobakeError as error:
            raise error.at(node.place) from None

    def _recipe(self, node: Node) -> Recipe:
        name = text_of(node, "`recipe`")
        if name not in self._recipes:
            try:
                self._recipes[name] = self._load_recipe(name)
            except RobobakeError as error:
                raise error.at(node.place) from None
        return self._recipes[name]

    def _load_recipe(self, name: str) -> Recipe:
        if name in BUNDLED:
            return load_recipe(name)
        location = self._home.resolve(name)
        if is_local(location) and not os.path.isfile(location):
            raise RobobakeError(f"no file is called {location}, and it is an {unknown('recipe', name, BUNDLED)}")
        return parse_recipe(*read_small_file(location, self._home.storage_options))


def _actions(define: Callable[[argparse.ArgumentParser], None]) -> dict[str, argparse.Action]:
    """The options that `define` adds to a parser, by their names without the dashes."""
    parser = argparse.ArgumentParser(add_help=False)
    define(parser)
    return {option.removeprefix("--"): action for action in parser._actions for option in action.option_strings}


def _layered(below: dict[str, _Given], above: dict[str, _Given]) -> dict[str, _Given]:
    replaced = {_RIVALS.get(name) for name, option in above.items() if option.value is not None}
    return {name: option for name, option in below.items() if name not in replaced} | above


def ways_to_follow(messages: Iterable[str]) -> list[str]:
    """Messages advise the options of a single build. These sentences say where such advice goes in a mixture file."""
    advised = {option for message in messages for option in re.findall(r"(?:^| )--([a-z-]+)", message)}
    ways = []
    if advised & _CAMERA_OPTIONS:
        ways.append("To leave out a camera, set its slot to null under that dataset's `cameras`.")
    if "features" in advised:
        ways.append("To leave out a column, list only the other features under `widths`.")
    if advised - _CAMERA_OPTIONS - {"features"}:
        ways.append("To give one dataset an option, put it under that dataset's `options`, without the dashes.")
    return ways
