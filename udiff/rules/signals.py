"""`sinc`, `i0` and `angle`: elementwise functions that NumPy writes in Python."""

from __future__ import annotations

import math

import numpy as np

from udiff.boxes import Array, is_complex, overridable, value_of
from udiff.rules.kinds import composite, elementwise, formula
from udiff.tangents import Tangent


@overridable
def sinc_derivative(y: Array, order: int) -> Array:
    """This derivative of sin(y) / y: a series near 0, and beyond a recurrence that is stable there."""
    reach = max(1.0, 0.6 * order)
    is_near = np.abs(y) < reach
    near, far = np.where(is_near, y, 0), np.where(is_near, reach, y)
    series, square = 0.0, near * near
    for power in reversed(range(order % 2, 20 + 3 * order, 2)):
        series = series * square + (-1) ** ((power + order) // 2) / (math.factorial(power) * (power + order + 1))
    waves = np.sin(far), np.cos(far)
    recurrence = 0.0
    for k in range(order + 1):
        recurrence = ((-1) ** (k // 2) * waves[k % 2] - k * recurrence) / far
    return np.where(is_near, series * near if order % 2 else series, recurrence)


elementwise(sinc_derivative, lambda ans, y, order: sinc_derivative(y, order + 1), None)


@formula(np.sinc)
def _sinc(ans: Array, x: Array, *, dx: Tangent) -> Tangent:
    return dx * (math.pi * sinc_derivative(math.pi * x, 1))


@formula(np.i0)
def _i0(ans: Array, x: Array, *, dx: Tangent) -> Tangent:
    from scipy.special._ufuncs import i1

    return dx * i1(x)


@composite(np.angle)
def _angle(z: Array, deg: bool = False) -> Array:
    if not is_complex(z):
        return np.angle(value_of(z), deg)
    radians = np.arctan2(z.imag, z.real)
    return radians * (180 / math.pi) if deg else radians
