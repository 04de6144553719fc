"""Starting a script on two ranks."""

import os
import subprocess
import sys
from pathlib import Path

from tests.slow.servers import ONLY_LOOPBACK, free_port
from tests.support import ROOT


def torchrun(script, *arguments, cwd=None):
    """Run a script of this folder, with no network but loopback."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    ran = subprocess.run(
        [*ONLY_LOOPBACK, *launcher, *meeting, Path(__file__).with_name(script), *arguments],
        cwd=cwd,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stderr[-6000:]
