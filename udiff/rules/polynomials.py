"""Polynomials as arrays of coefficients, the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, as_array, is_complex, overridable, possibly, value_of
from udiff.rules.equivalents import equivalent, evaluated
from udiff.rules.kinds import Reused, composite, finders, formula, register
from udiff.rules.kinks import kink
from udiff.rules.rearranging import require_still
from udiff.tangents import Tangent
from udiff.tangents.policy import require_memory

register(Reused(), np.polyadd, np.polysub, np.polyder, np.polyint, np.polyval, np.polyfit)


def _for_power_series(func: Any) -> Reused | None:
    """NumPy hands over a few functions of `numpy.polynomial`, which is slow to import."""
    is_series = getattr(func, "__module__", None) == "numpy.polynomial.polynomial"
    return Reused() if is_series and hasattr(func, "_implementation") else None


finders.append(_for_power_series)

_NOISE = 1e-6
"""Relative to the largest of its kind, a smaller difference is put down to rounding."""


@formula(np.vander)
def _vander(ans: Array, x: Array, N: Any = None, increasing: bool = False, *, dx: Tangent) -> Tangent:
    step = 1 if increasing else -1
    powers = np.arange(ans.shape[1])
    slopes = ans[:, ::step][:, np.maximum(powers - 1, 0)] * powers
    return (dx[:, None] * slopes).keep(powers > 0)[:, ::step]


def _coefficients(p: Any) -> Array:
    return np.atleast_1d(as_array(p.coeffs if isinstance(p, np.poly1d) else p))


def _as_given(result: Array, *operands: Any) -> Any:
    """A `poly1d` if any operand was one."""
    return next((type(p)(result) for p in operands if isinstance(p, np.poly1d)), result)


def _without_leading_zeros(p: Array, advice: str) -> Array:
    nonzero = np.flatnonzero(value_of(p))
    start = int(nonzero[0]) if nonzero.size else len(p) - 1
    require_still(p[:start], advice)
    return p[start:]


@composite(np.polymul)
def _polymul(a1: Any, a2: Any) -> Any:
    factors = [_coefficients(p) for p in (a1, a2)]
    if any(p.ndim > 1 for p in factors):
        raise ValueError("Polynomial must be 1d only.")
    advice = "np.convolve multiplies polynomials and keeps their leading zeros."
    factors = [_without_leading_zeros(p, advice) if p.size else np.zeros(1, p.dtype) for p in factors]
    return _as_given(np.convolve(*factors), a1, a2)


@composite(np.polydiv)
def _polydiv(u: Any, v: Any) -> Any:
    return tuple(_as_given(p, u, v) for p in evaluated(np.polydiv, _division, _coefficients(u), _coefficients(v)))


def _division(ans: Any, u: Array, v: Array) -> tuple[Array, Array]:
    digits = []
    while len(u) >= len(v):
        digits.append(u[0] / v[0])
        u = np.concatenate([u[1 : len(v)] - digits[-1] * v[1:], u[len(v) :]])
    quotient, trimmed = as_array(digits), len(u) - len(ans[1])
    if trimmed < 0:  # nothing remains but rounding
        return quotient, None
    # NumPy trims what is nearly zero. If that moves, what is left is not the remainder nearby.
    return quotient, u[trimmed:] + np.sum(kink(np.zeros(trimmed), u[:trimmed], np.ones(trimmed, bool)))


@equivalent(np.poly)
def _poly(ans: Any, seq_of_zeros: Array) -> Array:
    zeros = np.atleast_1d(seq_of_zeros)
    if zeros.ndim == 2:
        return _characteristic(zeros)
    coefficients = np.ones(1)
    for zero in zeros:
        coefficients = np.concatenate([coefficients, [0]]) - zero * np.concatenate([[0], coefficients])
    return _nearly_real(coefficients) if is_complex(coefficients) and not is_complex(ans) else coefficients


def _characteristic(a: Array) -> Array:
    """The coefficients of det(z I - a), which is smooth where repeated eigenvalues are not.

    Each is a Fourier coefficient on a circle of its own. With a singular value as the radius, no
    other term is much larger there, so little is lost to cancellation.
    """
    n, sizes = len(a), np.linalg.svdvals(value_of(a))
    require_memory(n * (n + 1), 4 * n * n)
    scale = np.where(sizes[0] > 0, sizes[0], 1)
    sizes = np.concatenate([np.ones(1), sizes / scale])
    least = np.min(sizes, where=sizes > _NOISE**2, initial=1)
    radii = np.maximum(sizes[:n], least / 1000)  # singular values that are only rounding would underflow
    turns = np.exp(2j * np.pi * (np.arange(n + 1) + 0.25) / (n + 1))  # clear of real eigenvalues
    z, k = radii[:, None] * turns, np.arange(1, n + 1)
    samples = np.linalg.det(z[..., None, None] * np.eye(n) - a / scale)
    return np.concatenate([np.ones(1), np.mean(samples / z ** (n - k[:, None]), axis=1) * scale**k])


@overridable
def _nearly_real(z: Array) -> Array:
    """The real part of numbers that are real here. Their derivative is NaN where they do not stay so."""
    return z.real


@formula(_nearly_real)
def _nearly_real_tangent(ans: Array, z: Array, *, dz: Tangent) -> Tangent:
    def real(rows: Array) -> Array:
        numbers = value_of(rows)
        strays = np.abs(np.imag(numbers)) > _NOISE * np.max(np.abs(numbers), axis=-1, keepdims=True)
        return np.real(rows) + np.where(strays, np.nan, 0)

    return dz.linear(real)


@composite(np.roots)
def _roots(p: Any) -> Array:
    p = _coefficients(p)
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    return _zeros(_without_leading_zeros(p, "Nearby there is one more root: leave the coefficient out."))


@overridable
def _zeros(p: Array) -> Array:
    return np.roots(p)


@formula(_zeros)
def _zeros_tangent(ans: Array, p: Array, *, dp: Tangent) -> Tangent | None:
    """From p(root) = 0, which also holds for the roots at 0 that NumPy splits off."""
    if not ans.size:
        return None
    powers = np.vander(ans, len(p))
    slope = powers[:, 1:] @ (p[:-1] * np.arange(len(p) - 1, 0, -1))
    is_repeated = value_of(slope) == 0
    change = dp.__rmatmul__(powers) * (-1 / slope)
    if not possibly(is_repeated):
        return change
    # A repeated root has no derivative, except that a factor x ** k stays while its zeros do.
    is_trailing = np.cumsum(value_of(p)[::-1] != 0)[::-1] == 0
    matters = is_repeated[:, None] & (is_trailing | (value_of(ans) != 0)[:, None])
    return change.keep(~is_repeated) + (dp * np.where(matters, np.nan, 0.0)).sum(-1)
