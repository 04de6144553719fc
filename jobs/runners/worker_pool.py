"""`robobake workers`: the service from which a runner such as Flink gets Python workers, on loopback alone.

Beam has its own, but before 2.79 that listens on every interface, and runs the code of whoever connects.
"""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import robobake.jobs.runners.quiet_beam  # noqa: F401

# isort: split
import grpc  # type: ignore[import-untyped]
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from robobake.jobs.terminal.printing import say
from robobake.schemas.errors import EnvironmentalError

_HOST = "127.0.0.1"


@contextlib.contextmanager
def worker_pool(port: int = 0, *, as_processes: bool = False) -> Iterator[str]:
    """Gives the pool's address. By default it has any free port, and its workers are threads of this process."""
    # gRPC would otherwise share a port that another pool has, and each would get some of the requests.
    server = grpc.server(ThreadPoolExecutor(), options=[("grpc.so_reuseport", 0)])
    pool = BeamFnExternalWorkerPoolServicer(use_process=as_processes)
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    try:
        port = server.add_insecure_port(f"{_HOST}:{port}")
    except RuntimeError:
        raise EnvironmentalError(f"Cannot listen on {_HOST}:{port}. Choose a free port with --port.") from None
    server.start()
    try:
        yield f"{_HOST}:{port}"
    finally:
        server.stop(grace=None)


def command(arguments: argparse.Namespace) -> int:
    """Serve until the process is stopped."""
    # Beam starts each worker as `python`, which must be the one that has robobake.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    with worker_pool(arguments.port, as_processes=True) as address:
        say(f"Serving workers at {address}. Ctrl-C stops.", sys.stderr)
        signal.pause()
    return 0
