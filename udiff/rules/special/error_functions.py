"""The error function and its relatives, the normal distribution, and line shapes."""

from __future__ import annotations

import math

import numpy as np

from udiff.boxes import Array, is_complex, is_moving, overridable, value_of
from udiff.rules.equivalents import with_value
from udiff.rules.kinds import elementwise
from udiff.rules.special.table import either, slope, slopes, sp
from udiff.rules.ufuncs import STEEP

ROOT_2, ROOT_PI, ROOT_2PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)
_FAR = 6.5  # from here the asymptotic series of erfcx reaches full precision
_STEP = 0.45


def _raised(x: Array, value: Array, first: Array, order: int) -> Array:
    """This derivative of a solution of y'' = 2 x y' + 2 y."""
    for k in range(1, order):
        value, first = first, 2 * x * first + 2 * k * value
    return first if order else value


def _gaussian_derivative(t: Array, order: int) -> Array:
    previous, current = 0.0, np.exp(-t * t)
    for k in range(order):
        previous, current = current, -2 * (t * current + k * previous)
    return current


@overridable
def erfcx_derivative(x: Array, order: int) -> Array:
    def far() -> Array:
        inverse, series = 1 / x, 0.0
        square = inverse * inverse
        for k in reversed(range(36)):
            series = series * square + (-1) ** (k + order) * math.factorial(2 * k + order) / (4**k * math.factorial(k))
        side, growth = 1 - np.sign(np.real(x)), np.exp(x * x)
        reflected = np.where((side == 0) | (growth == 0), 0, side * _raised(x, growth, 2 * x * growth, order))
        return series * inverse ** (order + 1) / ROOT_PI + reflected

    def near() -> Array:
        value = sp.erfcx(x)
        return _raised(x, value, 2 * x * value - 2 / ROOT_PI, order)

    def between() -> Array:
        """The integral of w(z) by the trapezoidal rule, with Re z halfway between nodes, plus its pole."""
        z = 1j * x
        first = np.remainder(np.real(z), _STEP) - _STEP / 2
        nodes = (first + k * _STEP for k in range(-16, 17))
        total = sum(_gaussian_derivative(t, order) / (z - t) for t in nodes)
        pole = 2 * _gaussian_derivative(z, order) / (1 + np.exp(2 * math.pi / _STEP * np.imag(z)))
        return 1j**order * (1j * _STEP / math.pi * total + pole)

    size = np.abs(x)
    # The recurrence magnifies the error of SciPy's complex erfcx by 2 |x|^2 for each order.
    return either(
        size > _FAR, far, lambda: either((size > 2.5) & (size <= _FAR), between, near) if is_complex(x) else near()
    )


@overridable
def _voigt_derivative(z: Array, sigma: Array, order: int) -> Array:
    """This derivative in `z = x + i gamma` of the function whose real part is the Voigt profile."""
    scale = 1 / (ROOT_2 * sigma) * -1j
    return either(
        np.abs(sigma) <= 1e-10 * np.abs(z),
        lambda: (-1 / z) ** (order + 1) * (math.factorial(order) / math.pi) * -1j,
        lambda: erfcx_derivative(scale * z, order) * scale**order / (ROOT_2PI * sigma),
    )


elementwise(erfcx_derivative, lambda ans, x, order: erfcx_derivative(x, order + 1), None)
elementwise(
    _voigt_derivative,
    lambda ans, z, sigma, order: _voigt_derivative(z, sigma, order + 1),
    lambda ans, z, sigma, order: sigma * _voigt_derivative(z, sigma, order + 2),
    None,
)


def _gaussian(x: Array, rate: float = 1.0) -> Array:
    if is_moving(x) and not is_complex(x):  # it is level at infinity too
        x = np.where(np.isinf(value_of(x)), value_of(x), x)
    return np.exp(-rate * x * x)


def _normal_density(x: Array) -> Array:
    return _gaussian(x, 0.5) / ROOT_2PI


def _log_ndtr_slope(x: Array) -> Array:
    is_upper = np.real(value_of(x)) > 0
    return either(is_upper, lambda: _normal_density(x) / sp.ndtr(x), lambda: ROOT_2 / ROOT_PI / sp.erfcx(-x / ROOT_2))


def _inverse_erf_slope(x: Array, tail: Array) -> Array:
    """The inverse of erf's slope at `x`. `tail = erfc(|x|)` gives it without magnifying the error in `x`."""
    size = np.abs(value_of(x))
    return with_value(ROOT_PI / 2 * np.exp(x * x), np.where(np.isinf(size), size, ROOT_PI / 2 * sp.erfcx(size) / tail))


def _nearer_end(p: Array, top: float) -> Array:
    return np.minimum(value_of(p), top - value_of(p))


def _quantile_slope(z: Array, p: Array) -> Array:
    return 2 * ROOT_2 * _inverse_erf_slope(z / ROOT_2, 2 * _nearer_end(p, 1))


def _dawson_slope(x: Array) -> Array:
    turned = -ROOT_PI / 2 * erfcx_derivative(-1j * x, 1)
    return turned - 1j * ROOT_PI * x * np.exp(-x * x) if is_complex(x) else np.real(turned)


slope("erf", lambda ans, x: (2 / ROOT_PI, _gaussian(x), False))
slope("erfc", lambda ans, x: (-2 / ROOT_PI, _gaussian(x), False))
slope("erfi", lambda ans, x: (2 / ROOT_PI, np.exp(x * x), False))
slope("erfcx", lambda ans, x: erfcx_derivative(x, 1))
slope("wofz", lambda ans, z: -1j * erfcx_derivative(-1j * z, 1))
slope("dawsn", lambda ans, x: _dawson_slope(x))
slope("erfinv", lambda ans, y: (1.0, _inverse_erf_slope(ans, 1 - np.abs(value_of(y))), STEEP))
slope("erfcinv", lambda ans, y: (-1.0, _inverse_erf_slope(ans, _nearer_end(y, 2)), STEEP))
slope("ndtr", lambda ans, x: _normal_density(x))
slope("log_ndtr", lambda ans, x: _log_ndtr_slope(x))
slope("ndtri", lambda ans, p: (1.0, _quantile_slope(ans, p), STEEP))
slope("ndtri_exp", lambda ans, y: (1.0, 1 / _log_ndtr_slope(ans), STEEP))
slopes(
    "owens_t",
    h=lambda ans, h, a: -0.5 * _normal_density(h) * sp.erf(a * h / ROOT_2),
    a=lambda ans, h, a: _normal_density(h) * _normal_density(a * h) / (1 + a * a),
)
slopes(
    "voigt_profile",
    x=lambda ans, x, sigma, gamma: np.real(_voigt_derivative(x + 1j * gamma, sigma, 1)),
    sigma=lambda ans, x, sigma, gamma: sigma * np.real(_voigt_derivative(x + 1j * gamma, sigma, 2)),
    gamma=lambda ans, x, sigma, gamma: -np.imag(_voigt_derivative(x + 1j * gamma, sigma, 1)),
)
slopes(
    "nrdtrimn",
    p=lambda ans, p, std, x: -std * _quantile_slope(sp.ndtri(p), p),
    std=lambda ans, p, std, x: -sp.ndtri(p),
    x=lambda ans, p, std, x: 1,
)
slopes(
    "nrdtrisd",
    mn=lambda ans, mn, p, x: -1 / sp.ndtri(p),
    p=lambda ans, mn, p, x: -ans / sp.ndtri(p) * _quantile_slope(sp.ndtri(p), p),
    x=lambda ans, mn, p, x: 1 / sp.ndtri(p),
)
slopes("fresnel", x=lambda ans, x: [sp._sinpi(x * x / 2), sp._cospi(x * x / 2)])
