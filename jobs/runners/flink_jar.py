"""A Beam pipeline as a jar that Flink runs: Beam's runner, the graph, its options and the workers' packages.

The names inside it are those that Beam's `PortablePipelineJarUtils` reads.
"""

import json
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2
from google.protobuf.json_format import MessageToJson  # type: ignore[import-untyped]

ENTRY_CLASS = "org.apache.beam.runners.flink.FlinkPipelineRunner"

_FOLDER = "BEAM-PIPELINE"
_NAME = "pipeline"


def write_jar(path: Path, runner_jar: Path, graph: Any, options: Any) -> None:
    """`graph` and `options` are Beam's messages. The graph is changed to name its files' places in the jar."""
    shutil.copyfile(runner_jar, path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as jar:
        for number, library in enumerate(_class_path(jar)):  # Flink loads what a jar has under lib/
            jar.write(runner_jar.parent / library, f"lib/{number}.jar", zipfile.ZIP_STORED)
        _add_artifacts(jar, graph)
        jar.writestr(f"{_FOLDER}/{_NAME}/pipeline.json", MessageToJson(graph))
        jar.writestr(f"{_FOLDER}/{_NAME}/pipeline-options.json", MessageToJson(options))
        jar.writestr(f"{_FOLDER}/pipeline-manifest.json", json.dumps({"defaultJobName": _NAME}))


def _class_path(jar: zipfile.ZipFile) -> list[str]:
    """The jars beside this one that it names, which `java -jar` would load with it."""
    lines = re.sub(r"\r?\n ", "", jar.read("META-INF/MANIFEST.MF").decode())  # a space continues a line
    listed = re.search(r"^Class-Path:(.*)", lines, re.MULTILINE)
    return [unquote(name) for name in listed[1].split()] if listed else []


def _add_artifacts(jar: zipfile.ZipFile, graph: Any) -> None:
    """A task manager serves each file to its workers, and cannot read the launcher's disk."""
    artifacts = [
        artifact
        for environment in graph.components.environments.values()
        for artifact in environment.dependencies
        if artifact.type_urn == common_urns.artifact_types.FILE.urn
    ]
    for number, artifact in enumerate(artifacts):
        payload = beam_runner_api_pb2.ArtifactFilePayload.FromString(artifact.type_payload)
        name = f"{_FOLDER}/{_NAME}/artifacts/{number}"
        jar.write(payload.path, name)
        payload.path = f"classpath://{name}"
        artifact.type_payload = payload.SerializeToString()
