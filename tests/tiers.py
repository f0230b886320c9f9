"""The three tiers: plain, with real programs (CI=true), and with full counts (BITTERN_SOAK=1)."""

import os
from importlib import import_module
from importlib.util import find_spec

import pytest

SOAK = bool(os.environ.get("BITTERN_SOAK"))
CI = SOAK or os.environ.get("CI", "").casefold() == "true"


def by_tier(plain, ci, soak):
    return soak if SOAK else ci if CI else plain


def need(found, what):
    """Under CI, what is missing fails the test. Elsewhere it skips it."""
    if not found:
        (pytest.fail if CI else pytest.skip)(f"needs {what}")
    return found


def peer(module):
    """One of the 'peers' extra."""
    need(find_spec(module.partition(".")[0]), module)
    return import_module(module)


slow = pytest.mark.skipif(not CI, reason="slow: runs with CI=true")
soak = pytest.mark.skipif(not SOAK, reason="takes minutes: runs in the soak")
