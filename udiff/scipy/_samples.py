"""Integrals of fixed samples. The values are SciPy's, and the derivatives those of the plain formulas."""

import itertools
from typing import Any

import numpy as np
import scipy.integrate
import scipy.special

from udiff.boxes import Array, Function, as_array, as_operand
from udiff.doors.custom import primitive
from udiff.rules.equivalents import evaluated
from udiff.scipy._mirror import like, twin


def _like_scipy(name: str, expression: Function, **arguments: Any) -> Array:
    """`expression(y, widths)` gets the samples, and the widths between them, along a last axis."""

    def along_last(ans: Array, y: Array, dx: Array, axis: int, x: Array = None, initial: Any = None, **_: Any) -> Array:
        def last(a: Array) -> Array:
            return np.moveaxis(a, axis, -1) if np.ndim(a) == y.ndim else a

        widths = last(as_operand(dx)) if x is None else np.diff(last(as_array(x)))
        samples = last(y)
        result = expression(samples, np.broadcast_to(widths, (*np.shape(widths)[:-1], max(y.shape[axis] - 1, 0))))
        if not name.startswith("cumulative"):
            return np.sum(result, axis=-1)
        result = np.cumsum(result, axis=-1)
        if initial is not None:
            result = np.concatenate([np.zeros((*result.shape[:-1], 1)), result], axis=-1) + last(as_operand(initial))
        return np.moveaxis(result, -1, axis)

    arguments["y"] = as_array(arguments["y"])
    return evaluated(primitive(getattr(scipy.integrate, name)), along_last, **arguments)


def _trapezoids(y: Array, widths: Array) -> Array:
    return widths * (y[..., :-1] + y[..., 1:]) / 2


def _parabolas(y: Array, widths: Array) -> Array:
    """Each interval's integral under a parabola that it shares with a neighbour: pairs from the left."""
    count = y.shape[-1] - 1
    if count < 2:
        return _trapezoids(y, widths)
    interval = np.arange(count)
    looks_back = (interval % 2 == 1) | (interval == count - 1)
    step = np.where(looks_back, -1, 1)
    outer = interval + looks_back  # the end away from the neighbour
    width, other = widths, widths[..., interval + step]
    share = width / (width + other)
    bend = share * width / other
    samples = (3 - share) * y[..., outer] + (3 + share + bend) * y[..., outer + step] - bend * y[..., outer + 2 * step]
    return width / 6 * samples


def _extrapolated(y: Array, widths: Array) -> Array:
    """Romberg's table, one column at a time."""
    count, width = y.shape[-1] - 1, widths[..., :1]
    strides = [count >> i for i in range(count.bit_length())]
    column = [np.sum(_trapezoids(y[..., ::stride], stride * width), axis=-1, keepdims=True) for stride in strides]
    for j in range(1, len(strides)):
        column = [fine + (fine - coarse) / (4**j - 1) for coarse, fine in itertools.pairwise(column)]
    return column[0]


@twin(scipy.integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    return _like_scipy("trapezoid", _trapezoids, y=y, x=x, dx=dx, axis=axis)


@twin(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Array:
    return _like_scipy("cumulative_trapezoid", _trapezoids, y=y, x=x, dx=dx, axis=axis, initial=initial)


@twin(scipy.integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Array:
    return _like_scipy("simpson", _parabolas, y=y, x=x, dx=dx, axis=axis)


@twin(scipy.integrate.cumulative_simpson)
def cumulative_simpson(y: Any, *, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Array:
    return _like_scipy("cumulative_simpson", _parabolas, y=y, x=x, dx=dx, axis=axis, initial=initial)


@twin(scipy.integrate.romb)
def romb(y: Any, dx: Any = 1.0, axis: int = -1, show: Any = False) -> Array:
    return _like_scipy("romb", _extrapolated, y=y, dx=dx, axis=axis, show=show)


@like(scipy.integrate.fixed_quad)  # no `twin`: a derivative can also come from the closure of `func`
def fixed_quad(func: Function, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Array, None]:
    if np.isinf(a) or np.isinf(b):
        raise ValueError("fixed_quad needs finite limits. Use quad.")
    nodes, weights = scipy.special.roots_legendre(n)
    samples = as_array(func(a + (b - a) * (nodes + 1) / 2, *args))
    return (b - a) / 2 * np.sum(weights * samples, axis=-1), None
