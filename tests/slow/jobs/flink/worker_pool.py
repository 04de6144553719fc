"""Beam's Python workers for a Flink cluster, in a process of their own: worker_pool.py PORT FAULT_FOLDER.

Each file in the folder makes the next write of a path that contains its name fail, once.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from apache_beam.portability.api import beam_fn_api_pb2_grpc as services
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from robobake.storage import LocalStore

create = LocalStore.create


def create_or_fail(store, path, fill, scratch):
    for fault in Path(sys.argv[2]).iterdir():
        if fault.name in path:
            fault.unlink()
            raise RuntimeError("the test's fault")
    return create(store, path, fill, scratch)


LocalStore.create = create_or_fail
server = grpc.server(ThreadPoolExecutor())
services.add_BeamFnExternalWorkerPoolServicer_to_server(BeamFnExternalWorkerPoolServicer(), server)
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")  # Beam's own launcher listens on every interface
server.start()
server.wait_for_termination()
