"""The program's version, and what importing it does to its caller."""

import subprocess
import sys
import tomllib

from tests.support import ROOT, run

LOGGING_AROUND_THE_IMPORTS = """
import logging

def state():
    loggers = [logging.root, logging.getLogger("apache_beam")]
    return [(logger.level, logger.handlers[:], logger.filters[:]) for logger in loggers], logging.root.manager.disable

before = state()
import robobake.jobs.build, robobake.jobs.update, robobake.transforms.pipeline
assert state() == before, state()
"""


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version") == (0, f"robobake {version}\n", "")


def test_importing_robobake_leaves_logging_alone():
    ran = subprocess.run([sys.executable, "-c", LOGGING_AROUND_THE_IMPORTS], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
