"""The determinant, through cofactors, which singular matrices have too."""

from __future__ import annotations

import numpy as np

from udiff.boxes import Array, is_moving, overridable, possibly, value_of
from udiff.rules.kinds import formula
from udiff.rules.matrices import MATRIX, adjoint, conjugate, diagonal, identity
from udiff.tangents import Tangent


@formula(np.linalg.det)
def _det(determinant: Array, a: Array, *, da: Tangent) -> Tangent:
    return (da * _cofactors(a)).sum(MATRIX)


def _cofactors(a: Array) -> Array:
    n = a.shape[-1]
    if n < 2:
        return np.ones(a.shape, a.dtype)
    if n == 2:
        return a[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]], np.int8)
    if n == 3:
        ahead, behind = np.array([1, 2, 0]), np.array([2, 0, 1])
        below, above = a[..., ahead, :], a[..., behind, :]
        return below[..., ahead] * above[..., behind] - below[..., behind] * above[..., ahead]
    return _large_cofactors(a)


@overridable
def _large_cofactors(a: Array) -> Array:
    determinant, eye = np.linalg.det(a)[..., None, None], identity(a.shape[-1])
    size = np.abs(determinant)
    cannot_divide = ~((size >= np.finfo(a.dtype).tiny) & (size < np.inf))
    cofactors = determinant * np.linalg.inv(np.where(cannot_divide, eye, a)).swapaxes(-1, -2)
    cannot_divide = cannot_divide | ~np.all(np.isfinite(cofactors), axis=MATRIX, keepdims=True)
    if not possibly(cannot_divide):
        return cofactors
    u, s, vh, phase = _diagonalised(a)
    others = np.prod(np.where(eye, 1, s[..., None, :]), axis=-1)
    return np.where(cannot_divide, phase * conjugate((u * others[..., None, :]) @ vh), cofactors)


def _diagonalised(a: Array) -> tuple[Array, Array, Array, Array]:
    """The SVD, and the determinant of its unitary factors: NaN where `a` is not finite."""
    finite = np.all(np.isfinite(a), axis=MATRIX, keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    return u, s, vh, np.where(finite, np.sign(np.linalg.det(u @ vh))[..., None, None], np.nan)


@formula(_large_cofactors)
def _cofactor_change(cofactors: Array, a: Array, *, da: Tangent) -> Tangent:
    n = a.shape[-1]
    eye = identity(n)
    if is_moving(a):  # from the third order on, each is differentiated as the determinant that it is
        others = np.nonzero(~eye)[1].reshape(n, n - 1)
        minors = (..., others[:, None, :, None], others[None, :, None, :])
        return _det(None, a[minors], da=da[minors]) * (-1) ** np.add.outer(np.arange(n), np.arange(n))
    u, s, vh, phase = _diagonalised(value_of(a))
    all_but_two = np.where(eye, 0, np.prod(np.where(eye[:, None] | eye, 1, s[..., None, None, :]), axis=-1))
    rotated = adjoint(u) @ da @ adjoint(vh)
    change = (diagonal(rotated)[..., None, :] @ all_but_two).keep(eye) - rotated.mT * all_but_two
    return (conjugate(u) @ change @ conjugate(vh)) * phase
