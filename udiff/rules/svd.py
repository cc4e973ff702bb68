"""The singular value decomposition."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex, overridable, possibly, value_of
from udiff.rules import householder, matrices
from udiff.rules.equivalents import with_value
from udiff.rules.kinds import composite, formula
from udiff.rules.kinks import kink
from udiff.rules.matrices import adjoint, conjugate, gaps, identity, reciprocal_or_zero, ties, undefined
from udiff.tangents import Tangent, reorderable
from udiff.tangents.postponed import Postponed


@composite(np.linalg.svd)
def _svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if not hermitian:
        return _general(a, full_matrices) if compute_uv else np.linalg.svdvals(a)
    if not compute_uv:
        return np.sort(np.abs(np.linalg.eigvalsh(a)))[..., ::-1]
    plain: Any = np.linalg.svd(value_of(a), hermitian=True)
    w, u = np.linalg.eigh(a)
    order = np.argsort(np.abs(value_of(w)))[..., ::-1]
    w, u = np.take_along_axis(w, order, axis=-1), np.take_along_axis(u, order[..., None, :], axis=-1)
    signs = kink(np.rint(np.real(matrices.diagonal(plain.Vh @ plain.U))), w, value_of(w) == 0)
    return plain._make(map(with_value, (u, np.abs(w), adjoint(u * signs[..., None, :])), plain))


@overridable
def _general(a: Array, full_matrices: bool) -> Any:
    return np.linalg.svd(a, full_matrices)


@formula(np.linalg.svdvals)
def singular_value_change(s: Array, x: Array, *, dx: Tangent) -> Tangent:
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return _of_values(u, s, adjoint(vh), x, reorderable(dx, x))


def _of_values(u: Array, s: Array, v: Array, a: Array, da: Tangent) -> Tangent:
    error = matrices.uncertainty(adjoint(u), a, v)
    ds = matrices.shared(((da @ v) * conjugate(u)).sum(-2).real, ties(s, error))
    vanishes = value_of(s) <= error  # a kink, like that of abs
    return matrices.without_curvature(ds.keep(~vanishes), vanishes, a, da) if possibly(vanishes) else ds


@formula(_general)
def _factors(ans: Any, a: Array, full_matrices: bool, *, da: Tangent) -> Any:
    if not a.size:
        return None
    (u, s, vh), da = ans, reorderable(da, a)
    if a.shape[-2] >= a.shape[-1]:
        du, ds, dv = _of_tall(u, s, adjoint(vh), a, da)
    else:
        dv, ds, du = _of_tall(adjoint(vh), s, u, adjoint(a), adjoint(da))
    return du, ds, Postponed(lambda: adjoint(dv), vh.shape)


def _of_tall(full: Array, s: Array, v: Array, a: Array, da: Tangent) -> tuple[Tangent, Tangent, Tangent]:
    m, n = a.shape[-2:]
    u, error = full[..., :n], matrices.normwise_error(a, s)
    tied, null = ties(s, error), (value_of(s) <= error)[..., None, :]
    repeated = np.any(tied, axis=-2, keepdims=True)
    rotated = Postponed(lambda: adjoint(u) @ da @ v, v.shape)

    def spin(sign: int) -> Tangent:
        """`u^H du` for 1 and `v^H dv` for -1, with all the turning of a pair's phase given to `u`."""
        same = tied | identity(n)
        by_gap = reciprocal_or_zero(2 * gaps(s), same)
        by_sum = sign * reciprocal_or_zero(2 * (s[..., None, :] + s[..., :, None]), same)
        return rotated * (by_gap + by_sum) + adjoint(rotated) * (by_gap - by_sum)

    unturned = Postponed(lambda: v @ spin(-1), v.shape)
    turn = Postponed(lambda: matrices.anchored_turn(v, unturned, 0, a, da), null.shape)

    def of_v() -> Tangent:
        return undefined(unturned + turn * v if is_complex(a) else unturned, v, repeated, da)

    def of_u() -> Tangent:
        du, inverse = u @ spin(1), reciprocal_or_zero(s[..., None, :], null)
        if m > n:
            du = du + (da @ v - u @ rotated) * inverse
        if is_complex(a):
            du = du + (turn + matrices.diagonal(rotated)[..., None, :].imag * (1j * inverse)) * u
        # The left vector of a zero value is free, or in a real square matrix flips as that value leaves 0.
        cause = rotated[..., -1:, -1:] if m == n and not is_complex(a) else da
        du = undefined(undefined(du, u, repeated, da), u, null, cause)
        if full.shape == u.shape:
            return du
        # LAPACK's gesdd starts with a QR factorisation if the matrix is this tall.
        is_very_tall = m >= (17 * n // 9 if is_complex(a) else 11 * n // 6)
        return householder.completed(full, du, a, da, null[..., -1:], bidiagonal=not is_very_tall)

    return Postponed(of_u, full.shape), Postponed(lambda: _of_values(u, s, v, a, da), s.shape), Postponed(of_v, v.shape)
