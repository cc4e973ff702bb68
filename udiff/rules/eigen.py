"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex, is_moving, overridable, possibly, value_of
from udiff.rules import matrices
from udiff.rules.inverses import inverse_or_nan
from udiff.rules.kinds import formula
from udiff.rules.matrices import MATRIX, adjoint, conjugate, gaps, identity, reciprocal_or_zero, ties, undefined
from udiff.tangents import Tangent, reorderable
from udiff.tangents.postponed import Postponed

_MOST_SOLVES = 64  # a solve for each eigenvector costs n^4; larger defective matrices get NaN instead


@formula(np.linalg.eigvalsh)
def _eigvalsh(w: Array, a: Array, UPLO: str = "L", *, da: Tangent) -> Tangent:
    return _eigh(np.linalg.eigh(a, UPLO), a, UPLO, da=da)[0]


@formula(np.linalg.eigh)
def _eigh(ans: Any, a: Array, UPLO: str = "L", *, da: Tangent) -> tuple[Tangent, Tangent]:
    (w, v), upper = ans, UPLO.upper() == "U"
    a, da = matrices.from_triangle(a, da, upper)
    pushed = da @ v

    def of_vectors() -> Tangent:
        tied = ties(w, matrices.normwise_error(a, w))
        if is_moving(a) and possibly(tied):
            dv = pushed.linear(lambda data: _resolvent(a, w, v, data))
        else:
            dv = _in_eigenbasis(a, w, v, pushed)
        if is_complex(a) and a.size:
            dv = dv + matrices.anchored_turn(v, dv, -1 if upper else 0, a, da) * v
        return undefined(dv, v, np.any(tied, axis=-2, keepdims=True), da)

    dw = (pushed * conjugate(v)).sum(-2).real
    return matrices.shared(dw, ties(w, matrices.uncertainty(adjoint(v), a, v))), Postponed(of_vectors, v.shape)


def _in_eigenbasis(a: Array, w: Array, v: Array, r: Any) -> Any:
    """Column j is `pinv(w[j] - a) @ r[:, j]`, for an array or a tangent `r`."""
    same = ties(w, matrices.normwise_error(a, w)) | identity(w.shape[-1])
    return v @ ((adjoint(v) @ r) * reciprocal_or_zero(gaps(w), same))


@overridable
def _resolvent(a: Array, w: Array, v: Array, r: Array) -> Array:
    """`_in_eigenbasis`, with a rule in which each column needs the derivative of its own eigenvector only."""
    return _in_eigenbasis(a, w, v, r)


@formula(_resolvent)
def _resolvent_change(
    x: Array, a: Array, w: Array, v: Array, r: Array, *, da: Tangent, dw: Tangent, dv: Tangent, dr: Tangent
) -> Tangent:
    source = dr + da @ x - dw[..., None, :] * x - dv * np.sum(conjugate(v) * r, axis=-2, keepdims=True)
    return source.linear(lambda data: _resolvent(a, w, v, data)) - (dv.conj() * x).sum(-2, keepdims=True) * v


@formula(np.linalg.eigvals)
def _eigvals(w: Array, a: Array, *, da: Tangent) -> Tangent | None:
    if not a.size:
        return None
    pairs = np.linalg.eig(a)  # LAPACK may find them in another order when it also finds the vectors
    dw = _eig(pairs, a, da=da)[0][_matching(w, pairs[0])]
    return dw if is_complex(w) else dw.real


def _matching(w: Array, others: Array) -> tuple[Array, ...]:
    """The index that puts `others` in the order of `w`. Equal values keep their places."""
    distances = np.abs(value_of(others)[..., :, None] - value_of(w)[..., None, :])
    distances = np.where(identity(w.shape[-1]) & (distances == 0), -1, distances)
    return (*np.indices(w.shape, sparse=True)[:-1], np.argmin(distances, axis=-2))


@formula(np.linalg.eig)
def _eig(ans: Any, a: Array, *, da: Tangent) -> Any:
    if not a.size:
        return None
    (w, v), da = ans, reorderable(da, a)
    left, is_basis = _left_vectors(a, w, v)
    tied = ties(w, matrices.uncertainty(left, a, v))
    repeated = np.any(tied, axis=-2, keepdims=True)
    is_sensitive = ~(np.max(np.abs(value_of(left)), axis=-1)[..., None, :] < matrices.rounding(a) ** -0.25)
    defective = repeated & (is_sensitive | ~is_basis)
    pushed = da @ v
    dw = (pushed * left.swapaxes(-1, -2)).sum(-2, keepdims=True)

    def of_vectors() -> Tangent:
        dv = v @ ((left @ pushed) * reciprocal_or_zero(gaps(w), tied | identity(w.shape[-1])))
        unsound = ~is_basis | np.any(defective, axis=-1, keepdims=True)
        if w.shape[-1] > _MOST_SOLVES:
            dv = undefined(dv, v, unsound, da)
        elif possibly(unsound):
            dv = dv.keep(~unsound) + _solved_columns(a, w, v, pushed - dw * v).keep(unsound)
        dv = dv - (dv * conjugate(v)).sum(-2, keepdims=True).real * v  # each has length 1
        if is_complex(v):  # and its largest entry is real
            rows = np.arange(v.shape[-1])[:, None]
            largest = np.argmax(np.abs(np.real(value_of(v))), axis=-2, keepdims=True) == rows
            anchor = np.sum(np.where(largest, np.real(v), 0), axis=-2, keepdims=True)
            dv = dv - dv.keep(largest).sum(-2, keepdims=True).imag * (1j * v / anchor)
        return undefined(dv, v, repeated, da)

    known = undefined(dw, w[..., None, :], defective, da)
    if possibly(repeated):  # unsorted values have no kink to excuse a convention: they are known only if uncoupled
        known = undefined(known, w[..., None, :], repeated, (left @ pushed).keep(tied))
    return known[..., 0, :], Postponed(of_vectors, v.shape)


def _solved_columns(a: Array, w: Array, v: Array, source: Tangent) -> Tangent:
    """Column j solves `(w[j] - a) x = source[:, j]` at right angles to `v[:, j]`, with no need of a basis."""
    columns, size = v.swapaxes(-1, -2)[..., None], np.max(np.abs(value_of(a)), axis=MATRIX, keepdims=True)
    shifted = w[..., None, None] * identity(w.shape[-1]) - a[..., None, :, :]
    inverses = inverse_or_nan(shifted + size[..., None] * columns * adjoint(columns))
    return (inverses @ source.mT[..., None])[..., 0].mT


def _left_vectors(a: Array, w: Array, v: Array) -> tuple[Array, Array]:
    """The rows `y` with `y a = w y` and `y v = 1`, and whether `v` is a basis, whose inverse they then are."""
    left = inverse_or_nan(v)
    y, plain = value_of(left), value_of(a)
    residual = np.abs(y @ plain - value_of(w)[..., None] * y)
    size = np.max(np.abs(y), axis=-1, keepdims=True) * np.max(np.abs(plain), axis=MATRIX, keepdims=True)
    is_basis = np.all(residual <= matrices.rounding(a) ** 0.75 * size, axis=MATRIX, keepdims=True)
    if not possibly(~is_basis):
        return left, is_basis
    # The vectors of a repeated value can be parallel. Those of the transpose still serve the simple values.
    values, vectors = np.linalg.eig(a.swapaxes(-1, -2))
    rows = vectors.swapaxes(-1, -2)[_matching(w, values)]
    rows = rows / np.sum(rows * v.swapaxes(-1, -2), axis=-1, keepdims=True)
    return np.where(is_basis, left, rows if is_complex(v) else np.real(rows)), is_basis
