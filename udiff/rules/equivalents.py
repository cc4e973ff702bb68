"""Rules that take their value from NumPy and their derivative from an equivalent expression.

The result, its type, the warnings and the errors are then NumPy's own, and the expression can be
the plain mathematics, without the shortcuts by which NumPy's source would hide a slope.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, as_array, find_box, is_complex, is_moving, overridable, quiet, value_of
from udiff.rules.kinds import Composite, F, formula, register
from udiff.tangents import Tangent


@overridable
def with_value(a: Array, value: Array) -> Array:
    """`value`, NumPy's own rounding of a result, with the derivative of the equivalent `a`."""
    return value


@formula(with_value)
def _with_value(ans: Array, a: Array, value: Array, *, da: Tangent) -> Tangent:
    return cast(da, a, ans).reshape(ans.shape)


def cast(da: Tangent, a: Array, ans: Array) -> Tangent:
    """The tangent of `a` once that is cast to the type of `ans`."""
    return da.real if is_complex(a) and not is_complex(ans) else da


def in_type(a: Array, da: Tangent, dtype: Any) -> tuple[Array, Tangent]:
    """An argument in the type that NumPy computes with."""
    if a.dtype == dtype:
        return a, da
    converted = (a if np.dtype(dtype).kind == "c" else np.real(a)).astype(dtype)
    return converted, cast(da, a, converted)


def values_of(item: Any) -> Any:
    """An argument without its derivatives, also inside lists."""
    if find_box((item,)) is None:
        return item
    if isinstance(item, (list, tuple)):
        return type(item)(map(values_of, item))
    return value_of(as_array(item))


def _joined(expression: Any, ans: Any) -> Any:
    if isinstance(ans, (list, tuple)):
        return type(ans)(_joined(*pair) for pair in zip(expression, ans, strict=True))
    return with_value(expression, ans) if is_moving(expression) else ans


def evaluated(func: Function, body: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`func` of the values, with the derivative of `body(ans, ...)`; None stands for a constant."""
    ans = func(*map(values_of, args), **{name: values_of(x) for name, x in kwargs.items()})
    return _joined(quiet().run(body, ans, *args, **kwargs), ans)


def following(func: Function, body: Function) -> Composite:
    """The rule by which `func` has the derivative of `body(ans, ...)`."""

    def rule(*args: Any, **kwargs: Any) -> Any:
        return evaluated(func, body, *args, **kwargs)

    rule.__wrapped__ = functools.partial(body, None)  # type: ignore[attr-defined]  # lends its signature
    return Composite(rule)


def equivalent(func: Function) -> Callable[[F], F]:
    def decorate(body: F) -> F:
        register(following(func, body), func)
        return body

    return decorate
