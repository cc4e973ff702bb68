"""Hypergeometric functions and orthogonal polynomials, in their argument. Parameters have no rule."""

from __future__ import annotations

import numpy as np

from udiff.boxes import Array, Function
from udiff.rules.special.table import slopes, sp


def _times(coefficient: Array, shifted: Array) -> Array:
    """A series that ends at its first term is constant, whatever the shifted one does."""
    return np.where(coefficient == 0, 0, coefficient * shifted)


def _lowered(func: Function, n: Array, *args: Array) -> Array:
    """The polynomial of one degree less, and 0 below a constant."""
    return np.where(n == 0, 0, func(np.where(n == 0, 0, n - 1), *args))


def _legendre_slope(n: Array, x: Array) -> Array:
    return _lowered(sp.eval_gegenbauer, np.maximum(n, -1 - n), 1.5, x)


def _first_kind_slope(n: Array, x: Array) -> Array:
    return n * _lowered(sp.eval_chebyu, n, x)


def _second_kind_slope(n: Array, x: Array) -> Array:
    return 2 * np.sign(n + 1) * _lowered(sp.eval_gegenbauer, np.where(n == -1, 0, np.abs(n + 1) - 1), 2.0, x)


def _cylinder_slopes(ans: Array, coefficient: Array) -> list[Array]:
    """Of `(y, y')`, where y'' = coefficient * y."""
    return [ans[1], coefficient * ans[0]]


slopes("hyp0f1", z=lambda ans, v, z: sp.hyp0f1(v + 1, z) / v)
slopes("hyp1f1", x=lambda ans, a, b, x: np.where(a == 0, 0, a / b * sp.hyp1f1(a + 1, b + 1, x)))
slopes("hyp2f1", z=lambda ans, a, b, c, z: _times(a * b, sp.hyp2f1(a + 1, b + 1, c + 1, z) / c))
slopes("hyperu", x=lambda ans, a, b, x: _times(-a, sp.hyperu(a + 1, b + 1, x)))
slopes("pbdv pbvv", x=lambda ans, v, x: _cylinder_slopes(ans, x * x / 4 - v - 0.5))
slopes("pbwa", x=lambda ans, a, x: _cylinder_slopes(ans, a - x * x / 4))

slopes(
    "lpmv",
    x=lambda ans, m, v, x: -sp.lpmv(m + 1, v, x) / np.sqrt((1 - x) * (1 + x)) - m * x * ans / ((1 - x) * (1 + x)),
)
slopes("eval_legendre", x=lambda ans, n, x: _legendre_slope(n, x))
slopes("eval_sh_legendre", x=lambda ans, n, x: 2 * _legendre_slope(n, 2 * x - 1))
slopes("eval_chebyt", x=lambda ans, n, x: _first_kind_slope(n, x))
slopes("eval_chebyc", x=lambda ans, n, x: _first_kind_slope(n, x / 2))
slopes("eval_sh_chebyt", x=lambda ans, n, x: 2 * _first_kind_slope(n, 2 * x - 1))
slopes("eval_chebyu", x=lambda ans, n, x: _second_kind_slope(n, x))
slopes("eval_chebys", x=lambda ans, n, x: _second_kind_slope(n, x / 2) / 2)
slopes("eval_sh_chebyu", x=lambda ans, n, x: 2 * _second_kind_slope(n, 2 * x - 1))
slopes("eval_gegenbauer", x=lambda ans, n, alpha, x: 2 * alpha * _lowered(sp.eval_gegenbauer, n, alpha + 1, x))
slopes(
    "eval_jacobi",
    x=lambda ans, n, alpha, beta, x: (n + alpha + beta + 1) / 2 * _lowered(sp.eval_jacobi, n, alpha + 1, beta + 1, x),
)
slopes("eval_sh_jacobi", x=lambda ans, n, p, q, x: n * _lowered(sp.eval_sh_jacobi, n, p + 2, q + 1, x))
slopes("eval_laguerre", x=lambda ans, n, x: -_lowered(sp.eval_genlaguerre, n, 1.0, x))
slopes("eval_genlaguerre", x=lambda ans, n, alpha, x: -_lowered(sp.eval_genlaguerre, n, alpha + 1, x))
slopes("eval_hermite", x=lambda ans, n, x: 2 * n * _lowered(sp.eval_hermite, n, x))
slopes("eval_hermitenorm", x=lambda ans, n, x: n * _lowered(sp.eval_hermitenorm, n, x))
