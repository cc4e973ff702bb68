"""The namespace that `DiffArray.__array_namespace__` gives to code written for the array API standard.

It is NumPy's, but arrays that it makes are DiffArrays whether or not a backend is set.
"""

import functools
import importlib
import types
from typing import Any

import numpy as np

from udiff.array.dispatch import apply
from udiff.rules.kinds import find


def _counterpart(module: types.ModuleType, name: str) -> Any:
    item = getattr(module, name)
    if isinstance(item, type) or not callable(item) or find(item) is None:
        return item
    return functools.wraps(item, updated=())(lambda *args, **kwargs: apply(item, args, kwargs))


class _Extension:
    """A submodule, such as `linalg`, loaded on first use."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, _counterpart(importlib.import_module(self._module), name))
        return getattr(self, name)


linalg, fft = _Extension("numpy.linalg"), _Extension("numpy.fft")
# With SCIPY_ARRAY_API=1 the public names of scipy.special are not ufuncs, and look for theirs here.
special = _Extension("scipy.special._ufuncs")


def __getattr__(name: str) -> Any:
    if name.startswith("_") and name not in ("__array_api_version__", "__array_namespace_info__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = _counterpart(np, name)
    return globals()[name]
