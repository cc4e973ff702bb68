"""The pseudo-inverse and least squares, at the rank that NumPy's cutoff gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, overridable, possibly, value_of
from udiff.rules.equivalents import with_value
from udiff.rules.kinds import formula
from udiff.rules.matrices import MATRIX, adjoint, conjugate, from_triangle, identity, reciprocal_or_zero
from udiff.rules.svd import singular_value_change
from udiff.tangents import Tangent, reorderable
from udiff.tangents.postponed import Postponed


@formula(np.linalg.pinv)
def _pinv(
    x: Array, a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None, da: Tangent
) -> Tangent | None:
    if not a.size:
        return None
    if hermitian:
        a, da = from_triangle(a, da)
    rank = np.rint(np.real(np.sum(value_of(x) * value_of(a).swapaxes(-1, -2), axis=MATRIX)))
    return _inverse_change(x, a, rank, rcond is not None or rtol is not None, da=reorderable(da, a))


@overridable
def _inverse_of_rank(a: Array, rank: Array, truncates: bool) -> Array:
    """`truncates` says whether the singular values left out may be more than rounding errors."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return adjoint(vh) @ (reciprocal_or_zero(s, _dropped(s, rank))[..., None] * adjoint(u))


def _dropped(s: Array, rank: Array) -> Array:
    return np.arange(s.shape[-1]) >= np.expand_dims(rank, -1)


@formula(_inverse_of_rank)
def _inverse_change(x: Array, a: Array, rank: Array, truncates: bool, *, da: Tangent) -> Tangent:
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_inverse_change(adjoint(x), adjoint(a), rank, truncates, da=adjoint(da)))
    misfit = adjoint(da)
    if possibly(rank < a.shape[-2]):
        # The projector a @ x is too large to form, and applying a and then x would square the condition number.
        u, s, _ = np.linalg.svd(value_of(a), full_matrices=False)
        dropped = _dropped(s, rank)[..., None, :]
        basis = a @ (x @ np.where(dropped, 0, u))
        gram = adjoint(basis) @ basis + (dropped & identity(a.shape[-1]))
        misfit = misfit - (misfit @ basis) @ np.linalg.solve(gram, adjoint(basis))
    change = _solution_change(x, a, da, rank, x, misfit)
    return change + _truncation(x, a, da, rank) if truncates and possibly(rank < a.shape[-1]) else change


def _solution_change(x: Array, a: Array, da: Tangent, rank: Array, solution: Array, misfit: Tangent) -> Tangent:
    """Golub and Pereyra's `d(pinv(a)) @ b`, from `x = pinv(a)`, `solution = x b` and `misfit = da^H (b - a x b)`."""
    change = -(x @ (da @ solution))
    if possibly(rank < a.shape[-2]):
        change = change + (x @ adjoint(x)) @ misfit
    if possibly(rank < a.shape[-1]):
        sideways = adjoint(da) @ (adjoint(x) @ solution)
        change = change + sideways - x @ (a @ sideways)
    return change


def _truncation(x: Array, a: Array, da: Tangent, rank: Array) -> Tangent:
    """What the part of `a` below the cutoff adds to the tangent of `x`, by turning the part above."""
    u, s, vh = np.linalg.svd(value_of(a), full_matrices=False)
    rest = with_value(a - a @ (x @ a), (u * np.where(_dropped(s, rank), s, 0)[..., None, :]) @ vh)
    kept, dropped = x @ adjoint(x), adjoint(rest) @ rest
    left = kept @ (x @ da + kept @ adjoint(da) @ rest)
    right = (adjoint(rest) @ da + dropped @ adjoint(da) @ adjoint(x)) @ kept
    left = left.linear(lambda data: _stein(kept, dropped, data))
    right = right.linear(lambda data: _stein(dropped, kept, data))
    return left @ adjoint(rest) + right @ x


@overridable
def _stein(g: Array, h: Array, r: Array) -> Array:
    """The solution of `y = r + g y h`, for Hermitian `g` and `h`."""
    (p, u), (q, v) = np.linalg.eigh(g), np.linalg.eigh(h)
    return u @ ((adjoint(u) @ r @ v) / (1 - p[..., :, None] * q[..., None, :])) @ adjoint(v)


@formula(_stein)
def _stein_change(y: Array, g: Array, h: Array, r: Array, *, dg: Tangent, dh: Tangent, dr: Tangent) -> Tangent:
    return (dr + dg @ (y @ h) + (g @ y) @ dh).linear(lambda data: _stein(g, h, data))


@formula(np.linalg.lstsq)
def _lstsq(ans: Any, a: Array, b: Array, rcond: Any = None, *, da: Tangent, db: Tangent) -> Any:
    solution, squares, rank, s = ans
    if not a.size:
        return None
    if b.ndim == 1:
        solution, b, db = solution[:, None], b[:, None], db[:, None]
    truncates, da, db = rcond is not None, reorderable(da, a), reorderable(db, b)
    x, residual = _inverse_of_rank(a.astype(solution.dtype), rank, truncates), b - a @ solution
    change, ds = x @ db, None
    if not da.is_zero:
        change = change + _solution_change(x, a, da, rank, solution, adjoint(da) @ residual)
        if truncates and possibly(rank < s.size):
            change = change + _truncation(x, a, da, rank) @ b
        ds = Postponed(lambda: singular_value_change(s, a, dx=da), s.shape)
    dsquares = ((db - da @ solution) * (2 * conjugate(residual))).sum(0).real if squares.size else None
    return change.reshape(ans[0].shape), dsquares, None, ds
