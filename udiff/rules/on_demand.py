"""Loads the rules of `scipy.special` when one of its ufuncs is first met."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from udiff.rules import kinds


def _special_rule(func: Any) -> kinds.Rule | None:
    if isinstance(func, np.ufunc) and "scipy.special" in sys.modules:
        importlib.import_module("udiff.rules.special")
        return kinds.rules.get(func)
    return None


kinds.finders.append(_special_rule)
