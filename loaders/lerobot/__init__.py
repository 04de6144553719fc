"""Lets `lerobot-train` read a build or a mixture. Importing this package is all it takes; see docs/lerobot.md.

LeRobot looks here for `DATASET_READER` and `localize_root`.
"""

from lerobot.configs.parser import parse_arg
from lerobot.datasets.storage import register_dataset_reader

from robobake.loaders.lerobot.opening import localize_root, refuse_build_without_meta
from robobake.loaders.lerobot.reader import LeRobotReader
from robobake.schemas.lerobot import STORAGE_FORMAT

__all__ = ["DATASET_READER", "localize_root"]

DATASET_READER = LeRobotReader

register_dataset_reader(STORAGE_FORMAT, __name__)
refuse_build_without_meta(parse_arg("dataset.root"))  # of the command line, if it is one of LeRobot's
