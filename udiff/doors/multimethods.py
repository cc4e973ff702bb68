"""NumPy's functions as uarray multimethods, made on demand from NumPy's own namespaces."""

from __future__ import annotations

import functools
import importlib.util
import sys
import types
from typing import Any

import numpy as np
import uarray as ua

from udiff.boxes import Function

UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")
_UFUNC_FACTS = ("nin", "nout", "nargs", "ntypes", "types", "identity", "signature", "resolve_dtypes")

originals: dict[Any, Any] = {}
"""The NumPy callable that each multimethod stands for."""


def _no_arrays(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    return ()


def _unchanged(args: Any, kwargs: Any, arrays: Any) -> Any:
    return args, kwargs


@functools.cache
def multimethod(func: Function, module: str = "udiff.numpy") -> Any:
    """`func` with no backend set, and the backend's version of it under one."""
    method: Any = ua.generate_multimethod(_no_arrays, _unchanged, "numpy", default=func)
    functools.update_wrapper(method, func, updated=())
    method.__module__, method.__qualname__ = module, func.__name__
    originals[method] = func
    if isinstance(func, np.ufunc):
        vars(method).update({name: getattr(func, name) for name in _UFUNC_FACTS})
        vars(method).update({name: multimethod(getattr(func, name)) for name in UFUNC_METHODS})
    return method


def serve(name: str, original: types.ModuleType) -> None:
    """Make the module `name` a twin of `original`: all that it does not define comes from there."""
    module = sys.modules[name]

    def __getattr__(attribute: str) -> Any:
        if attribute.startswith("__") and attribute not in ("__version__", "__array_api_version__"):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        item = getattr(original, attribute)
        if isinstance(item, types.ModuleType):
            if hasattr(module, "__path__") and importlib.util.find_spec(f"{name}.{attribute}"):
                item = importlib.import_module(f"{name}.{attribute}")
        elif callable(item) and not isinstance(item, type) and hasattr(item, "__name__"):
            item = multimethod(item, name)
        setattr(module, attribute, item)
        return item

    public = [attribute for attribute in original.__all__ if not attribute.startswith("_")]
    vars(module).update(__getattr__=__getattr__, __dir__=lambda: sorted({*public, *vars(module)}), __all__=public)
