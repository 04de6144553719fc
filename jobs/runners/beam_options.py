"""What Beam's options say about where a job will run."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from msgspec import Struct

from robobake.jobs.arguments import unknown_option
from robobake.schemas.errors import RobobakeError

_LOCAL_RUNNERS = ("direct", "switchingdirect", "bundlebaseddirect", "fnapi")
_EMBEDDED_FLINK = ("[auto]", "[local]")
_LOOPBACK_ADDRESS = r"(https?://)?(localhost|127\.[\d.]+|\[::1\])(:\d+)?/?"


class Placement(Struct, frozen=True):
    """Where a runner does its work."""

    is_local: bool  # Beam's in-memory runner
    is_dataflow: bool
    only_builds_graph: bool
    is_in_this_process: bool
    is_on_this_machine: bool
    has_own_image: bool
    local_workers: int | None


def placement_of(flags: Sequence[str], own_options: Sequence[str]) -> Placement:
    """`own_options` are the command's, from which a misspelt one can be corrected."""
    given = _parse(flags, own_options) if flags else {}
    name = (given.get("runner") or "direct").rpartition(".")[2].lower().removesuffix("runner")
    is_local = name in _LOCAL_RUNNERS
    is_dataflow = name.endswith("dataflow")
    only_builds_graph = bool(given.get("dry_run") or given.get("template_location"))
    if only_builds_graph and not is_dataflow:
        raise RobobakeError("--dry_run and --template_location are Dataflow's. `robobake check` is the dry run here.")

    is_embedded_flink = name == "flink" and given.get("flink_master") in _EMBEDDED_FLINK
    default_environment = "LOOPBACK" if is_embedded_flink or name == "prism" else "DOCKER"
    environment = given.get("environment_type") or default_environment
    has_master_here = is_embedded_flink or bool(re.fullmatch(_LOOPBACK_ADDRESS, given.get("flink_master") or ""))
    is_in_this_process = is_local or (environment == "LOOPBACK" and not is_dataflow)
    is_beside_this_process = has_master_here and environment in ("PROCESS", "EXTERNAL") and not is_dataflow
    return Placement(
        is_local=is_local,
        is_dataflow=is_dataflow,
        only_builds_graph=only_builds_graph,
        is_in_this_process=is_in_this_process,
        is_on_this_machine=is_in_this_process or is_beside_this_process,
        has_own_image=bool(given.get("sdk_container_image")),
        local_workers=given.get("direct_num_workers"),
    )


def _parse(flags: Sequence[str], own_options: Sequence[str]) -> dict[str, Any]:
    """Beam would ignore a misspelt option, so its parser is asked here for what it does not know."""
    parser = _BeamArgumentParser(
        prog="robobake", usage=argparse.SUPPRESS, allow_abbrev=False, conflict_handler="resolve"
    )
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    given, unknown = parser.parse_known_args(flags)
    if unknown:
        beam_options = re.findall(r"--[\w-]+", parser.format_help())
        raise RobobakeError(unknown_option(unknown[0], [*own_options, *beam_options]))
    return dict(vars(given))
