"""Distribution functions, their complements, and their inverses in each argument."""

from __future__ import annotations

import math

import numpy as np

from udiff.boxes import Array, overridable, value_of
from udiff.rules.kinds import elementwise
from udiff.rules.kinks import kink
from udiff.rules.special.incomplete import beta_by_shape, beta_density, gamma_by_shape, gamma_density
from udiff.rules.special.table import inverse, negated, slopes, sp


def _shares(u: Array, v: Array) -> tuple[Array, Array]:
    """u / (u + v) and its complement."""
    is_first_small = value_of(u) < value_of(v)
    small = np.where(is_first_small, u, v) / (u + v)
    return np.where(is_first_small, small, 1 - small), np.where(is_first_small, 1 - small, small)


def _f_by_freedom(m: Array, n: Array, x: Array, y: Array) -> Array:
    """The slope in `m` of `betainc(m / 2, n / 2, x)`, where the odds `x / y` are proportional to `m`."""
    return beta_by_shape(m / 2, n / 2, x, y) / 2 + _spread(m, n, x, y) / m


def _spread(m: Array, n: Array, x: Array, y: Array) -> Array:
    """The density of the log of the odds."""
    return np.where((value_of(x) == 0) | (value_of(y) == 0), 0, x * y * beta_density(m / 2, n / 2, x, y))


def _f_density(m: Array, n: Array, f: Array) -> Array:
    x, y = _shares(m * f, n)
    return beta_density(m / 2, n / 2, x, y) * y * y * m / n


def _student_density(df: Array, t: Array) -> Array:
    is_normal = value_of(df) == np.inf
    student = sp.poch(df / 2, 0.5) / np.sqrt(math.pi * df) * np.exp(-(df + 1) / 2 * np.log1p(t * t / df))
    return np.where(is_normal, np.exp(-t * t / 2) / math.sqrt(2 * math.pi), student)


@overridable
def _straight(t: Array, at: Array) -> Array:
    """`t`, with a second derivative of NaN where `at`."""
    return t + 0


elementwise(_straight, lambda ans, t, at: kink(np.ones(t.shape), t, at), None)


def _student_by_freedom(df: Array, t: Array) -> Array:
    """At t = 0 its tangent line stands in for it, with NaN for the curvature."""
    at_center = value_of(t) == 0
    center = _student_density(df, 0.0) * (sp.psi((df + 1) / 2) - sp.psi(df / 2) - 1 / df) / 2
    beside = -np.sign(value_of(t)) / 2 * _f_by_freedom(df, 1.0, *_shares(df, t * t))
    return np.where(at_center, center * _straight(t, at_center), beside)


def _binomial_slope(k: Array, n: Array, p: Array) -> Array:
    k, n = np.floor(k), np.trunc(n)
    return np.where(k < n, -beta_density(k + 1.0, np.maximum(n - k, 1.0), p, 1 - p), 0)


_gamma = slopes(
    "gammainc",
    a=lambda ans, a, x: gamma_by_shape(a, x),
    x=lambda ans, a, x: (1.0, gamma_density(a, x), value_of(a) < 0.5),
)
inverse("gammaincinv", "a y", _gamma)
inverse("gammainccinv", "a y", negated("gammaincc", _gamma))

_chi_squared = slopes(
    "chdtr",
    v=lambda ans, v, x: gamma_by_shape(v / 2, x / 2) / 2,
    x=lambda ans, v, x: (0.5, gamma_density(v / 2, x / 2), value_of(v) < 1),
)
inverse("chdtri", "v y", negated("chdtrc", _chi_squared))
inverse("chdtriv", "y x", _chi_squared)

_rate_gamma = slopes(
    "gdtr",
    a=lambda ans, a, b, x: b * gamma_density(b + 1, a * x) / a,
    b=lambda ans, a, b, x: gamma_by_shape(b, a * x),
    x=lambda ans, a, b, x: (1.0, a * gamma_density(b, a * x), value_of(b) < 0.5),
)
negated("gdtrc", _rate_gamma)
inverse("gdtria", "y b x", _rate_gamma)
inverse("gdtrib", "a y x", _rate_gamma)
inverse("gdtrix", "a b y", _rate_gamma)

_poisson = slopes("pdtr", m=lambda ans, k, m: -gamma_density(np.trunc(k) + 1.0, m))
negated("pdtrc", _poisson)
inverse("pdtri", "k y", _poisson)

_beta = slopes(
    "betainc",
    a=lambda ans, a, b, x: beta_by_shape(a, b, x, 1 - x),
    b=lambda ans, a, b, x: -beta_by_shape(b, a, 1 - x, x),
    x=lambda ans, a, b, x: (1.0, beta_density(a, b, x, 1 - x), np.minimum(value_of(a), value_of(b)) < 0.5),
)
inverse("betaincinv", "a b y", _beta)
inverse("betainccinv", "a b y", negated("betaincc", _beta))
inverse("btdtria", "y b x", _beta)
inverse("btdtrib", "a y x", _beta)

_binomial = slopes("bdtr", p=lambda ans, k, n, p: _binomial_slope(k, n, p))
negated("bdtrc", _binomial)
inverse("bdtri", "k n y", _binomial)

_negative_binomial = slopes(
    "nbdtr", p=lambda ans, k, n, p: beta_density(np.trunc(n) + 0.0, np.trunc(k) + 1.0, p, 1 - p)
)
negated("nbdtrc", _negative_binomial)
inverse("nbdtri", "k n y", _negative_binomial)

_fisher = slopes(
    "fdtr",
    dfn=lambda ans, dfn, dfd, x: _f_by_freedom(dfn, dfd, *_shares(dfn * x, dfd)),
    dfd=lambda ans, dfn, dfd, x: -_f_by_freedom(dfd, dfn, *_shares(dfd, dfn * x)),
    x=lambda ans, dfn, dfd, x: (1.0, _f_density(dfn, dfd, x), value_of(dfn) < 1),
)
negated("fdtrc", _fisher)
inverse("fdtri", "dfn dfd y", _fisher)

_student = slopes(
    "stdtr", df=lambda ans, df, t: _student_by_freedom(df, t), t=lambda ans, df, t: _student_density(df, t)
)
inverse("stdtrit", "df y", _student)

_noncentral = slopes(
    "chndtr", x=lambda ans, x, df, nc: sp._ncx2_pdf(x, df, nc), nc=lambda ans, x, df, nc: -sp._ncx2_pdf(x, df + 2, nc)
)
slopes(
    "_ncx2_pdf",
    x=lambda ans, x, df, nc: (ans * (df - 2 - x) + nc * sp._ncx2_pdf(x, df + 2, nc)) / (2 * x),
    nc=lambda ans, x, df, nc: (sp._ncx2_pdf(x, df + 2, nc) - ans) / 2,
)
inverse("chndtrix", "y df nc", _noncentral)
