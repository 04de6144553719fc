"""Imported once by the process from which local workers are forked, so that each starts with everything loaded."""

import gc
import importlib

gc.disable()
importlib.import_module("robobake.transforms.shards.publishing")  # the last step, which imports all the others
gc.freeze()
gc.enable()
