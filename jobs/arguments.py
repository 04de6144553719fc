"""The command line: its options, and the settings that they mean."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from robobake.jobs.option_values import (
    parse_condition,
    parse_episodes,
    parse_idle,
    parse_language,
    parse_names,
    parse_port,
    parse_size,
    parse_storage_option,
    parse_window,
    parse_workers,
)
from robobake.schemas.errors import RobobakeError, nearest
from robobake.schemas.settings import PART_SAMPLES, Pictures, Settings

WRITING_COMMANDS = ("build", "update", "export")  # these can be resumed

_DATASET_HELP = "a LeRobot dataset: a folder, or an s3://, gs:// or hf://datasets/ORG/NAME address"
_MIXTURE_HELP = f"{_DATASET_HELP}; or a mixture file"
_RECIPE_HELP = "a YAML file, or a bundled recipe's name (`robobake recipe` lists them)"
_LABELS_HELP = "labels to lay over the dataset, as CSV, TSV, JSON Lines or parquet; repeatable"
_READING_ON_A_CLUSTER = "Beam's options, such as --runner, may follow. A cluster needs --temp_location for the results."


class _PrintVersion(argparse.Action):
    """argparse's own action wants the version in advance, and looking it up would slow every `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print(f"robobake {version('robobake')}")
        parser.exit()


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """The command and its options, or an exit with the usage.

    The result also holds `beam`, the words that a command leaves for Beam, and `options`, the names of
    the command's options, from which a misspelt one can be corrected.
    """
    parser = argparse.ArgumentParser(
        prog="robobake",
        description="Bake a LeRobot dataset and a language recipe into shuffled WebDataset shards.",
        epilog="New here? Try `robobake demo`. Every command takes --help.",
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)

    _define_demo(command("demo", "make a small dataset, build it, and show a sample"))
    _define_check(command("check", "list a dataset's problems, and say what a build would hold"))
    _define_preview(command("preview", "show the mix, timelines and example samples"))
    define_build(command("build", "write the shards"))
    _define_update(command("update", "bring a build up to date with its dataset, or with another recipe"))
    _define_verify(command("verify", "check every shard of a build against its manifest"))
    _define_export(command("export", "write a build as parquet, for ms-swift and LLaMA-Factory"))
    _define_recipe(command("recipe", "list the bundled recipes, or print one to edit"))
    _define_mixture(command("mixture", "print a mixture file to start from, which joins several datasets"))
    _define_workers(command("workers", "serve workers to the task manager on this machine"))

    arguments, unknown_words = parser.parse_known_args(argv)
    command_parser = commands.choices[arguments.command]
    arguments.beam = unknown_words
    arguments.options = re.findall(r"--[\w-]+", command_parser.format_usage())
    if unknown_words and "--runner-option" not in arguments.options:
        command_parser.error(unknown_option(unknown_words[0], arguments.options))
    return arguments


def unknown_option(word: str, options: Sequence[str]) -> str:
    """The message for a word that is none of `options`, with the nearest of them if there is one."""
    name = word.partition("=")[0]  # the value could be a secret
    suggestion = nearest(name, options) if name.startswith("-") else None
    if suggestion:
        return f"unknown option {name}. Did you mean {suggestion}?"
    return f"unknown option {name}. See --help."


def settings_of(arguments: argparse.Namespace) -> Settings:
    """The settings that the options mean. An option and its setting have the same name."""
    windows = dict(arguments.window)
    if len(windows) < len(arguments.window):
        raise RobobakeError("--window names a feature twice. Give it one range.")
    given = vars(arguments)
    picture_fields = {name: given[name] for name in Pictures.__struct_fields__}
    other_fields = {name: given[name] for name in Settings.__struct_fields__ if name in given}
    other_fields |= {name: tuple(given[name]) for name in ("annotations", "language", "where")}
    return Settings(pictures=Pictures(**picture_fields), windows=windows, **other_fields)


def storage_options_of(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Every `--storage-option`, by protocol and then by key."""
    by_protocol: dict[str, dict[str, Any]] = {}
    for option in arguments.storage_option:
        by_protocol.setdefault(option.protocol, {})[option.key] = option.value
    return by_protocol


def _define_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default="robobake-demo", help="where to put it (default: %(default)s)")
    _add_workers(parser)


def _define_check(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _READING_ON_A_CLUSTER
    parser.add_argument("dataset", help=_MIXTURE_HELP)
    parser.add_argument("--recipe", help=_RECIPE_HELP)
    parser.add_argument("--deep", action="store_true", help="also decode every picture")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    _add_cluster_options(parser)
    add_settings(parser)
    _add_workers(parser)
    _add_storage_option(parser)


def _define_preview(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help=f"a finished build, or {_MIXTURE_HELP}")
    parser.add_argument("--recipe", help=f"for a dataset: {_RECIPE_HELP}")
    parser.add_argument("--output", metavar="PAGE.html", help="write a page instead of printing samples")
    add_settings(parser)
    _add_workers(parser)
    _add_storage_option(parser)


def define_build(parser: argparse.ArgumentParser) -> None:
    """The arguments of `build`."""
    parser.epilog = "Beam's options, such as --runner, may follow."
    parser.add_argument("dataset", help=_MIXTURE_HELP)
    parser.add_argument("out", help="a new or empty folder, or an s3:// or gs:// address")
    parser.add_argument("--recipe", help=f"{_RECIPE_HELP}; without one, each sample holds its task")
    parser.add_argument("--overwrite", action="store_true", help="replace a different build in OUT")
    parser.add_argument("--reuse-images", metavar="OLD_OUT", help="copy the pictures that an earlier build holds")
    _add_cluster_options(parser)
    add_settings(parser)
    _add_workers(parser)
    _add_storage_option(parser)


def _define_update(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The build keeps its settings. Beam's options, such as --runner, may follow."
    parser.add_argument("dataset", help=_MIXTURE_HELP)
    parser.add_argument("out", help="a build of that dataset")
    parser.add_argument("--recipe", help=f"in place of the build's own: {_RECIPE_HELP}")
    parser.add_argument(
        "--annotations",
        action="append",
        default=[],
        metavar="FILE",
        help=f"in place of the build's own: {_LABELS_HELP}",
    )
    parser.add_argument("--skip-bad-episodes", action="store_true", help="go on without them, from now on")
    _add_cluster_options(parser)
    _add_workers(parser)
    _add_storage_option(parser)


def _define_verify(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _READING_ON_A_CLUSTER
    parser.add_argument("out", help="a finished build")
    _add_cluster_options(parser)
    _add_workers(parser)
    _add_storage_option(parser)


def _define_export(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's options, such as --runner, may follow."
    parser.add_argument("out", help="a finished build or mixture")
    parser.add_argument("dest", help="a new or empty folder, or an s3:// or gs:// address")
    parser.add_argument("--format", choices=["sharegpt"], default="sharegpt", help="default: %(default)s")
    parser.add_argument(
        "--cameras", type=parse_names, metavar="A,B", help="those shown where a conversation names none (default: all)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a different export in DEST")
    _add_cluster_options(parser)
    _add_workers(parser)
    _add_storage_option(parser)


def _define_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the recipe to print")
    parser.add_argument("--for", dest="dataset", help="fit it to this dataset's annotations and cameras")
    _add_annotation_settings(parser)
    _add_storage_option(parser)


def _define_mixture(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("datasets", nargs="+", metavar="dataset", help=_DATASET_HELP)
    _add_storage_option(parser)


def _define_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=parse_port, default=50000, metavar="N", help="on loopback (default: %(default)s)"
    )


def _add_cluster_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shared-disk", action="store_true", help="a cluster's workers see this machine's paths")
    parser.add_argument(
        "--runner-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an option that only the runner knows",
    )


def _add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workers",
        type=parse_workers,
        metavar="N",
        help="local processes (default: one for each core)",
    )


def _add_storage_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--storage-option",
        action="append",
        default=[],
        type=parse_storage_option,
        metavar="PROTOCOL.KEY=VALUE",
        help="an fsspec option, such as s3.endpoint_url=URL; repeatable",
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    """The options that decide what a build holds."""
    _add_annotation_settings(parser)
    _add_sample_settings(parser)
    _add_picture_settings(parser)
    _add_shard_settings(parser)


def _add_annotation_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("annotations")
    group.add_argument("--annotations", action="append", default=[], metavar="FILE", help=_LABELS_HELP)
    group.add_argument(
        "--language",
        type=parse_language,
        action="append",
        default=[],
        metavar="STYLE=COLUMN",
        help="read a column as the task, or as subtasks or another style; repeatable",
    )
    group.add_argument(
        "--no-import",
        dest="imports",
        action="store_false",
        help="leave out the annotations that a dataset keeps in its publisher's own form",
    )


def _add_sample_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("samples")
    group.add_argument("--rephrase-tasks", action="store_true", help="rotate ${task} through its task_aug rephrasings")
    group.add_argument("--render-unannotated", action="store_true", help="run the recipe on unannotated frames too")
    group.add_argument(
        "--keep",
        choices=("all", "matched", "targets"),
        default="all",
        help="drop fallbacks, or all without a target",
    )
    group.add_argument("--episodes", type=parse_episodes, metavar="0:100,205", help="only these episodes")
    group.add_argument("--exclude-episodes", type=parse_episodes, default=(), metavar="3,10:20", help="all but these")
    group.add_argument(
        "--where",
        type=parse_condition,
        action="append",
        default=[],
        metavar="CONDITION",
        help='only frames for which it holds, such as success or "progress>0.1"; repeatable',
    )
    group.add_argument(
        "--drop-idle",
        type=parse_idle,
        metavar="[FEATURE=]THRESHOLD",
        help="leave out half a second or more in which observation.state moves by no more than this",
    )
    group.add_argument("--max-repeats", type=int, metavar="N", help="of an episode's samples with the same messages")
    group.add_argument(
        "--stride",
        type=int,
        default=1,
        metavar="N",
        help="every Nth frame, and those on which an annotation starts",
    )
    group.add_argument("--features", type=parse_names, metavar="A,B", help="which columns (default: all)")
    group.add_argument(
        "--window",
        type=parse_window,
        action="append",
        default=[],
        metavar="FEATURE=FROM:TO[:STEP]",
        help="frame offsets, such as action=0:50; repeatable",
    )
    group.add_argument(
        "--skip-bad-episodes",
        action="store_true",
        help="go on without them, and list them in the manifest",
    )


def _add_picture_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("pictures")
    cameras = group.add_mutually_exclusive_group()
    cameras.add_argument(
        "--cameras",
        type=parse_names,
        metavar="A,B",
        help="which cameras, by full key or last part (default: all)",
    )
    cameras.add_argument("--no-images", dest="cameras", action="store_const", const=(), help="no cameras")
    group.add_argument("--image-format", choices=("jpg", "png"), default="jpg", help="default: jpg")
    group.add_argument("--quality", type=int, metavar="N", help="of JPEG, 1 to 100 (default: 95, or 100 if small)")
    group.add_argument("--subsampling", choices=("420", "444"), help="of JPEG's colour (default: 420, or 444 if small)")
    group.add_argument("--size", type=parse_size, metavar="WxH", help="resize to exactly this")
    group.add_argument("--max-side", type=int, metavar="N", help="shrink to fit, keeping the proportions")
    group.add_argument(
        "--align-frames",
        choices=("time", "position", "nearest"),
        default="time",
        help="pair rows and video frames by timestamp, in order, or by the nearest even if it repeats",
    )


def _add_shard_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("shards")
    group.add_argument("--val", type=float, metavar="FRACTION", help="hold out this share of the episodes")
    group.add_argument("--shards", type=int, metavar="N", help="how many in train (default: about 256 MB each)")
    group.add_argument(
        "--part-samples",
        type=int,
        default=PART_SAMPLES,
        metavar="N",
        help="the fewest samples that are shuffled together, and rewritten together (default: %(default)s)",
    )
    group.add_argument("--seed", type=int, default=0, metavar="N", help="of the shuffle (default: 0)")
    group.add_argument("--no-shuffle", dest="shuffle", action="store_false", help="keep the recorded order")
    group.add_argument("--name", help="the prefix of every key (default: the dataset folder's name)")
