"""Lets every submodule of NumPy be imported through `udiff.numpy`.

Those that compute with floats are twins, and the others are NumPy's own.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

from udiff.doors.classes import reusing
from udiff.doors.multimethods import serve

_SERIES = ("Chebyshev", "Hermite", "HermiteE", "Laguerre", "Legendre", "Polynomial")
_FAMILIES = ("chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial", "polyutils")
TWINNED = (
    *("numpy.emath", "numpy.lib", "numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.polynomial"),
    *(f"numpy.polynomial.{family}" for family in _FAMILIES),
)


def _original(name: str) -> types.ModuleType:
    return importlib.import_module("numpy.lib.scimath" if name == "numpy.emath" else name)


class _Importer:
    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("udiff.numpy."):
            return None
        if name.count(".") == 2 and importlib.machinery.PathFinder.find_spec(name, path):
            return None
        original = name.removeprefix("udiff.")
        if original not in TWINNED and importlib.util.find_spec(original) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__.removeprefix("udiff.")
        original = _original(name)
        if name not in TWINNED:
            sys.modules[module.__name__] = original
            return
        if name == "numpy.polynomial":
            for series in _SERIES:
                reusing(getattr(original, series), name)
        serve(module.__name__, original)


sys.meta_path.insert(0, _Importer())
