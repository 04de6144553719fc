"""Imports Beam without its effect on the caller's logging.

As it loads, Beam warns of cloud libraries that robobake does not use. With no handler in place, that would install one.
"""

import importlib
import logging

_placeholder = logging.NullHandler()
logging.getLogger().addHandler(_placeholder)
try:
    importlib.import_module("apache_beam")
finally:
    logging.getLogger().removeHandler(_placeholder)
