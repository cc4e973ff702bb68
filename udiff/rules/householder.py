"""LAPACK's Householder reflections, replayed with tangents.

They decide what no equation does: the spare columns of a complete QR or a full SVD.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from udiff import tangents
from udiff.boxes import Array, is_complex, value_of
from udiff.rules.kinks import kink
from udiff.rules.matrices import MATRIX, adjoint, conjugate, rounding, undefined
from udiff.tangents import Tangent


class Reflection(NamedTuple):
    """`I - tau v v^H`, with `v` a column."""

    v: Array
    dv: Tangent
    tau: Array
    dtau: Tangent

    def inverse(self) -> Reflection:
        return Reflection(self.v, self.dv, conjugate(self.tau), self.dtau.conj())

    def times(self, a: Array, da: Tangent) -> tuple[Array, Tangent]:
        v, dv, tau, dtau = self
        row = adjoint(v) @ a
        drow = adjoint(dv) @ a + adjoint(v) @ da
        return a - v * (tau * row), da - dv * (tau * row) - (dtau * row + drow * tau) * v


def _reflection(a: Array, da: Tangent, column: int, row: int) -> Reflection:
    """The one whose inverse clears this column below this row, and makes the entry there real."""
    rows = np.arange(a.shape[-2])[:, None]
    x, dx = np.where(rows >= row, a[..., column, None], 0), da[..., column, None].keep(rows >= row)
    head, dhead, below = x[..., row, None, :], dx[..., row, None, :], rows > row
    length = np.linalg.norm(x, axis=-2, keepdims=True)
    beta = np.where(np.signbit(np.real(value_of(head))), length, -length)
    dbeta = (dx * conjugate(x / beta)).sum(-2, keepdims=True).real
    v, tau = x / (head - beta), 1 - head / beta
    dv, dtau = (dx - (dhead - dbeta) * v) / (head - beta), (dbeta * (head / beta) - dhead) / beta
    # LAPACK skips a column that is clear already, so the reflection jumps if the column fills.
    clutter = np.where(below, x, 1j * np.imag(x) if is_complex(a) else 0)
    skipped = np.all(value_of(clutter) == 0, axis=MATRIX, keepdims=True)
    tau = np.where(skipped, np.sum(kink(np.zeros(x.shape), clutter, skipped), axis=-2, keepdims=True), tau)
    filling = dx.keep(below) + dx.imag * 1j if is_complex(a) else dx.keep(below)
    return Reflection(
        np.where(below & ~skipped, v, rows == row),
        undefined(dv.keep(below & ~skipped), v, skipped & below, filling),
        tau,
        undefined(dtau.keep(~skipped), tau, skipped, filling),
    )


def reflections(a: Array, da: Tangent, bidiagonal: bool = False) -> list[Reflection]:
    """Those from the left that make `a` triangular, or with others from the right, bidiagonal."""
    found = []
    for k in range(min(a.shape[-2:])):
        found.append(_reflection(a, da, k, k))
        a, da = found[-1].inverse().times(a, da)
        if bidiagonal and k + 1 < a.shape[-1]:
            a, da = adjoint(a), adjoint(da)
            a, da = map(adjoint, _reflection(a, da, k, k + 1).inverse().times(a, da))
    return found


def completed(q: Array, dq: Tangent, a: Array, da: Tangent, deficient: Array, bidiagonal: bool = False) -> Tangent:
    """The tangent of a square unitary `q`, from `dq` for its first columns, which span those of `a`."""
    m, n = a.shape[-2:]
    spare = q[..., n:]
    if m == n + 1 and not is_complex(a):  # only its sign is free
        dspare = -(adjoint(np.linalg.pinv(a, 0)) @ (adjoint(da) @ spare))
    else:
        replayed, dspare = np.eye(m, m - n, -n, dtype=q.dtype), tangents.zero((m, m - n))
        for reflection in reversed(reflections(a, da, bidiagonal)):
            replayed, dspare = reflection.times(replayed, dspare)
        agrees = np.abs(value_of(replayed) - value_of(spare)) <= rounding(a) ** 0.5  # another LAPACK may not
        deficient = deficient | ~np.all(agrees, axis=MATRIX, keepdims=True)
    pieces = [dq, undefined(dspare, spare, deficient, da)]
    return tangents.concatenate(pieces, [piece.shape for piece in pieces], q.ndim - 1, q.size)
