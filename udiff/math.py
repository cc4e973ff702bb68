"""The twin of `math`: the same for plain numbers, and differentiable for DiffArrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from udiff.boxes import Array, find_box, on_numbers, value_of
from udiff.doors.multimethods import serve
from udiff.doors.scalars import FORMULAS, scalar_function, special
from udiff.rules.equivalents import with_value


def _hypot(*sides: Array) -> Array:
    return functools.reduce(np.hypot, sides) if len(sides) > 1 else abs(sides[0])


def _remainder(x: Array, y: Array) -> Array:
    left = np.fmod(x, y)  # exact, so the nearest multiple is at most one step away
    excess = 2 * abs(value_of(left)) - abs(value_of(y))
    is_odd = abs(np.fmod(value_of(x), 2 * value_of(y))) >= abs(value_of(y))
    return np.where((excess > 0) | ((excess == 0) & is_odd), left - np.copysign(y, value_of(x)), left)[()]


def _frexp(x: Array) -> tuple[Array, int]:
    mantissa, exponent = np.frexp(x)
    return mantissa, int(exponent)


_FORMULAS: dict[str, Any] = {
    **FORMULAS,
    **{
        name: getattr(np, name) for name in "cbrt copysign degrees exp2 expm1 fabs fmod log1p log2 modf radians".split()
    },
    **{name: special(name) for name in ("erf", "erfc", "gamma")},
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc")},
    "atan2": np.arctan2,
    "fma": lambda x, y, z: x * y + z,
    "frexp": _frexp,
    "hypot": _hypot,
    "ldexp": lambda x, i: np.ldexp(x, int(i)),
    "lgamma": special("gammaln"),
    "nextafter": lambda x, y, steps=1: functools.reduce(np.nextafter, [y] * steps, x),
    "pow": np.power,
    "remainder": _remainder,
    "ulp": lambda x: np.spacing(abs(value_of(x))),
}


def _twin(func: Any, module: str) -> Any:
    return scalar_function(func, _FORMULAS[func.__name__], float, module) if func.__name__ in _FORMULAS else func


def fsum(seq: Iterable[Any], /) -> Any:
    """See `math.fsum`."""
    terms = list(seq)
    if find_box(terms) is None:
        return math.fsum(terms)
    exact = _exactly(*map(value_of, terms))
    return with_value(np.sum(np.stack(terms), dtype=float), exact)


@on_numbers
def _exactly(*terms: Any) -> Array:
    return np.float64(math.fsum(terms))


def dist(p: Iterable[Any], q: Iterable[Any], /) -> Any:
    """See `math.dist`."""
    p, q = tuple(p), tuple(q)
    if len(p) != len(q) or find_box((p, q)) is None:
        return math.dist(p, q)
    return _hypot(*map(operator.sub, p, q))


serve(__name__, math, _twin)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
