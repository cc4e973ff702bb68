"""Slopes of the regularised incomplete gamma and beta functions, in the limit and in the shapes.

A slope in a shape is the integral of the score over a tail. Its own slopes are such integrals of
the score's powers, so one quadrature serves every order.
"""

from __future__ import annotations

import numpy as np

from udiff.boxes import Array, Function, overridable, value_of
from udiff.rules.kinds import elementwise
from udiff.rules.special.gamma import polygamma, polygamma_step
from udiff.rules.special.table import either, sp

# The trapezoidal rule after v = exp(t - exp(-t)), for integrands on (0, inf) that decay exponentially.
_STEP = 1 / 24
_T = np.arange(-92, 124).reshape(-1, 24) * _STEP
_NODES = np.exp(_T - np.exp(-_T))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_T))


def _integral(integrand: Function, rate: Array, *args: Array) -> Array:
    """Of `integrand(v, *args)`, which decays at about this rate. A few nodes at a time bound the memory."""
    rates, *columns = (np.expand_dims(x, -1) for x in (rate, *args))
    parts = (integrand(v / rates, *columns) @ weights for v, weights in zip(_NODES, _WEIGHTS, strict=True))
    return sum(parts) / rate


def _height(a: Array, x: Array) -> Array:
    """x^a exp(-x) / gamma(a), as a product while that stays in range: logarithms would lose digits."""
    root = x ** (a / 2) * np.exp(-x / 2)
    product = root * sp.rgamma(a) * root
    return np.where((a < 170) & (x < 1400) & (product > 0) & (product < np.inf), product, sp._igam_fac(a, x))


@overridable
def _gamma_density(a: Array, x: Array) -> Array:
    return np.where(x == np.inf, 0, _height(a, x) / x)


def gamma_density(a: Array, x: Array) -> Array:
    """The slope of `gammainc` in `x`."""
    return either(value_of(x) < 1, lambda: x ** (a - 1) * np.exp(-x) * sp.rgamma(a), lambda: _gamma_density(a, x))


@overridable
def _gamma_tail(a: Array, x: Array, side: Array, power: int) -> Array:
    """The integral of `(log t - psi(a)) ** power` times the density, above `x` for side 1 and below for -1."""

    def integrand(v: Array, a: Array, x: Array, side: Array, score: Array) -> Array:
        # t is x + v above, and x exp(-v) below.
        log = np.where(side > 0, np.log1p(v / x), -v)
        return (score + log) ** power * np.exp(a * log - np.where(side > 0, v + log, x * np.expm1(-v)))

    rate = np.maximum(side * (x - a), 0) + np.where(side > 0, np.sqrt(np.maximum(a, 1)), np.minimum(np.sqrt(a), a))
    rate = np.where(side > 0, rate / np.maximum(np.maximum(x, a), 1), rate)
    height = _height(a, x) / np.where(side > 0, x, 1)
    tail = height * _integral(integrand, rate, a, x, side, np.log(x) - sp.psi(a))
    return np.where((x == 0) | (x == np.inf), 0, tail)


def _gamma_tail_by_shape(ans: Array, a: Array, x: Array, side: Array, power: int) -> Array:
    higher = _gamma_tail(a, x, side, power + 1)
    return higher - power * polygamma(a, 1) * _gamma_tail(a, x, side, power - 1) if power else higher


def gamma_by_shape(a: Array, x: Array) -> Array:
    """The slope of `gammainc` in `a`, from the tail on which the score keeps its sign."""
    side = np.where(np.log(value_of(x)) > np.maximum(sp.psi(value_of(a)), -9), 1.0, -1.0)
    return -side * _gamma_tail(a, x, side, 1)


elementwise(_gamma_density, lambda ans, a, x: ans * (np.log(x) - sp.psi(a)), lambda ans, a, x: ans * ((a - 1) / x - 1))
elementwise(
    _gamma_tail,
    _gamma_tail_by_shape,
    lambda ans, a, x, side, power: -side * (np.log(x) - sp.psi(a)) ** power * gamma_density(a, x),
    None,
    None,
)


@overridable
def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return sp._beta_pdf(np.where(x > 0, x, 0.5), a, b)


def _mirrored(swap: Array, a: Array, b: Array, x: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    return np.where(swap, b, a), np.where(swap, a, b), np.where(swap, y, x), np.where(swap, x, y)


def beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The slope of `betainc` in `x`. Callers give `y = 1 - x`, which they may know more precisely."""
    a, b, x, y = _mirrored(value_of(x) > 0.5, a, b, x, y)
    at_end = ~(value_of(x) >= np.finfo(x.dtype).tiny)
    inside = np.where(at_end, 0.5, x)
    return either(at_end, lambda: x ** (a - 1) * y ** (b - 1) / sp.beta(a, b), lambda: _beta_density(a, b, inside))


def _beta_score(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The slope in `a` of the logarithm of the density."""
    return np.where(value_of(x) > 0.5, np.log1p(-y), np.log(x)) + polygamma_step(a, b, 0)


@overridable
def _beta_tail(a: Array, b: Array, x: Array, y: Array, i: int, j: int) -> Array:
    """The integral up to `x` of the density, times these powers of the scores of `a` and `b`."""

    def integrand(v: Array, a: Array, b: Array, x: Array, y: Array, of_a: Array, of_b: Array) -> Array:
        # v is how far logit(t) is below logit(x); these are log(x / t) and log((1 - t) / y).
        fall = np.where(v < 30, np.log1p(y * np.expm1(v)), v + np.log(y + x * np.exp(-v)))
        rise = np.where(x < 0.5, -np.log1p(x * np.expm1(-v)), v - fall)
        return (of_a - fall) ** i * (of_b + rise) ** j * np.exp(b * rise - a * fall)

    rate = np.maximum(a * y - b * x, 0) + np.minimum(a, np.sqrt(a * b / (a + b)))
    scores = _beta_score(a, b, x, y), _beta_score(b, a, y, x)
    return np.where(x == 0, 0, x * y * beta_density(a, b, x, y) * _integral(integrand, rate, a, b, x, y, *scores))


def _beta_tail_by_shape(first: bool, a: Array, b: Array, x: Array, y: Array, i: int, j: int) -> Array:
    total = _beta_tail(a, b, x, y, i + first, j + (not first))
    if i:
        total = total + i * (polygamma_step(a, b, 1) if first else polygamma(a + b, 1)) * _beta_tail(
            a, b, x, y, i - 1, j
        )
    if j:
        total = total + j * (polygamma(a + b, 1) if first else polygamma_step(b, a, 1)) * _beta_tail(
            a, b, x, y, i, j - 1
        )
    return total


def beta_by_shape(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The slope of `betainc` in `a`, from the tail that does not hold the mean."""
    swap = value_of(b * x) > value_of(a * y)
    mirrored = _mirrored(swap, a, b, x, y)
    return either(swap, lambda: -_beta_tail(*mirrored, 0, 1), lambda: _beta_tail(*mirrored, 1, 0))


elementwise(
    _beta_density,
    lambda ans, a, b, x: ans * _beta_score(a, b, x, 1 - x),
    lambda ans, a, b, x: ans * _beta_score(b, a, 1 - x, x),
    lambda ans, a, b, x: ans * ((a - 1) / x - (b - 1) / (1 - x)),
)
elementwise(
    _beta_tail,
    lambda ans, *args: _beta_tail_by_shape(True, *args),
    lambda ans, *args: _beta_tail_by_shape(False, *args),
    lambda ans, a, b, x, y, i, j: (
        _beta_score(a, b, x, y) ** i * _beta_score(b, a, y, x) ** j * beta_density(a, b, x, y)
    ),
    None,  # y follows x
    None,
    None,
)
