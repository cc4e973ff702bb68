"""unumpy's multimethods as NumPy callables, and the names that its releases lack."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import numpy as np
import unumpy

from udiff.boxes import Function
from udiff.doors.multimethods import UFUNC_METHODS, multimethod, originals

# Functions that unumpy exports and NumPy 2 does not.
RETIRED: dict[str, Function] = {
    "msort": lambda a: np.sort(a, axis=0),
    "in1d": lambda a, b, assume_unique=False, invert=False: np.isin(a, b, assume_unique, invert).ravel(),
    "nbytes": lambda array: (array if hasattr(array, "nbytes") else np.asarray(array)).nbytes,
}


@functools.cache
def _numpy_ufunc(ufunc: Any) -> Any:
    # By the name that it is exported under: `ufunc.name` is wrong for some in unumpy 0.6.1.
    exported = (name for name, item in vars(unumpy).items() if item is ufunc and hasattr(np, name))
    return getattr(np, next(exported, ufunc.name))


def translated(
    method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """A call of any library's multimethod of the domain "numpy" as a call of NumPy, by name."""
    name = method.__name__
    if args and isinstance(args[0], unumpy.ufunc):
        member = getattr(_numpy_ufunc(args[0]), name) if name != "__call__" else _numpy_ufunc(args[0])
        return (member if callable(member) else lambda: member), args[1:], kwargs
    if name == "__new__":  # errstate
        return np.errstate, args[1:], kwargs
    if "newshape" in kwargs:
        kwargs = {"shape" if key == "newshape" else key: x for key, x in kwargs.items()}
    module: Any = np
    for part in method.domain.split(".")[1:]:
        module = getattr(module, part, None)
    return getattr(module, name, None) or RETIRED.get(name), args, kwargs


def numpy_callable(func: Any) -> Any:
    """The key in the registry for a function of NumPy, `udiff.numpy` or unumpy."""
    if isinstance(func, unumpy.ufunc):
        return _numpy_ufunc(func)
    if func in originals:
        return originals[func]
    if isinstance(getattr(func, "__self__", None), unumpy.ufunc):
        return getattr(_numpy_ufunc(func.__self__), func.__name__)
    is_multimethod = type(func) is type(unumpy.sum) and func.domain.startswith("numpy")
    return (translated(func, (), {})[0] or func) if is_multimethod else func


def complete_unumpy() -> None:
    """Serve what unumpy lacks from `udiff.numpy`. Nothing that it has is replaced."""

    def __getattr__(name: str) -> Any:
        if name.startswith("_") or not hasattr(np, name):
            raise AttributeError(f"module 'unumpy' has no attribute {name!r}")
        return getattr(importlib.import_module("udiff.numpy"), name)

    vars(unumpy).setdefault("__getattr__", __getattr__)
    for name in ("linalg", "fft", "random"):
        if name not in vars(unumpy):
            sys.modules.setdefault(f"unumpy.{name}", _Submodule(name))
    for name in UFUNC_METHODS:
        if not hasattr(unumpy.ufunc, name):
            setattr(unumpy.ufunc, name, property(functools.partial(_ufunc_method, name)))


def _ufunc_method(name: str, ufunc: Any) -> Any:
    return multimethod(getattr(_numpy_ufunc(ufunc), name))


class _Submodule(type(sys)):  # type: ignore[misc]
    """Lets `from unumpy.linalg import solve` work, without loading anything before then."""

    def __init__(self, name: str) -> None:
        super().__init__(f"unumpy.{name}")

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(getattr(unumpy, self.__name__.partition(".")[2]), attribute)
