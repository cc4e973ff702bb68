"""What the rules of matrix factorisations share. Everything here works on stacks of matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex, is_moving, possibly, value_of
from udiff.rules.kinks import kink
from udiff.tangents import Tangent, reorderable

MATRIX = (-2, -1)


def conjugate(a: Array) -> Array:
    return np.conjugate(a) if is_complex(a) else a


def adjoint(a: Any) -> Any:
    """The conjugate transpose of an array or a tangent."""
    return (a.conj() if isinstance(a, Tangent) else conjugate(a)).swapaxes(-1, -2)


def diagonal(a: Any) -> Any:
    steps = np.arange(min(a.shape[-2:]))
    return a[..., steps, steps]


def identity(n: int) -> Array:
    return np.eye(n, dtype=bool)


def from_triangle(a: Array, da: Tangent, upper: bool = False) -> tuple[Array, Tangent]:
    """The Hermitian matrix that LAPACK sees in one triangle of `a`, and its tangent."""
    n, da = a.shape[-1], reorderable(da, a)
    below = np.tri(n, k=-1, dtype=bool)
    read = below.T if upper else below
    off_diagonal = da.keep(read)
    whole = np.where(read, a, np.where(identity(n), np.real(a), adjoint(a)))
    return whole, off_diagonal + adjoint(off_diagonal) + da.keep(identity(n)).real


def rounding(a: Array) -> float:
    """The relative error that a factorisation of `a` may have: what differs by less counts as equal."""
    return 16 * math.sqrt(max(a.shape[-2:])) * float(np.finfo(a.dtype).eps)


def uncertainty(left: Array, a: Array, right: Array) -> Array:
    """How far rounding the entries of `a` can move the diagonal of `left @ a @ right`."""
    left, a, right = (np.abs(value_of(x)) for x in (left, a, right))
    return rounding(a) * np.sum(left.swapaxes(-1, -2) * (a @ right), axis=-2)


def gaps(w: Array) -> Array:
    """`w[j] - w[i]` at `[i, j]`."""
    return w[..., None, :] - w[..., :, None]


def ties(w: Array, error: Array) -> Array:
    """The pairs of different positions at which `w` is the same, to within `error`."""
    return (np.abs(gaps(value_of(w))) <= np.maximum(error[..., None, :], error[..., :, None])) & ~identity(w.shape[-1])


def normwise_error(a: Array, w: Array) -> Array:
    return rounding(a) * np.max(np.abs(value_of(w)), axis=-1, keepdims=True, initial=0)


def reciprocal_or_zero(x: Array, skipped: Array) -> Array:
    return np.where(skipped, 0, 1 / np.where(skipped, 1, x))


def shared(dw: Tangent, tied: Array) -> Tangent:
    """Equal eigenvalues share their derivatives equally, which is right for any symmetric function of them."""
    if not possibly(tied):
        return dw
    sharers = np.sum(tied, axis=-1) + 1
    shares = tied / np.maximum(sharers[..., None, :], sharers[..., :, None])
    shares = shares + identity(dw.shape[-1]) * (1 - np.sum(shares, axis=-1, keepdims=True))
    return (dw[..., None, :].keep(shares != 0) * shares).sum(-1)


def undefined(tangent: Tangent, ans: Array, at: Array, cause: Tangent) -> Tangent:
    """The `tangent` of `ans`, but NaN where `at`, along each direction that moves the matrix `cause`."""
    if not possibly(at):
        return tangent
    poison = (cause * np.where(np.any(at, axis=MATRIX, keepdims=True), np.nan, 0.0)).sum(MATRIX, keepdims=True)
    spread = 1 + 1j if is_complex(ans) else 1
    return tangent + poison.real.keep(at) * (
        spread + np.where(at, ans, 0) if is_moving(ans) else spread
    )  # at each order


def without_curvature(dw: Tangent, at: Array, a: Array, da: Tangent) -> Tangent:
    """`dw`, whose own derivative is NaN where `at`: there it is a convention."""
    if not (is_moving(a) and possibly(at)):
        return dw
    affected = np.any(at, axis=-1)[..., None, None]
    nothing = np.sum(kink(np.zeros(a.shape), a, affected), axis=MATRIX, keepdims=True)
    return dw + (da * nothing).sum(MATRIX).real[..., None].keep(at)


def anchored_turn(v: Array, dv: Tangent, row: int, a: Array, da: Tangent) -> Tangent:
    """The imaginary rate, for each column, that keeps this row of `v` real, as LAPACK does.

    An entry that is zero fixes no phase, unless the whole problem is real.
    """
    anchor = np.real(v[..., row, None, :])
    loose = np.abs(value_of(anchor)) <= rounding(a)
    rate = dv[..., row, None, :].imag * -reciprocal_or_zero(anchor, loose)
    if possibly(loose):
        is_real = np.all(np.imag(value_of(a)) == 0, axis=MATRIX, keepdims=True)
        rate = undefined(undefined(rate, anchor, loose & is_real, da.imag), anchor, loose & ~is_real, da)
    return rate * 1j
