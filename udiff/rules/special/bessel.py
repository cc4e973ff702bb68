"""Bessel functions and their kin, in their argument. None has a rule for its order."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, is_complex, value_of
from udiff.rules.special.table import either, slope, slopes, sp
from udiff.rules.ufuncs import STEEP, abs_slope


def _neighbours(func: Function, v: Array, z: Array, below: int = 1, above: int = -1) -> Array:
    return (below * func(v - 1, z) + above * func(v + 1, z)) / 2


def _is_far(v: Array, z: Array) -> Array:
    """Whether Hankel's expansion reaches full precision."""
    return np.real(value_of(z)) > np.maximum(25, v * v / 2)


def _far_slope(v: Array, z: Array, unit: complex) -> Array:
    """The slope of Hankel's expansion, the sum of a[k] unit^k z^(-k - 1/2), whose neighbours would cancel."""
    term, total, step = 1.0, 0.5, unit / z
    for k in range(1, 28):
        term = term * step * ((4 * v * v - (2 * k - 1) ** 2) / (8 * k))
        total = total + (k + 0.5) * term
    return -total * z**-1.5


def _scaled_i_slope(ans: Array, v: Array, x: Array, plain: Array) -> Array:
    """For real `x`, from the scaled slope of the `plain` function."""
    sign = np.sign(value_of(x))
    return either(
        _is_far(v, sign * x),
        lambda: sign ** (v + 1) * _far_slope(v, sign * x, -1) / math.sqrt(2 * math.pi),
        lambda: plain - abs_slope(x) * ans,
    )


def _scaled_k_slope(ans: Array, v: Array, z: Array, plain: Array) -> Array:
    return either(_is_far(v, z), lambda: math.sqrt(math.pi / 2) * _far_slope(v, z, 1), lambda: plain + ans)


def _scaled_hankel_slope(func: Function, unit: complex, ans: Array, v: Array, z: Array) -> Array:
    return either(
        _is_far(v, z),
        lambda: math.sqrt(2 / math.pi) * np.exp(-unit * math.pi * (v / 2 + 0.25)) * _far_slope(v, z, unit),
        lambda: _neighbours(func, v, z) - unit * ans,
    )


def _ive_slope(ans: Array, v: Array, z: Array) -> Any:
    plain = _neighbours(sp.ive, v, z, 1, 1)
    if is_complex(z):
        return lambda dz: dz * plain - dz.real * (abs_slope(np.real(z)) * ans)
    return 1.0, _scaled_i_slope(ans, v, z, plain), v < 0.5


def _damped_slope(func: Function, ans: Array, v: Array, z: Array) -> Any:
    """Of a cylinder function times exp(-|Im z|)."""
    plain = _neighbours(func, v, z)
    return (lambda dz: dz * plain - dz.imag * (abs_slope(np.imag(z)) * ans)) if is_complex(z) else (1.0, plain, v < 0.5)


def _spherical(name: str, below: int, above: int) -> None:
    func = getattr(sp, name)

    def partial(ans: Array, n: Array, z: Array) -> Array:
        return (below * n * func(np.maximum(n - 1, 0), z) + above * (n + 1) * func(n + 1, z)) / (2 * n + 1)

    slopes(name, z=partial)


def _struve_slope(func: Function, sign: int, v: Array, x: Array) -> Array:
    return _neighbours(func, v, x, 1, sign) + (x / 2) ** (v + 0.0) * sp.rgamma(v + 1.5) / (2 * math.sqrt(math.pi))


def _be_curvature(x: Array) -> Array:
    """Of ber + i bei."""
    z = cmath.exp(0.75j * math.pi) * x
    return 0.5j * (sp.jv(0, z) - sp.jv(2, z))


def _ke_curvature(x: Array) -> Array:
    """Of ker + i kei."""
    z = cmath.exp(0.25j * math.pi) * x
    return 0.5j * (sp.kv(0, z) + sp.kv(2, z))


slope("j0", lambda ans, x: -sp.j1(x))
slope("j1", lambda ans, x: (sp.j0(x) - sp.jv(2, x)) / 2)
slope("y0", lambda ans, x: (-1.0, sp.y1(x), STEEP))
slope("y1", lambda ans, x: (1.0, sp.y0(x) - ans / x, STEEP))
slope("i0", lambda ans, x: sp.i1(x))
slope("i1", lambda ans, x: (sp.i0(x) + sp.iv(2, x)) / 2)
slope("k0", lambda ans, x: (-1.0, sp.k1(x), STEEP))
slope("k1", lambda ans, x: (-1.0, sp.k0(x) + ans / x, STEEP))
slope("i0e", lambda ans, x: _scaled_i_slope(ans, 0, x, sp.i1e(x)))
slope("i1e", lambda ans, x: _scaled_i_slope(ans, 1, x, (sp.i0e(x) + sp.ive(2, x)) / 2))
slope("k0e", lambda ans, x: _scaled_k_slope(ans, 0, x, -sp.k1e(x)))
slope("k1e", lambda ans, x: _scaled_k_slope(ans, 1, x, -sp.k0e(x) - ans / x))

slopes("jv", z=lambda ans, v, z: (1.0, _neighbours(sp.jv, v, z), v < 0.5))
slopes("yv", z=lambda ans, v, z: _neighbours(sp.yv, v, z))
slopes("yn", x=lambda ans, n, x: _neighbours(sp.yn, np.trunc(n).astype(int), x))
slopes("iv", z=lambda ans, v, z: (1.0, _neighbours(sp.iv, v, z, 1, 1), v < 0.5))
slopes("kv", z=lambda ans, v, z: _neighbours(sp.kv, v, z, -1, -1))
slopes("kn", x=lambda ans, n, x: _neighbours(sp.kv, np.trunc(n), x, -1, -1))
slopes("hankel1", z=lambda ans, v, z: _neighbours(sp.hankel1, v, z))
slopes("hankel2", z=lambda ans, v, z: _neighbours(sp.hankel2, v, z))
slopes("jve", z=lambda ans, v, z: _damped_slope(sp.jve, ans, v, z))
slopes("yve", z=lambda ans, v, z: _damped_slope(sp.yve, ans, v, z))
slopes("ive", z=_ive_slope)
slopes("kve", z=lambda ans, v, z: _scaled_k_slope(ans, v, z, _neighbours(sp.kve, v, z, -1, -1)))
slopes("hankel1e", z=lambda ans, v, z: _scaled_hankel_slope(sp.hankel1e, 1j, ans, v, z))
slopes("hankel2e", z=lambda ans, v, z: _scaled_hankel_slope(sp.hankel2e, -1j, ans, v, z))
for _kind, _signs in {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}.items():
    _spherical(f"_spherical_{_kind}n", *_signs)
    _spherical(f"_spherical_{_kind}n_d", *_signs)

slopes("airy", z=lambda ans, z: [ans[1], z * ans[0], ans[3], z * ans[2]])
slopes("itj0y0", x=lambda ans, x: [sp.j0(x), sp.y0(x)])
slopes("iti0k0", x=lambda ans, x: [sp.i0(x), sp.k0(x)])
slopes("struve", x=lambda ans, v, x: _struve_slope(sp.struve, -1, v, x))
slopes("modstruve", x=lambda ans, v, x: _struve_slope(sp.modstruve, 1, v, x))
slope("itstruve0", lambda ans, x: sp.struve(0, x))
slope("itmodstruve0", lambda ans, x: sp.modstruve(0, x))
slopes("wright_bessel", x=lambda ans, a, b, x: sp.wright_bessel(a, a + b, x))
slopes("log_wright_bessel", x=lambda ans, a, b, x: np.exp(sp.log_wright_bessel(a, a + b, x) - ans))

slope("ber", lambda ans, x: sp.berp(x))
slope("bei", lambda ans, x: sp.beip(x))
slope("ker", lambda ans, x: sp.kerp(x))
slope("kei", lambda ans, x: sp.keip(x))
slope("berp", lambda ans, x: np.real(_be_curvature(x)))
slope("beip", lambda ans, x: np.imag(_be_curvature(x)))
slope("kerp", lambda ans, x: np.real(_ke_curvature(x)))
slope("keip", lambda ans, x: np.imag(_ke_curvature(x)))
slopes("kelvin", x=lambda ans, x: [ans[2], ans[3], _be_curvature(x), _ke_curvature(x)])
