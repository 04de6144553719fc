"""What a build was asked to be, apart from its dataset, and how two such requests differ."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Manifest
from robobake.schemas.settings import Settings, Window
from robobake.storage import Store

_OPTION_NAMES = {"windows": "--window", "shuffle": "--no-shuffle", "imports": "--no-import"}


class BuildOptions(Struct, frozen=True):
    """Two builds of one dataset with the same options hold the same samples."""

    recipe: dict[str, Any]
    settings: Settings
    libraries: dict[str, str]
    edited_by: str | None

    @classmethod
    def of(cls, manifest: Manifest) -> "BuildOptions":
        """Those of a finished build."""
        return cls(manifest.recipe, manifest.settings, manifest.libraries, manifest.edited_by)


def has_other_settings(held: Settings, wanted: Settings) -> bool:
    """Whether they differ in more than the choice of episodes, which an update can follow."""
    held = structs.replace(held, episodes=wanted.episodes, exclude_episodes=wanted.exclude_episodes)
    return held.reshaping != wanted.reshaping or any(_setting_differences(held, wanted))


def refuse_other_options(store: Store, held: BuildOptions, wanted: BuildOptions, is_finished: bool) -> None:
    """Raise if `store` holds a build with other options, and say which."""
    fixed = list(_setting_differences(held.settings, wanted.settings))
    if held.settings.reshaping != wanted.settings.reshaping:
        fixed.append("its cameras, features or embodiment in the mixture differ")
    if held.edited_by != wanted.edited_by:
        fixed.append(f"its samples were edited by {held.edited_by or 'no function'}")
    updatable = list(_library_differences(held.libraries, wanted.libraries))
    update = "update"
    # The order of a blend's components matters, and comparing dictionaries would miss it.
    if msgspec.json.encode(held.recipe) != msgspec.json.encode(wanted.recipe):
        updatable.insert(0, "its recipe differs")
        update += " --recipe"
    if held.settings.annotations != wanted.settings.annotations:
        # An update can replace label files, but never drops them.
        differences = updatable if wanted.settings.annotations else fixed
        differences.append(_label_difference(held.settings, wanted.settings))
        update += " --annotations"
    if fixed or updatable:
        raise different_build(store, [*fixed, *updatable], None if fixed else update, is_finished)


def different_build(store: Store, differences: list[str], update: str | None, is_finished: bool) -> RobobakeError:
    """The refusal to replace a build unasked. `update` is the command that would do instead, if one would."""
    which = "a different build" if is_finished else "a different build, unfinished"
    ways_out = ["--overwrite replaces it, and reuses its pictures where they fit."]
    if is_finished and update:
        ways_out.insert(0, f"`robobake {update}` brings it up to date in place.")
    if is_finished:
        ways_out.append("To keep it too, build into another folder with --reuse-images.")
    return RobobakeError(f"{store} holds {which}: {'; '.join(differences)}.\n{' '.join(ways_out)}")


def _setting_differences(held: Settings, wanted: Settings) -> Iterator[str]:
    there = _by_option(held)
    for option, here in _by_option(wanted).items():
        if here != there[option]:
            yield f"{option} is {_spell(there[option])} there and {_spell(here)} here"


def _label_difference(held: Settings, wanted: Settings) -> str:
    there = tuple(file.name for file in held.label_files)
    here = tuple(file.name for file in wanted.label_files)
    if there == here:
        changed = (now.name for before, now in zip(held.label_files, wanted.label_files) if before != now)
        return f"the labels in {', '.join(changed)} have changed"
    return f"--annotations is {_spell(there)} there and {_spell(here)} here"


def _by_option(settings: Settings) -> dict[str, Any]:
    values = structs.asdict(settings) | structs.asdict(settings.pictures)
    del values["pictures"]
    del values["reshaping"]
    del values["skip_bad_episodes"]  # it changes no sample of a build that could be made without it
    del values["annotations"]  # an update can change them
    values["shuffle"] = not settings.shuffle
    values["imports"] = not settings.imports
    values["language"] = tuple(f"{style}={column}" for style, column in settings.language)
    values["size"] = settings.pictures.size and "{}x{}".format(*settings.pictures.size)
    values["where"] = tuple(map(str, settings.where))
    for name in ("episodes", "exclude_episodes"):
        values[name] = values[name] and tuple(f"{start}:{stop}" for start, stop in values[name])
    return {_OPTION_NAMES.get(name, "--" + name.replace("_", "-")): value for name, value in values.items()}


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, Window):
        return f"{value.start}:{value.stop}:{value.step}".removesuffix(":1")
    if isinstance(value, dict):
        value = tuple(f"{name}={_spell(window)}" for name, window in value.items())
    if isinstance(value, tuple):
        return ",".join(value) or "none"
    return "not set" if value is None else str(value)


def _library_differences(held: dict[str, str], wanted: dict[str, str]) -> Iterator[str]:
    for name, version in wanted.items():
        if held.get(name) != version:
            yield f"it was written with {name} {held.get(name)}, and this is {version}"
