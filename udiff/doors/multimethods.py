"""NumPy's functions as uarray multimethods, made on demand from NumPy's own namespaces."""

from __future__ import annotations

import functools
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import uarray as ua

from udiff.boxes import Function

UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")
_UFUNC_FACTS = ("nin", "nout", "nargs", "ntypes", "types", "identity", "signature", "resolve_dtypes")
_SERVED_DUNDERS = ("__version__", "__array_api_version__", "__array_namespace_info__")

twin_classes: dict[type, Any] = {}
"""What stands for each class that would drop a derivative, or fail to know a DiffArray."""
originals: dict[Any, Any] = {}
"""The NumPy callable that each multimethod stands for."""
_multimethods: dict[Any, Any] = {}


def _no_arrays(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    return ()


def _unchanged(args: Any, kwargs: Any, arrays: Any) -> Any:
    return args, kwargs


def multimethod(func: Function, module: str = "udiff.numpy") -> Any:
    """`func` with no backend set, and the backend's version of it under one."""
    return _multimethods.get(func) or _multimethods.setdefault(func, _made(func, module))


def _made(func: Function, module: str) -> Any:
    method: Any = ua.generate_multimethod(_no_arrays, _unchanged, "numpy", default=func)
    functools.update_wrapper(method, func, updated=())
    method.__module__, method.__qualname__ = module, func.__name__
    originals[method] = func
    if isinstance(func, np.ufunc):
        vars(method).update({name: getattr(func, name) for name in _UFUNC_FACTS})
        vars(method).update({name: multimethod(getattr(func, name)) for name in UFUNC_METHODS})
    return method


is_under_backend = ua.generate_multimethod(_no_arrays, _unchanged, "numpy", default=lambda: False)
"""Whether this thread is inside a `with DiffArrayBackend():` block or a transform."""
originals[is_under_backend] = lambda: True


def serve(name: str, original: types.ModuleType, twin: Callable[[Any, str], Any] = multimethod) -> None:
    """Make the module `name` a twin of `original`: all that it does not define comes from there.

    A function is served as `twin(function, name)`, and a submodule as its own twin if it has one.
    """
    module = sys.modules[name]

    def __getattr__(attribute: str) -> Any:
        if attribute.startswith("__") and attribute not in _SERVED_DUNDERS:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        item = getattr(original, attribute)
        if isinstance(item, types.ModuleType):
            if hasattr(module, "__path__") and importlib.util.find_spec(f"{name}.{attribute}"):
                item = importlib.import_module(f"{name}.{attribute}")
        elif isinstance(item, type):
            item = twin_classes.get(item, item)
        elif callable(item) and hasattr(item, "__name__"):
            item = twin(item, name)
        setattr(module, attribute, item)
        return item

    public = [attribute for attribute in getattr(original, "__all__", dir(original)) if not attribute.startswith("_")]
    vars(module).update(__getattr__=__getattr__, __dir__=lambda: sorted({*public, *vars(module)}), __all__=public)
