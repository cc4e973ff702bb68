"""Conventions at points where a function has no derivative."""

from __future__ import annotations

import numpy as np

from udiff.boxes import Array, is_moving, overridable, possibly, value_of
from udiff.rules.kinds import elementwise


@overridable
def _undefined_slope(x: Array, at: Array) -> Array:
    """Zero, with a NaN derivative wherever `at` is true and `x` moves."""
    return np.where(at, np.zeros((), x.dtype), np.zeros_like(x))


elementwise(_undefined_slope, lambda ans, x, at: np.where(at, np.nan, 0.0) + kink(ans, x, at), None)


def kink(slope: Array, x: Array, at: Array) -> Array:
    """`slope`, whose own derivative along `x` is NaN where `at`: a convention has no curvature."""
    if is_moving(x) and possibly(at):
        return slope + _undefined_slope(x, at)
    return slope


def unit(x: Array, length: Array) -> Array:
    """`x / length`, the slope of a Euclidean length: 0 by convention where that is 0."""
    at_origin = value_of(length) == 0
    if not possibly(at_origin):
        return x / length
    return kink(x / np.where(at_origin, 1, length), x, at_origin)
