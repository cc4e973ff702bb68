"""The gamma, beta and zeta functions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.polynomial import Polynomial

from udiff.boxes import Array, Function, is_complex, overridable, value_of
from udiff.rules.kinds import elementwise
from udiff.rules.special.table import either, slope, slopes, sp
from udiff.rules.ufuncs import STEEP

_BERNOULLI = "1/6 -1/30 1/42 -1/30 5/66 -691/2730 7/6 -3617/510 43867/798 -174611/330"
_WEIGHTS = [float(Fraction(b) / math.factorial(2 * j)) for j, b in enumerate(_BERNOULLI.split(), 1)]
_HEAD = 12  # terms summed before the Euler-Maclaurin formula takes over


def _corrections(s: Array) -> Iterator[tuple[Array, Array, Array]]:
    """`(c, dc/ds, p)`: past its head, the sum of `y ** -s` is the integral plus these `c * y ** -p`."""
    yield 0.5, 0.0, s
    rising, growth = s, 1.0
    for j, weight in enumerate(_WEIGHTS):
        yield weight * rising, weight * growth, s + 2 * j + 1
        for factor in (s + 2 * j + 1, s + 2 * j + 2):
            rising, growth = rising * factor, growth * factor + rising


def _polygamma_series(z: Array, order: int, power: Function) -> Array:
    """For Re z > 0. `power(y, p)` is `y ** -p`, and `-log y` for p = 0, or a difference of these."""
    y = z + _HEAD + order
    tail = power(y, order) / max(order, 1) + sum(c * power(y, p) for c, _, p in _corrections(order + 1))
    head = sum(power(z + k, order + 1) for k in reversed(range(_HEAD + order)))
    return (-1.0) ** (order + 1) * math.factorial(order) * (tail + head)


@overridable
def polygamma(z: Array, order: int) -> Array:
    if not order:
        return sp.psi(z)
    is_left = np.real(z) < 0
    right = np.where(is_left, 1 - z, z)
    if is_complex(z):
        value = _polygamma_series(right, order, lambda y, p: (1 / y) ** p)
    else:
        value = (-1.0) ** (order + 1) * math.factorial(order) * sp._zeta(order + 1, right)

    def reflected() -> Array:
        in_cotangent = Polynomial([0, 1])
        for _ in range(order):
            in_cotangent = in_cotangent.deriv() * Polynomial([-1, 0, -1])
        cotangent = 1 / np.tan(math.pi * (z - np.rint(np.real(z))))
        poles = sum(c * cotangent**k for k, c in enumerate(in_cotangent.coef.tolist()) if c)
        return (-1) ** order * value - math.pi ** (order + 1) * poles

    return either(is_left, reflected, lambda: value)


@overridable
def polygamma_step(x: Array, step: Array, order: int) -> Array:
    """`polygamma(x + step) - polygamma(x)`, without cancellation when the step is short."""

    def difference(y: Array, p: int) -> Array:
        growth = np.log1p(step / y)
        return np.expm1(-p * growth) / y**p if p else -growth

    return either(
        np.abs(step) < x / 8,
        lambda: _polygamma_series(x, order, difference),
        lambda: polygamma(x + step, order) - polygamma(x, order),
    )


elementwise(polygamma, lambda ans, z, order: polygamma(z, order + 1), None)
elementwise(
    polygamma_step,
    lambda ans, x, step, order: polygamma_step(x, step, order + 1),
    lambda ans, x, step, order: polygamma(x + step, order + 1),
    None,
)


def _reciprocal_gamma_slope(ans: Array, x: Array) -> Array:
    return either(
        np.real(value_of(x)) < 0.5,  # by reflection, which is smooth through the poles of gamma
        lambda: sp.gamma(1 - x) * (sp._cospi(x) - sp.psi(1 - x) * sp._sinpi(x) / math.pi),
        lambda: -ans * sp.psi(x),
    )


def _zeta_slope(s: Array, q: Array) -> Array:
    """In `s`. The series serves where Re s > -1/2, Im s is small and q is positive."""
    y = q + _HEAD
    log = np.log(y)
    total = -(y ** (1 - s)) / (s - 1) * (log + 1 / (s - 1)) - sum(np.log(q + k) * (q + k) ** -s for k in range(_HEAD))
    return total + sum((growth - c * log) * y**-p for c, growth, p in _corrections(s))


def _riemann_slope(s: Array) -> Array:
    def reflected() -> Array:
        t = 1 - s
        value, sine = sp._riemann_zeta(t), sp._sinpi(s / 2)
        inner = sine * ((math.log(2 * math.pi) - sp.psi(t)) * value - _zeta_slope(t, 1.0))
        return 2 * (2 * math.pi) ** -t * sp.gamma(t) * (inner + math.pi / 2 * sp._cospi(s / 2) * value)

    found = either(np.real(value_of(s)) < -0.25, reflected, lambda: _zeta_slope(s, 1.0))
    return found * np.where(np.abs(np.imag(value_of(s))) > 15, np.nan, 1.0)


slope("gamma", lambda ans, x: (1.0, ans * sp.psi(x), STEEP))
slope("gammaln loggamma", lambda ans, x: (1.0, sp.psi(x), STEEP))
slope("rgamma", _reciprocal_gamma_slope)
slope("psi", lambda ans, x: (1.0, polygamma(x, 1), STEEP))
slopes("betaln", a=lambda ans, a, b: -polygamma_step(a, b, 0), b=lambda ans, a, b: -polygamma_step(b, a, 0))
slopes("beta", a=lambda ans, a, b: -ans * polygamma_step(a, b, 0), b=lambda ans, a, b: -ans * polygamma_step(b, a, 0))
slopes(
    "poch",
    z=lambda ans, z, m: either(
        value_of(ans) == 0,
        lambda: sp.gamma(z + m) * _reciprocal_gamma_slope(sp.rgamma(z), z) + ans * sp.psi(z + m),
        lambda: ans * polygamma_step(z, m, 0),
    ),
    m=lambda ans, z, m: ans * sp.psi(z + m),
)


def _binomial_by_rest(n: Array, k: Array) -> Array:
    """The slope of n! / (k! r!) in r = n - k, where r! has a pole."""
    return sp.gamma(n + 1) * sp.rgamma(k + 1) * _reciprocal_gamma_slope(sp.rgamma(n - k + 1), n - k + 1)


slopes(
    "binom",
    n=lambda ans, n, k: either(
        value_of(ans) == 0,
        lambda: ans * sp.psi(n + 1) + _binomial_by_rest(n, k),
        lambda: ans * polygamma_step(n - k + 1, k, 0),
    ),
    k=lambda ans, n, k: either(
        value_of(ans) == 0,
        lambda: _binomial_by_rest(n, n - k) - _binomial_by_rest(n, k),
        lambda: ans * polygamma_step(k + 1, n - 2 * k, 0),
    ),
)
slopes("_zeta", x=lambda ans, x, q: _zeta_slope(x, q), q=lambda ans, x, q: -x * sp._zeta(x + 1, q))
slope("_riemann_zeta zetac", lambda ans, s: _riemann_slope(s))
