"""Products with a constant matrix of `scipy.sparse`, which keep a sparse tangent sparse."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import numpy as np

from udiff.boxes import Array, overridable
from udiff.rules.kinds import formula
from udiff.tangents import Tangent, kernels, linear_step, merging
from udiff.tangents.copies import counted


def is_asking_to_defer(caller: FrameType) -> bool:
    """Whether this is SciPy's `A @ x`, which defers to `x` only if that converts to a 0-d object array."""
    return caller.f_code.co_name == "_matmul_dispatch" and caller.f_globals["__name__"].startswith("scipy.sparse.")


def sparse_operator(ufunc: Any, x: Array, other: Any, reflected: bool) -> Any:
    """`x @ other`, or `other @ x` if `reflected`; NotImplemented unless `other` is a sparse matrix."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not sparse.issparse(other):
        return NotImplemented
    if ufunc is not np.matmul and not (ufunc is np.multiply and sparse.isspmatrix(other) and x.ndim):
        return NotImplemented
    if x.ndim not in (1, 2) or other.ndim > 2:
        raise ValueError(f"A product with a sparse matrix takes one or two axes, not {x.shape} and {other.shape}.")
    if other.ndim == 1:
        return other.toarray() @ x if reflected else x @ other.toarray()
    return sparse_product(other, x) if reflected else sparse_product(other.T, x.T).T


@overridable
def sparse_product(matrix: Any, x: Array) -> Array:
    if type(x) is np.ndarray:
        return matrix @ x
    if matrix.shape[1] != x.shape[0]:
        raise ValueError(f"matmul: dimension mismatch between {matrix.shape} and {x.shape}")
    entries = matrix.tocoo()
    products = x[entries.col] * (entries.data if x.ndim == 1 else entries.data[:, None])
    return kernels.scatter(products, entries.row, matrix.shape[0]).astype(products.dtype)


@formula(sparse_product)
def _sparse_product(ans: Array, matrix: Any, x: Array, *, dx: Tangent) -> Tangent:
    if not dx.is_reorderable:
        return _pushed(ans, matrix, x, dx)
    kept = counted(matrix.copy())
    return linear_step(dx, lambda dx: _pushed(ans, kept, x, dx), lambda w: sparse_product(kept.T, w), ans)


def _pushed(ans: Array, matrix: Any, x: Array, dx: Tangent) -> Tangent:
    def all_directions(data: Array) -> Array:
        side_by_side = np.moveaxis(data, 0, -1)
        products = sparse_product(matrix, side_by_side.reshape((len(x), -1)))
        return np.moveaxis(products.reshape((*ans.shape, len(data))), -1, 0)

    entries = matrix.tocoo()
    if x.size and merging.prefers_dense_product(dx.stored()) and kernels.all_finite(entries.data):
        return dx.linear(all_directions)
    columns = dx[:, None] if x.ndim == 1 else dx
    width = columns.shape[1]
    targets = entries.row.astype(np.intp)[:, None] * width + np.arange(width)
    return (columns[entries.col] * entries.data[:, None]).scatter(targets, ans.size).reshape(ans.shape)
