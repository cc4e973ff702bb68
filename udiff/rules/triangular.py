"""The Cholesky and QR factorisations."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff import tangents
from udiff.boxes import Array, is_complex, value_of
from udiff.rules import householder, matrices
from udiff.rules.inverses import inverse_or_nan
from udiff.rules.kinds import formula
from udiff.rules.matrices import adjoint, identity, undefined
from udiff.tangents import Tangent, reorderable
from udiff.tangents.postponed import Postponed


@formula(np.linalg.cholesky)
def _cholesky(factor: Array, a: Array, *, upper: bool = False, da: Tangent) -> Tangent:
    n, lower = a.shape[-1], adjoint(factor) if upper else factor
    inverse, triangle = inverse_or_nan(lower), np.tri(n, dtype=bool)
    inverse = np.where(triangle, inverse, 0)  # pivoting leaves rounding errors above the diagonal
    whitened = inverse @ matrices.from_triangle(a, da, upper)[1] @ adjoint(inverse)
    change = (lower @ (whitened * (triangle - np.eye(n) / 2))).keep(triangle)
    return adjoint(change) if upper else change


@formula(np.linalg.qr)
def _qr(ans: Any, a: Array, mode: str = "reduced", *, da: Tangent) -> Any:
    if not a.size:
        return None
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    q, r = np.linalg.qr(a) if mode in ("r", "raw", "e", "economic") else (ans[0][..., :k], ans[1][..., :k, :])
    da = reorderable(da, a)
    dq, dr, lost = _reduced(q, r, a, da)
    if mode == "r":
        return dr
    if mode in ("raw", "e", "economic"):
        packed, dtau = _packed(a, da, dr, lost)
        return (packed.mT, dtau) if mode == "raw" else packed
    if mode != "complete" or m <= n:
        return dq, dr
    return Postponed(lambda: householder.completed(ans[0], dq, a, da, lost[..., -1:]), ans[0].shape), _padded(dr, a)


def _reduced(q: Array, r: Array, a: Array, da: Tangent) -> tuple[Tangent, Tangent, Array]:
    """Also, as a row, the columns of `q` from the first that `a` leaves undetermined."""
    m, k = q.shape[-2:]
    sizes = np.max(np.abs(value_of(r)[..., :k]), axis=-2, keepdims=True)
    dependent = np.abs(matrices.diagonal(value_of(r)))[..., None, :] <= matrices.rounding(a) * sizes
    inverse = np.linalg.inv(np.where(dependent & identity(k), 1, r[..., :k]))
    if m == k and not is_complex(a):  # the last column follows from the others
        dependent = dependent & (np.arange(k) < k - 1)
    lost = np.cumsum(dependent, axis=-1) > 0
    rotated = adjoint(q) @ da
    relative = rotated[..., :k] @ inverse
    below = relative.keep(np.tri(k, k=-1, dtype=bool))
    spin = below - adjoint(below)
    if is_complex(a):  # the diagonal of r stays real
        spin = spin + relative.keep(identity(k)).imag * 1j

    def of_q() -> Tangent:
        return undefined(q @ spin if m == k else q @ (spin - relative) + da @ inverse, q, lost, da)

    dr = undefined(rotated - spin @ r, r, lost.swapaxes(-1, -2), da)
    return Postponed(of_q, q.shape), dr.keep(~np.tri(*r.shape[-2:], k=-1, dtype=bool)), lost


def _padded(dr: Tangent, a: Array) -> Tangent:
    """With rows of zeros, to the shape of `a`."""
    rows = np.arange(a.shape[-2])
    return dr[..., np.minimum(rows, dr.shape[-2] - 1), :].keep(rows[:, None] < dr.shape[-2])


def _packed(a: Array, da: Tangent, dr: Tangent, lost: Array) -> tuple[Tangent, Tangent]:
    """LAPACK's own form: the reflections' vectors below `r`, and their weights."""
    reflections = householder.reflections(a, da)
    columns = np.arange(a.shape[-1])
    vectors = [undefined(h.dv, h.v, lost[..., k, None], da).keep(columns == k) for k, h in enumerate(reflections)]
    weights = [
        undefined(h.dtau, h.tau, lost[..., k, None], da).keep(columns[: len(reflections)] == k)
        for k, h in enumerate(reflections)
    ]
    below = tangents.total(vectors).keep(np.tri(*a.shape[-2:], k=-1, dtype=bool))
    return _padded(dr, a) + below, tangents.total(weights)[..., 0, :]
