"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex, is_moving, overridable, possibly, value_of
from udiff.rules import matrices
from udiff.rules.inverses import inverse_or_nan
from udiff.rules.kinds import formula
from udiff.rules.matrices import MATRIX, adjoint, conjugate, gaps, identity, reciprocal_or_zero, ties, undefined
from udiff.tangents import Tangent
from udiff.tangents.postponed import Postponed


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
    pairs = np.linalg.eig(a)
    # LAPACK may find them in another order when it also finds the vectors.
    distances = np.abs(value_of(pairs[0])[..., :, None] - value_of(w)[..., None, :])
    distances = np.where(identity(w.shape[-1]) & (distances == 0), -1, distances)  # equal ones keep their places
    nearest = np.argmin(distances, axis=-2, keepdims=True) == np.arange(w.shape[-1])[:, None]
    dw = _eig(pairs, a, da=da)[0][..., None].keep(nearest).sum(-2)
    return dw if is_complex(w) else dw.real


@formula(np.linalg.eig)
def _eig(ans: Any, a: Array, *, da: Tangent) -> Any:
    if not a.size:
        return None
    w, v = ans
    left = inverse_or_nan(v)
    tied = ties(w, matrices.uncertainty(left, a, v))
    repeated = np.any(tied, axis=-2, keepdims=True)
    defective = _defective(value_of(a), value_of(w), value_of(left), repeated)
    pushed = da @ v

    def of_vectors() -> Tangent:
        dv = v @ ((left @ pushed) * reciprocal_or_zero(gaps(w), tied | identity(w.shape[-1])))
        dv = dv - (dv * conjugate(v)).sum(-2, keepdims=True).real * v  # each has length 1
        if is_complex(v):  # and its largest entry is real
            largest = np.argmax(np.abs(np.real(value_of(v))), axis=-2, keepdims=True) == np.arange(v.shape[-1])[:, None]
            anchor = np.sum(np.where(largest, np.real(v), 0), axis=-2, keepdims=True)
            dv = dv - dv.keep(largest).sum(-2, keepdims=True).imag * (1j * v / anchor)
        return undefined(dv, v, repeated | np.any(defective, axis=-1, keepdims=True), da)

    dw = (pushed * left.swapaxes(-1, -2)).sum(-2, keepdims=True)
    if possibly(repeated):  # unsorted values have no kink to excuse a convention: they are known only if uncoupled
        dw = undefined(dw, w[..., None, :], repeated, (left @ pushed).keep(tied))
    return undefined(dw, w[..., None, :], defective, da)[..., 0, :], Postponed(of_vectors, v.shape)


def _defective(a: Array, w: Array, left: Array, repeated: Array) -> Array:
    """As a row: the eigenvalues in a Jordan block, and those whose left vector such a block has spoiled."""
    condition = np.max(np.abs(left), axis=-1)[..., None, :]
    residual = np.max(np.abs(left @ a - w[..., None] * left), axis=-1)[..., None, :]
    error, size = matrices.rounding(a), np.max(np.abs(a), axis=MATRIX, keepdims=True)
    return (repeated & (condition > error**-0.25)) | ~(residual <= error**0.5 * condition * size)
