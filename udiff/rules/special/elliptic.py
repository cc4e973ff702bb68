"""Elliptic integrals and functions. Their slopes are Carlson's R_D, which does not cancel at m = 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff.boxes import Array, value_of
from udiff.rules.equivalents import with_value
from udiff.rules.kinds import Composite, Operand
from udiff.rules.special.table import declare, either, slope, slopes, sp
from udiff.rules.ufuncs import STEEP

_DUPLICATIONS = 22  # each brings the arguments four times closer; ten do for any ratio of floats


def _duplicated(x: Array, y: Array, z: Array, p: Array | None) -> Array:
    """R_J, or R_D without `p`, by the duplication theorem: closed forms of its slopes divide by x - y."""
    total, weight = 0.0, 1.0
    for _ in range(_DUPLICATIONS):
        a, b, c = np.sqrt(x), np.sqrt(y), np.sqrt(z)
        shift = a * b + (a + b) * c
        if p is None:
            total = total + 3 * weight / (c * (z + shift))
        else:
            d = np.sqrt(p)
            product = (d + a) * (d + b) * (d + c)
            total = total + 6 * weight * sp.elliprc(1.0, 2 * d * (p + shift) / product) / product
            p = (p + shift) / 4
        x, y, z, weight = (x + shift) / 4, (y + shift) / 4, (z + shift) / 4, weight / 4
    return total + weight * ((x + y + z + 2 * (z if p is None else p)) / 5) ** -1.5


def _third_kind(x: Operand, y: Operand, z: Operand, p: Operand = None) -> Array:
    values = [value_of(v) for v in (x, y, z, p) if v is not None]
    exact = (sp.elliprd if p is None else sp.elliprj)(*values)
    zero = np.zeros((), np.result_type(exact.dtype, float))
    return with_value(_duplicated(x + zero, y + zero, z + zero, None if p is None else p + zero), exact)


def _first_by_m(sine: Array, cosine_squared: Array, delta_squared: Array) -> Array:
    return sine**3 * sp.elliprd(cosine_squared, 1.0, delta_squared) / 6


def _second_by_m(sine: Array, cosine_squared: Array, delta_squared: Array) -> Array:
    return -(sine**3) * sp.elliprd(cosine_squared, delta_squared, 1.0) / 6


def _delta_squared(phi: Array, m: Array) -> Array:
    return np.cos(phi) ** 2 + (1 - m) * np.sin(phi) ** 2


def _incomplete(by_m: Any, phi: Array, m: Array) -> Array:
    """Whole half turns, each twice the complete integral, and the rest, within a quarter turn of 0."""
    angle = value_of(phi)
    side = np.sign(np.cos(angle))
    turns = np.rint((angle - np.arcsin(side * np.sin(angle))) / math.pi)
    rest = by_m(side * np.sin(phi), np.cos(phi) ** 2, _delta_squared(phi, m))
    return rest + either(turns != 0, lambda: 2 * turns * by_m(1.0, 0.0, 1 - m), lambda: 0.0)


def _jacobi_by_m(ans: Any, u: Array, m: Array) -> list[Array]:
    sn, cn, dn, amplitude = ans
    turning = -dn * _incomplete(_first_by_m, amplitude, m)
    return [cn * turning, -sn * turning, -sn * (sn / 2 + m * cn * turning) / dn, turning]


def _mean_slope(mean: Array, a: Array, b: Array) -> Array:
    return (mean / a) ** 2 * 2 / (3 * math.pi) * sp.elliprd(0.0, (b / a) ** 2, 1.0)


def _symmetric(names: str, by_last: Any) -> None:
    slopes(
        names,
        x=lambda ans, x, y, z: by_last(y, z, x),
        y=lambda ans, x, y, z: by_last(z, x, y),
        z=lambda ans, x, y, z: by_last(x, y, z),
    )


declare("elliprd elliprj", Composite(_third_kind))
_symmetric("elliprf", lambda x, y, z: -sp.elliprd(x, y, z) / 6)
_symmetric("elliprg", lambda x, y, z: (sp.elliprf(x, y, z) - z * sp.elliprd(x, y, z) / 3) / 4)
slopes("elliprc", x=lambda ans, x, y: -sp.elliprd(y, y, x) / 6, y=lambda ans, x, y: -sp.elliprd(x, y, y) / 3)
slope("ellipk", lambda ans, m: (1.0, _first_by_m(1.0, 0.0, 1 - m), STEEP))
slope("ellipkm1", lambda ans, p: (-1.0, _first_by_m(1.0, 0.0, p), STEEP))
slope("ellipe", lambda ans, m: _second_by_m(1.0, 0.0, 1 - m))
slopes(
    "ellipkinc",
    phi=lambda ans, phi, m: 1 / np.sqrt(_delta_squared(phi, m)),
    m=lambda ans, phi, m: _incomplete(_first_by_m, phi, m),
)
slopes(
    "ellipeinc",
    phi=lambda ans, phi, m: np.sqrt(_delta_squared(phi, m)),
    m=lambda ans, phi, m: _incomplete(_second_by_m, phi, m),
)
slopes("ellipj", u=lambda ans, u, m: [ans[1] * ans[2], -ans[0] * ans[2], -m * ans[0] * ans[1], ans[2]], m=_jacobi_by_m)
slopes("agm", a=lambda ans, a, b: _mean_slope(ans, a, b), b=lambda ans, a, b: _mean_slope(ans, b, a))
