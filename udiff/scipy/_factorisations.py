"""The Cholesky and LU factorisations."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from udiff.boxes import Array, as_array, value_of
from udiff.doors.custom import primitive
from udiff.rules.kinds import formula
from udiff.rules.linalg import solved
from udiff.rules.matrices import from_triangle
from udiff.rules.triangular import _cholesky as cholesky_change
from udiff.scipy._mirror import twin
from udiff.scipy._systems import OfFactors, permutation, solve_triangular, triangle, unpacked
from udiff.tangents import Tangent


@primitive
def _cholesky(a: Array, lower: bool, is_clean: bool, check_finite: bool) -> Array:
    if is_clean:
        return scipy.linalg.cholesky(a, lower, check_finite=check_finite)
    return scipy.linalg.cho_factor(a, lower, check_finite=check_finite)[0]


@formula(_cholesky)
def _of_cholesky(c: Array, a: Array, lower: bool, is_clean: bool, check_finite: bool, *, da: Tangent) -> Tangent:
    def of_factor() -> Tangent:
        written = triangle(a.shape[-1], lower)
        change = cholesky_change(np.where(written, c, 0), a, upper=not lower, da=da)
        return change if is_clean else change + da.keep(~written & (value_of(c) == value_of(a)))

    return OfFactors(of_factor, c, "lower" if lower else "upper", from_triangle(a, da, upper=not lower)[1])


@twin(scipy.linalg.cholesky)
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return _cholesky(np.atleast_2d(as_array(a)), lower, True, check_finite)


@twin(scipy.linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, bool]:
    return _cholesky(np.atleast_2d(as_array(a)), lower, False, check_finite), lower


def _permuted(p: Array, da: Tangent) -> Tangent:
    """P' dA. For one plain matrix, picking rows is enough."""
    return da[np.argmax(p, axis=0)] if type(p) is np.ndarray and p.ndim == 2 else p.swapaxes(-1, -2) @ da


def _lu_change(low: Array, up: Array, da: Tangent) -> tuple[Tangent, Tangent]:
    """From dA = dL U + L dU, for a matrix of any shape."""
    (m, n), k = da.shape[-2:], low.shape[-1]

    def over_low(rhs: Tangent) -> Tangent:
        return solved(lambda b: solve_triangular(low[..., :k, :], b, lower=True, check_finite=False), rhs)

    def over_up(rhs: Tangent) -> Tangent:
        return solved(lambda b: solve_triangular(up[..., :k], b, trans="T", check_finite=False), rhs.mT).mT

    rows, below = over_low(da[..., :k, :]), triangle(k, lower=True, strict=True)
    relative = over_up(rows[..., :k])
    dup = rows - relative.keep(below) @ up if n > k else relative.keep(~below) @ up
    dlow = over_up(da) - low @ relative.keep(~below) if m > k else low @ relative.keep(below)
    return dlow.keep(np.tri(m, k, -1, dtype=bool)), dup.keep(~np.tri(k, n, -1, dtype=bool))


@primitive
def _lu(a: Array, check_finite: bool) -> tuple[Array, Array, Array]:
    return scipy.linalg.lu(a, check_finite=check_finite)


@formula(_lu)
def _of_lu(ans: Any, a: Array, check_finite: bool, *, da: Tangent) -> Any:
    return (None, *_lu_change(ans[1], ans[2], _permuted(ans[0], da))) if a.size else None


@twin(scipy.linalg.lu)
def lu(
    a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Array, ...]:
    p, low, up = _lu(as_array(a), check_finite)
    if permute_l:
        return p @ low, up
    return np.argmax(p, axis=-1).astype(np.int32) if p_indices else p, low, up


@primitive
def _lu_factor(a: Array, check_finite: bool) -> tuple[Array, Array]:
    return scipy.linalg.lu_factor(a, check_finite=check_finite)


@formula(_lu_factor)
def _of_lu_factor(ans: Any, a: Array, check_finite: bool, *, da: Tangent) -> Any:
    if not a.size:
        return None
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    permuted = _permuted(permutation(value_of(ans[1]), m), da)

    def of_factors() -> Tangent:
        dlow, dup = _lu_change(*unpacked(ans[0]), permuted)
        return (dlow @ np.eye(k, n) if n > k else dlow) + (np.eye(m, k) @ dup if m > k else dup)

    return OfFactors(of_factors, ans[0], "lu", permuted), None


@twin(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    packed, pivots = _lu_factor(as_array(a), check_finite)
    return packed, value_of(pivots)
