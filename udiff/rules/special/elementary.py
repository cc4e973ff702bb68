"""Exponentials, logarithms, entropies, losses and their inverses and integrals."""

from __future__ import annotations

import math

import numpy as np

from udiff.boxes import Array, is_complex, overridable, value_of
from udiff.rules.kinds import Constant, Elementwise, elementwise
from udiff.rules.kinks import kink
from udiff.rules.signals import sinc_derivative
from udiff.rules.special.table import declare, either, slope, slopes, sp
from udiff.rules.ufuncs import LN2, LN10, STEEP, leg_slope, power_by_base, power_by_exponent, sech_squared

DEGREE = math.pi / 180


@overridable
def exprel_derivative(x: Array, order: int) -> Array:
    """This derivative of expm1(x) / x: a series near 0, and beyond a recurrence that is stable there."""
    reach = max(1.0, 0.6 * order)
    is_near = np.abs(x) < reach
    near, far = np.where(is_near, x, 0), np.where(is_near, reach, x)
    series: Array = 0.0
    for power in reversed(range(20 + 3 * order)):
        series = series * near + 1 / (math.factorial(power) * (power + order + 1))
    growth, recurrence = np.exp(far), np.expm1(far) / far
    for k in range(1, order + 1):
        recurrence = (growth - k * recurrence) / far
    return np.where(is_near, series, recurrence)


elementwise(exprel_derivative, lambda ans, x, order: exprel_derivative(x, order + 1), None)


def _ratio(x: Array, y: Array) -> Array:
    """x / y, the slope of x log y, which is level along x = 0."""
    both_zero = (value_of(x) == 0) & (value_of(y) == 0)
    return either(both_zero, lambda: kink(0 * x, x, both_zero), lambda: x / y)


def _log_ratio(x: Array, y: Array) -> Array:
    ratio = x / y
    size, limits = value_of(ratio), np.finfo(ratio.dtype)
    return either((size < limits.tiny) | (size > limits.max), lambda: np.log(x) - np.log(y), lambda: np.log(ratio))


def _by_lambda(ans: Array, log: Array, power: Array) -> Array:
    """The slope in `power` of expm1(power * log) / power."""
    return either(value_of(log) == -np.inf, lambda: -ans / power, lambda: log**2 * exprel_derivative(power * log, 1))


def _inverse_by_lambda(base: Array, y: Array, power: Array) -> Array:
    log = y / exprel_derivative(np.log1p(power * y), 0)
    return -(base ** (1 - power)) * _by_lambda(y, log, power)


def _hyperbolic_sinc(x: Array) -> Array:
    turned = sinc_derivative(1j * x, 0)
    return turned if is_complex(x) else np.real(turned)


def _lambert_slope(w: Array, z: Array, k: Array, tol: Array) -> Array:
    return np.where(np.abs(value_of(w)) < 1, np.exp(-w) / (1 + w), _saturation(w) / z)


def _saturation(w: Array) -> Array:
    """w / (1 + w), in the form whose derivative does not cancel."""
    return np.where(np.abs(value_of(w)) < 1, w / (1 + w), 1 / (1 + 1 / w))


declare("round gammasgn", Constant())
declare("powm1", Elementwise(power_by_base, lambda ans, x, y: power_by_exponent(x**y, x, y)))
slope("cbrt", lambda ans, x: (1 / 3, 1 / (ans * ans), STEEP))
slope("exp2", lambda ans, x: LN2 * ans)
slope("exp10", lambda ans, x: LN10 * ans)
slope("expm1", lambda ans, x: np.exp(x))
slope("log1p", lambda ans, x: (1.0, 1 / (1 + x), STEEP))
slope("exprel", lambda ans, x: exprel_derivative(x, 1))
slope("cosm1", lambda ans, x: -np.sin(x))
slope("sindg", lambda ans, x: DEGREE * sp.cosdg(x))
slope("cosdg", lambda ans, x: -DEGREE * sp.sindg(x))
slope("tandg", lambda ans, x: DEGREE * (1 + ans * ans))
slope("cotdg", lambda ans, x: -DEGREE * (1 + ans * ans))
slope("_sinpi", lambda ans, x: math.pi * sp._cospi(x))
slope("_cospi", lambda ans, x: -math.pi * sp._sinpi(x))
slopes(
    "radian", d=lambda ans, d, m, s: DEGREE, m=lambda ans, d, m, s: DEGREE / 60, s=lambda ans, d, m, s: DEGREE / 3600
)

slope("expit", lambda ans, x: 0.25 * sech_squared(x / 2))
slope("log_expit", lambda ans, x: sp.expit(-x))
slope("logit", lambda ans, x: (1.0, 1 / (x * (1 - x)), STEEP))
slope("entr", lambda ans, x: -1 - np.log(x))
slopes(
    "xlogy", x=lambda ans, x, y: np.log(y + 0j if is_complex(x) else y), y=lambda ans, x, y: (1.0, _ratio(x, y), STEEP)
)
slopes(
    "xlog1py",
    x=lambda ans, x, y: sp.log1p(y + 0j if is_complex(x) else y),
    y=lambda ans, x, y: (1.0, _ratio(x, 1 + y), STEEP),
)
slopes("rel_entr", x=lambda ans, x, y: _log_ratio(x, y) + 1, y=lambda ans, x, y: (-1.0, _ratio(x, y), STEEP))
slopes("kl_div", x=lambda ans, x, y: _log_ratio(x, y), y=lambda ans, x, y: (1.0, 1 - _ratio(x, y), STEEP))
slopes(
    "huber",
    delta=lambda ans, delta, r: np.maximum(np.abs(r) - delta, 0),
    r=lambda ans, delta, r: np.minimum(np.maximum(r, -delta), delta),
)
slopes(
    "pseudo_huber",
    delta=lambda ans, delta, r: (ans / delta) ** 2 / np.hypot(delta, r),
    r=lambda ans, delta, r: delta * leg_slope(r, delta, np.hypot(delta, r)),
)
slopes(
    "boxcox",
    x=lambda ans, x, lmbda: (1.0, x ** (lmbda - 1), value_of(lmbda) < 0.5),
    lmbda=lambda ans, x, lmbda: _by_lambda(ans, np.log(x), lmbda),
)
slopes(
    "boxcox1p",
    x=lambda ans, x, lmbda: (1.0, (1 + x) ** (lmbda - 1), value_of(lmbda) < 0.5),
    lmbda=lambda ans, x, lmbda: _by_lambda(ans, np.log1p(x), lmbda),
)
slopes(
    "inv_boxcox",
    y=lambda ans, y, lmbda: (1.0, ans ** (1 - lmbda), value_of(lmbda) > 2),
    lmbda=lambda ans, y, lmbda: _inverse_by_lambda(ans, y, lmbda),
)
slopes(
    "inv_boxcox1p",
    y=lambda ans, y, lmbda: (1.0, sp.inv_boxcox(y, lmbda) ** (1 - lmbda), value_of(lmbda) > 2),
    lmbda=lambda ans, y, lmbda: _inverse_by_lambda(sp.inv_boxcox(y, lmbda), y, lmbda),
)
slopes("_lambertw", z=_lambert_slope)
slope("wrightomega", lambda ans, z: _saturation(ans))

slope("exp1", lambda ans, x: (-1.0, np.exp(-x) / x, STEEP))
slope("expi", lambda ans, x: (1.0, np.exp(x) / x, STEEP))
slopes("expn", x=lambda ans, n, x: -np.where(n < 1, ans * (1 + 1 / x), sp.expn(np.maximum(n - 1, 0), x)))
slopes("sici", x=lambda ans, x: [sinc_derivative(x, 0), np.cos(x) / x])
slopes("shichi", x=lambda ans, x: [_hyperbolic_sinc(x), np.cosh(x) / x])
slope(
    "spence",
    lambda ans, z: either(
        np.abs(value_of(z) - 1) < 0.5, lambda: -1 / exprel_derivative(np.log(z), 0), lambda: np.log(z) / (1 - z)
    ),
)
