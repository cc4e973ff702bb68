"""`scipy.interpolate`: splines through constant data, evaluated at points that carry a derivative."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
import scipy.interpolate

from udiff.boxes import Array, Function, as_array, find_box, on_numbers, value_of
from udiff.doors.classes import extended
from udiff.rules.equivalents import evaluated
from udiff.rules.kinds import formula
from udiff.scipy._callbacks import orders
from udiff.scipy._mirror import mirror, twin
from udiff.scipy._switches import Reader, among, readers
from udiff.tangents import Tangent

__getattr__ = mirror(__name__)


@on_numbers
def _curve_at(x: Array, curve: Function, order: int, axis: int) -> Array:
    """`curve(x, order)` is the derivative of that order, with the axes of `x` from `axis` on."""
    return np.asarray(curve(x, order))


@formula(_curve_at)
def _curve_tangent(ans: Array, x: Array, curve: Function, order: int, axis: int, *, dx: Tangent) -> Tangent:
    after = ans.ndim - axis - x.ndim
    return dx.reshape(x.shape + (1,) * after) * _curve_at(x, curve, order + 1, axis)


def _with_joints(curve: Function, knots: Array, continuity: int, period: Any = None) -> Any:
    """Tell the solvers that the derivatives of `curve` past the order `continuity` may jump at the knots."""
    vars(curve).update(knots=knots, continuity=continuity, period=period)
    return curve


readers[_curve_at] = Reader(
    1,
    lambda x, curve, order, axis: among(x, curve.knots, curve.period),
    lambda x, curve, order, axis: order + orders(x) - 1 > curve.continuity,
)


def _held(x: Array, knots: Array, degree: int) -> tuple[Array, Array]:
    """`x` moved into the spline's interval, and whether it was there."""
    low, high = knots[degree], knots[-degree - 1]
    is_inside = (x >= low) & (x <= high)
    return np.where(is_inside, x, np.clip(value_of(x), low, high)), is_inside


def _spline_at(x: Array, knots: Any, coefficients: Any, degree: int, order: int) -> Array:
    spline = scipy.interpolate.BSpline(knots, coefficients, degree)
    repeats = np.unique(knots[degree + 1 : -degree - 1], return_counts=True)[1].max(initial=1)
    return _curve_at(x, _with_joints(lambda x, order: spline(x, order), knots, degree - int(repeats)), order, 0)


@twin(scipy.interpolate.splev)
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    knots, coefficients, degree = tck.tck if isinstance(tck, scipy.interpolate.BSpline) else tck
    knots, coefficients = np.asarray(knots, float), np.asarray(coefficients, float)

    def expression(ans: Any, x: Array) -> Any:
        # FITPACK holds only the value at the ends, and extrapolates its derivatives.
        at = _held(x, knots, degree)[0] if ext == 3 and not der else x
        curves = _spline_at(at, knots, np.atleast_2d(coefficients).T, degree, der)
        curves = np.where(_held(x, knots, degree)[1][..., None], curves, 0) if ext == 1 else curves
        return list(np.moveaxis(curves, -1, 0)) if isinstance(ans, list) else curves

    spline = (knots, coefficients, degree)
    return evaluated(lambda x: scipy.interpolate.splev(x, spline, der, ext), expression, as_array(x))


@twin(scipy.interpolate.bisplev)
def bisplev(x: Any, y: Any, tck: Any, dx: int = 0, dy: int = 0) -> Any:
    *arrays, kx, ky = tck
    tx, ty, coefficients = (np.asarray(a, float) for a in arrays)

    def basis(x: Array, knots: Array, degree: int, order: int) -> Array:
        return _spline_at(_held(x.reshape(-1), knots, degree)[0], knots, np.eye(len(knots) - degree - 1), degree, order)

    def expression(ans: Array, x: Array, y: Array) -> Array:
        rows, columns = basis(x, tx, kx, dx), basis(y, ty, ky, dy)
        return rows @ coefficients.reshape(rows.shape[1], -1) @ columns.T

    def surface(x: Array, y: Array) -> Array:
        return scipy.interpolate.bisplev(x, y, (tx, ty, coefficients, kx, ky), dx, dy)

    return evaluated(surface, expression, as_array(x), as_array(y))


def _piecewise(original: Any, deficiency: int) -> Any:
    """`deficiency` is how many of the highest derivatives jump at a joint."""

    @functools.wraps(original.__call__)
    def call(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        def curve(x: Any, order: int) -> Array:
            return original.__call__(self, x, order, extrapolate)

        if find_box((x,)) is None:
            return curve(x, nu)
        if (self.extrapolate if extrapolate is None else extrapolate) == "periodic":
            _with_joints(curve, self.x, -1, abs(self.x[-1] - self.x[0]))
        else:
            _with_joints(curve, self.x, len(self.c) - 1 - deficiency)
        return _curve_at(as_array(x), curve, nu, self.axis)

    return extended(original, "scipy.interpolate", __call__=call)


PPoly = _piecewise(scipy.interpolate.PPoly, sys.maxsize)
CubicSpline = _piecewise(scipy.interpolate.CubicSpline, 1)
CubicHermiteSpline = _piecewise(scipy.interpolate.CubicHermiteSpline, 2)
PchipInterpolator = _piecewise(scipy.interpolate.PchipInterpolator, 2)
Akima1DInterpolator = _piecewise(scipy.interpolate.Akima1DInterpolator, 2)
