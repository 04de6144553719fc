"""The command line: its options, and the settings that they mean."""

import argparse
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from robobake.schemas.errors import RobobakeError, nearest
from robobake.schemas.settings import Pictures, Settings, Window

_DATASET = "a LeRobot dataset: a folder, or an s3://, gs:// or hf://datasets/ORG/NAME address"
_RECIPE = "a YAML file, or a bundled recipe's name (`robobake recipe` lists them)"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="robobake",
        description="Bake a LeRobot dataset and a language recipe into shuffled WebDataset shards.",
        epilog="New here? Try `robobake demo`. Every command takes --help.",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)

    demo = command("demo", "make a small dataset, build it, and show a sample")
    demo.add_argument("folder", nargs="?", default="robobake-demo", help="where to put it (default: %(default)s)")
    _add_workers(demo)

    check = command("check", "list a dataset's problems, and say what a build would hold")
    check.add_argument("dataset", help=_DATASET)
    check.add_argument("--recipe", help=_RECIPE)
    check.add_argument("--deep", action="store_true", help="also decode every picture")
    check.add_argument("--json", action="store_true", help="print the report as JSON")

    preview = command("preview", "show the mix, timelines and example samples")
    preview.add_argument("dataset", help=f"a finished build, or {_DATASET}")
    preview.add_argument("--recipe", help=f"for a dataset: {_RECIPE}")
    preview.add_argument("--output", metavar="PAGE.html", help="write a page instead of printing samples")

    build = command("build", "write the shards")
    build.epilog = "Beam's options, such as --runner, may follow."
    build.add_argument("dataset", help=_DATASET)
    build.add_argument("out", help="a new or empty folder, or an s3:// or gs:// address")
    build.add_argument("--recipe", required=True, help=_RECIPE)
    build.add_argument("--overwrite", action="store_true", help="replace a different build in OUT")
    build.add_argument("--reuse-images", metavar="OLD_OUT", help="copy the pictures that an earlier build holds")
    build.add_argument("--shared-disk", action="store_true", help="a cluster's workers see this machine's paths")
    build.add_argument(
        "--runner-option", action="append", default=[], metavar="KEY=VALUE", help="an option of a job server's own"
    )
    for each in (check, preview, build):
        _add_settings(each)
        _add_workers(each)

    verify = command("verify", "check every shard of a build against its manifest")
    verify.add_argument("out", help="a finished build")
    _add_workers(verify)

    recipe = command("recipe", "list the bundled recipes, or print one to edit")
    recipe.add_argument("name", nargs="?", help="the recipe to print")
    recipe.add_argument("--for", dest="dataset", help="give it one VQA component for each of this dataset's cameras")

    for each in (check, preview, build, verify, recipe):
        each.add_argument(
            "--storage-option",
            action="append",
            default=[],
            type=_storage_option,
            metavar="PROTOCOL.KEY=VALUE",
            help="an fsspec option, such as s3.endpoint_url=URL; repeatable",
        )

    arguments, rest = parser.parse_known_args(argv)
    arguments.beam = rest
    arguments.options = re.findall(r"--[\w-]+", subparsers.choices[arguments.command].format_usage())
    if rest and arguments.command != "build":
        subparsers.choices[arguments.command].error(unknown_option(rest[0], arguments.options))
    return arguments


def unknown_option(word: str, options: Sequence[str]) -> str:
    name = word.partition("=")[0]  # the value could be a secret
    match = nearest(name, options) if name.startswith("-") else None
    return f"unknown option {name}. " + (f"Did you mean {match}?" if match else "See --help.")


def _add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=_workers, metavar="N", help="local processes (default: one for each core)")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("samples").add_argument
    add("--rephrase-tasks", action="store_true", help="rotate ${task} through its task_aug rephrasings")
    add("--keep", choices=("all", "matched", "targets"), default="all", help="drop fallbacks, or all without a target")
    add("--episodes", type=_episodes, metavar="0:100,205", help="only these episodes")
    add("--stride", type=int, default=1, metavar="N", help="every Nth frame, and those on which an annotation starts")
    add("--features", type=_names, metavar="A,B", help="which columns (default: all)")
    add(
        "--window",
        type=_window,
        action="append",
        default=[],
        metavar="FEATURE=FROM:TO[:STEP]",
        help="frame offsets, such as action=0:50; repeatable",
    )
    add("--skip-bad-episodes", action="store_true", help="go on without them, and list them in the manifest")

    pictures = parser.add_argument_group("pictures")
    add = pictures.add_mutually_exclusive_group().add_argument
    add("--cameras", type=_names, metavar="A,B", help="which cameras, by full key or last part (default: all)")
    add("--no-images", dest="cameras", action="store_const", const=(), help="no cameras")
    add = pictures.add_argument
    add("--image-format", choices=("jpg", "png"), default="jpg", help="default: jpg")
    add("--quality", type=int, default=95, metavar="N", help="of JPEG, 1 to 100 (default: 95)")
    add("--subsampling", choices=("420", "444"), default="420", help="of JPEG's colour (default: 420)")
    add("--size", type=_size, metavar="WxH", help="resize to exactly this")
    add("--max-side", type=int, metavar="N", help="shrink to fit, keeping the proportions")
    add(
        "--align-frames",
        choices=("time", "position"),
        default="time",
        help="pair rows and video frames by timestamp, or in order",
    )

    add = parser.add_argument_group("shards").add_argument
    add("--val", type=float, metavar="FRACTION", help="hold out this share of the episodes")
    add("--shards", type=int, metavar="N", help="how many in train (default: about 256 MB each)")
    add("--seed", type=int, default=0, metavar="N", help="of the shuffle (default: 0)")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the recorded order")
    add("--name", help="the prefix of every key (default: the dataset folder's name)")


def settings_of(arguments: argparse.Namespace) -> Settings:
    given = vars(arguments)
    windows = dict(arguments.window)
    if len(windows) < len(arguments.window):
        raise RobobakeError("--window names a feature twice. Give it one range.")
    pictures = Pictures(**{name: given[name] for name in Pictures.__struct_fields__})
    return Settings(
        pictures=pictures, windows=windows, **{it: given[it] for it in Settings.__struct_fields__ if it in given}
    )


def storage_options_of(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for protocol, key, value in arguments.storage_option:
        options.setdefault(protocol, {})[key] = value
    return options


def _parts(pattern: str, text: str, example: str) -> tuple[str, ...]:
    if not (match := re.fullmatch(pattern, text.strip(), re.ASCII | re.DOTALL)):
        raise argparse.ArgumentTypeError(f"write it like {example}")
    return match.groups()


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _workers(text: str) -> int:
    return int(_parts(r"([1-9]\d{0,2})", text, "8, from 1 to 999")[0])


def _size(text: str) -> tuple[int, int]:
    width, height = _parts(r"(\d+)[xX×](\d+)", text, "224x224")
    return int(width), int(height)


def _episodes(text: str) -> tuple[tuple[int, int], ...]:
    spans = [_parts(r"(\d+)|(\d*):(\d*)", part, "0:100,205") for part in text.split(",")]
    return tuple(
        (int(one), int(one) + 1) if one else (int(start or 0), int(stop or 2**62)) for one, start, stop in spans
    )


def _window(text: str) -> tuple[str, Window]:
    name, start, stop, step = _parts(r"(.+)=(-?\d+):(-?\d+)(?::(-?\d+))?", text, "action=0:50")
    return name, Window(int(start), int(stop), int(step or 1))


def _storage_option(text: str) -> tuple[str, str, Any]:
    protocol, key, value = _parts(r"(\w+)\.(\w+)=(.*)", text, "s3.endpoint_url=URL")
    if not re.search("key|secret|pass", key) or value.startswith("{"):  # a password of digits is still text
        with contextlib.suppress(ValueError):
            return protocol, key, json.loads(value)
    return protocol, key, value
