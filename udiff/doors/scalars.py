"""Python's own functions of numbers, for scalar DiffArrays: what `math` and `cmath` share."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from udiff.array.methods import is_plain
from udiff.array.state import Carrier, wrap
from udiff.boxes import Array, Box, Function, as_array, find_box, innermost, quiet, value_of


def _isclose(a: Array, b: Array, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    a, b, rel_tol, abs_tol = map(value_of, (a, b, rel_tol, abs_tol))
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    gap = abs(a - b)
    return bool((a == b) | ((gap < np.inf) & (gap <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol))))


FORMULAS: dict[str, Any] = {
    **{name: getattr(np, name) for name in "cos cosh exp log10 sin sinh sqrt tan tanh".split()},
    **{name: getattr(np, f"arc{name[1:]}") for name in "acos acosh asin asinh atan atanh".split()},
    "isfinite": lambda x: bool(np.isfinite(x)),
    "isinf": lambda x: bool(np.isinf(x)),
    "isnan": lambda x: bool(np.isnan(x)),
    "isclose": _isclose,
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
}
"""The functions that both modules have, in NumPy's terms."""


def special(name: str) -> Function:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


def as_number(x: Any, kind: type) -> Any:
    """`float(x)` or `complex(x)`, as a scalar DiffArray if `x` has a derivative or is being traced."""
    if not isinstance(x, Box):
        if type(x) is not np.ndarray or x.dtype.kind != "O" or find_box((x,)) is None:
            return kind(x)
        x = as_array(x)
    if is_plain(x):
        return kind(x._value())
    if type(x) is Carrier.scalar_type and x.dtype == kind:
        return x
    number: Any = wrap(x)
    kind(np.zeros(number.shape, number.dtype)[()])  # Python's own errors for arrays and complex numbers
    return (number.real if kind is float else number).astype(kind).reshape(())[()]


def scalar_function(func: Function, formula: Function, kind: type, module: str) -> Function:
    """`func` for plain numbers. For DiffArrays it is `formula`, with the errors that `func` gives."""

    @functools.wraps(func)
    def twin(*args: Any, **kwargs: Any) -> Any:
        for x in args:
            if type(x) is not float and find_box((x,)) is not None:
                break
        else:
            return func(*args, **kwargs)
        if all(is_plain(x) if isinstance(x, Box) else np.isscalar(x) for x in args):
            return func(*map(value_of, args), **kwargs)
        numbers = [x if isinstance(innermost(x), (int, np.integer)) else as_number(x, kind) for x in args]
        result = quiet().run(formula, *numbers, **kwargs)
        if isinstance(result, Box) and not np.isfinite(result._value()):
            func(*map(innermost, numbers), **kwargs)
        return result

    twin.__module__ = module
    return twin
