"""Imported once by the process from which local workers are forked, so that each starts with everything loaded."""

import gc
import importlib

gc.disable()
importlib.import_module("robobake.transforms.shards.publishing")  # the last step, which imports nearly all the others
importlib.import_module("robobake.transforms.shards.in_turn")
gc.freeze()
gc.enable()
