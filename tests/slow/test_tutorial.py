"""The tutorial's commands run in a shell as they stand, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.test_docs import blocks

_VARYING = re.compile(r"[\d.]+ (s|MB)\b")  # times, and sizes that follow the codecs' versions


def printed_by(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "HF_HOME": str(folder / "home"), "HF_HUB_OFFLINE": "1"}
    ran = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout + ran.stderr


def test_the_tutorial_ends_with_a_trained_checkpoint(tmp_path):
    for block in blocks("tutorial.md", "console"):
        command, _, shown = block.removeprefix("$ ").replace("\\\n", "").partition("\n")
        printed = printed_by(command, tmp_path)
        for excerpt in shown.split("...\n"):
            assert _VARYING.sub("", excerpt) in _VARYING.sub("", printed)
    losses = [float(loss) for loss in re.findall(r" loss:([\d.]+)", printed)]
    assert losses[-1] < losses[0]

    (loading,) = blocks("tutorial.md", "python")
    (tmp_path / "load.py").write_text("import sys; sys.modules['robobake'] = None\n" + loading)
    assert loading.rpartition("# ")[2] in printed_by("python load.py", tmp_path)
