"""What Beam's options say about where a job will run."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

import apache_beam
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from msgspec import Struct

from robobake.jobs.arguments import unknown_option
from robobake.schemas.errors import RobobakeError

_LOCAL_RUNNERS = ("direct", "switchingdirect", "bundlebaseddirect", "fnapi")
_WITH_JAVA_JOB_SERVER = ("spark", "kafkastreams")
_FIRST_BEAM_WITH_PRIVATE_PRISM = (2, 79)
_PACKAGE_OPTIONS = ("extra_packages", "requirements_file", "setup_file")
_EMBEDDED_FLINK = ("[auto]", "[local]", "[collection]")
_LOOPBACK_ADDRESS = r"(https?://)?(localhost|127\.[\d.]+|\[::1\])(:\d+)?/?"


class Placement(Struct, frozen=True):
    """Where a runner does its work."""

    is_local: bool  # Beam's in-memory runner
    is_dataflow: bool
    is_flink_cluster: bool  # robobake hands it the job itself, with no job server
    only_builds_graph: bool
    makes_template: bool
    is_in_this_process: bool
    is_on_this_machine: bool
    has_own_image: bool
    has_own_packages: bool
    local_workers: int | None
    temp_location: str | None


def placement_of(flags: Sequence[str], own_options: Sequence[str]) -> Placement:
    """`own_options` are the command's, from which a misspelt one can be corrected."""
    given = _parse(flags, own_options) if flags else {}
    name = (given.get("runner") or "direct").rpartition(".")[2].lower().removesuffix("runner")
    is_local = name in _LOCAL_RUNNERS
    is_dataflow = name.endswith("dataflow")
    only_builds_graph = bool(given.get("dry_run") or given.get("template_location"))
    if only_builds_graph and not is_dataflow:
        raise RobobakeError("--dry_run and --template_location are Dataflow's. `robobake check` is the dry run here.")

    if not (is_local or is_dataflow):
        _refuse_open_ports(name, given)

    environment = given.get("environment_type") or ("LOOPBACK" if name == "prism" else "DOCKER")
    has_master_here = bool(re.fullmatch(_LOOPBACK_ADDRESS, given.get("flink_master") or ""))
    is_in_this_process = is_local or (environment == "LOOPBACK" and not is_dataflow)
    is_beside_this_process = has_master_here and environment in ("PROCESS", "EXTERNAL") and not is_dataflow
    return Placement(
        is_local=is_local,
        is_dataflow=is_dataflow,
        is_flink_cluster=name == "flink" and not given.get("job_endpoint"),
        only_builds_graph=only_builds_graph,
        makes_template=bool(given.get("template_location")),
        is_in_this_process=is_in_this_process,
        is_on_this_machine=is_in_this_process or is_beside_this_process,
        has_own_image=bool(given.get("sdk_container_image")),
        has_own_packages=any(map(given.get, _PACKAGE_OPTIONS)),
        local_workers=given.get("direct_num_workers"),
        temp_location=given.get("temp_location"),
    )


def _refuse_open_ports(runner: str, given: dict[str, Any]) -> None:
    """These servers run the code of whoever connects, and have no option that keeps them to loopback."""
    if given["job_endpoint"] not in (None, "embed"):
        return
    beam_version = tuple(map(int, apache_beam.__version__.split(".")[:2]))
    if given["job_endpoint"]:
        server = "Beam's embedded job server"
        way_out = "Leave out Beam's options to run on this machine."
    elif runner == "flink" and given["flink_master"] in _EMBEDDED_FLINK:
        server = "The embedded Flink"
        way_out = "Name a cluster with --flink_master=HOST:8081, or leave out Beam's options to run on this machine."
    elif runner == "prism" and beam_version < _FIRST_BEAM_WITH_PRIVATE_PRISM:
        server = "This Beam's Prism"
        way_out = "Install apache-beam 2.79 or later."
    elif runner in _WITH_JAVA_JOB_SERVER:
        server = "This runner's job server"
        way_out = "Start it yourself behind a firewall, and name it with --job_endpoint=HOST:PORT."
    else:
        return
    raise RobobakeError(f"{server} would listen on every interface, without authentication. {way_out}")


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
