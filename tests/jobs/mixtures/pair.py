"""A mixture of two conformance datasets, for the tests of the commands that show one."""

import re

from tests.support import DATASETS

# `filmed` has 179 frames and `stills` 101, both at 10 frames a second and with 6 values of state and of action.
PAIR = """\
cameras: [base, wrist]
widths: {observation.state: 8, action: 8}
options: {recipe: subtask, size: 32x24, window: "action=0:4"}
datasets:
  filmed:
    path: FILMED
    weight: 1
    cameras: {base: front}
  stills:
    path: STILLS
    weight: 3
    cameras: {base: front, wrist: null}
    features: {action: ["action[0:2]"]}
    options: {window: "action=0:8:2"}
"""


def write_mixture(folder, text=PAIR, filmed=DATASETS / "declared_types"):
    path = folder / "mixture.yaml"
    path.write_text(text.replace("FILMED", str(filmed)).replace("STILLS", str(DATASETS / "embedded_images")))
    return path


def table_in(text):
    """The cells that are not empty, by the first of their row."""
    lines = re.search(r"(?ms)^  Dataset .*?^  Total .*?$", text)[0].splitlines()
    rows = [re.split(r"  +", line.strip()) for line in lines]
    return {label: cells for label, *cells in rows}
