"""NumPy's classes and questions about types, which take no part in dispatch."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.array.building import array
from udiff.array.state import Carrier
from udiff.boxes import Function, find_box, innermost
from udiff.doors.classes import reusing, shell
from udiff.doors.multimethods import multimethod, twin_classes


def isscalar(element: Any) -> bool:
    """See `numpy.isscalar`. A DiffArray answers as its value would."""
    return np.isscalar(innermost(element))


def isdtype(dtype: Any, kind: Any) -> bool:
    """NumPy's, which from 2.6 on takes only its own scalar types and not their twins."""
    kinds: Any = kind if isinstance(kind, tuple) else (kind,)
    return np.isdtype(getattr(dtype, "_original", dtype), (*[getattr(k, "_original", k) for k in kinds],))


def iterable(y: Any) -> bool:
    """See `numpy.iterable`."""
    return np.iterable(y)


def _converter(kind: type) -> Function:
    def convert(*args: Any) -> Any:
        if find_box(args) is None:
            return multimethod(np.array)(*args, kind) if args and isinstance(args[0], (list, tuple)) else kind(*args)
        converted = array(args[0] if len(args) == 1 else args[0] + 1j * args[1], kind, copy=None)
        return converted if converted.shape else converted[()]

    return convert


def _new_array(shape: Any, dtype: Any = float, buffer: Any = None, *args: Any, **kwargs: Any) -> Any:
    if buffer is None and not args and kwargs.keys() <= {"order"}:
        return multimethod(np.empty)(shape, dtype, **kwargs)
    return np.ndarray(shape, dtype, buffer, *args, **kwargs)


def _unbound(name: str) -> Function:
    """For calls such as `np.ndarray.flatten(x)`."""
    return lambda a, *args, **kwargs: getattr(type(a) if isinstance(a, Carrier) else np.ndarray, name)(
        a, *args, **kwargs
    )


def _coefficients(self: Any, dtype: Any = None, copy: Any = None) -> Any:
    """NumPy's functions get a polynomial's derivatives through an object array."""
    is_moving = isinstance(self.coeffs, Carrier) and self.coeffs._has_derivative()
    return np.asarray(self.coeffs, object if is_moving and dtype is None else dtype, copy=copy)


for _code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"]:
    shell(np.dtype(_code).type, _converter(np.dtype(_code).type))
for _kind in (np.generic, np.number, np.inexact, np.floating, np.complexfloating, np.ufunc):
    shell(_kind)
_methods = [name for name, member in vars(np.ndarray).items() if callable(member) and name[0] != "_"]
shell(np.ndarray, _new_array, **{name: _unbound(name) for name in _methods})
ScalarType = tuple(twin_classes.get(kind, kind) if issubclass(kind, np.generic) else kind for kind in np.ScalarType)
sctypeDict = {name: twin_classes.get(kind, kind) for name, kind in np.sctypeDict.items()}

reusing(np.vectorize, "numpy")
reusing(np.poly1d, "numpy", __array__=_coefficients)
r_, c_, mgrid, ogrid = (reusing(type(maker), "numpy._classes")() for maker in (np.r_, np.c_, np.mgrid, np.ogrid))
