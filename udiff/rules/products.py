"""Matrix products and contractions."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, hollow
from udiff.rules.kinds import Reused, composite, elementwise, formula, named, register
from udiff.rules.matrices import conjugate
from udiff.tangents import Tangent
from udiff.tangents.kernels import all_finite, finished, finite_matmul
from udiff.tangents.reordering import product

elementwise(finished, lambda ans, x: 1)


@formula(np.matmul, finite_matmul)
def _matmul(
    ans: Array,
    a: Array,
    b: Array,
    *,
    da: Tangent,
    db: Tangent,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
) -> Tangent:
    return product_rule(ans, a, b, None if da.is_zero else da, None if db.is_zero else db) or da @ b


def product_rule(ans: Array, a: Array, b: Array, da: Tangent | None, db: Tangent | None) -> Any:
    # An inf or a NaN in either matrix shows in their product, which is often the smaller to check.
    is_finite = ans.size > 0 and all_finite(ans)
    by_a = da and product(da, b, False, is_finite or all_finite(b), db is not None)
    if by_a and a is b and da is db and a.ndim == 1:
        return by_a * 2
    by_b = db and product(db, a, True, is_finite or all_finite(a), da is not None)
    return by_a.combine(1, by_b, 1, ans.shape) if by_a and by_b else by_a or by_b


@composite(np.dot)
def _dot(a: Array, b: Array, out: None = None) -> Array:
    if not a.ndim or not b.ndim:
        return a * b
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        np.dot(np.broadcast_to(0.0, a.shape), np.broadcast_to(0.0, b.shape))  # raises NumPy's message
    return a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))


@composite(np.inner)
def _inner(a: Array, b: Array) -> Array:
    return np.tensordot(a, b, (-1, -1))[()] if a.ndim and b.ndim else a * b


@composite(np.vdot)
def _vdot(a: Array, b: Array) -> Array:
    return conjugate(a.reshape(-1)) @ b.reshape(-1)


@composite(np.outer)
def _outer(a: Array, b: Array, out: None = None) -> Array:
    return a.reshape(-1, 1) * b.reshape(1, -1)


@composite(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Array, x2: Array, *, axis: int = -1, keepdims: bool = False, dtype: Any = None) -> Array:
    x1, x2 = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError(f"vecdot: the core dimensions {x1.shape[-1]} and {x2.shape[-1]} differ")
    if x1.ndim == x2.ndim == 1 and dtype is None:
        result = conjugate(x1) @ x2
    else:
        result = np.sum(np.conjugate(x1) * x2, axis=-1, dtype=dtype)
    return np.expand_dims(result, axis) if keepdims else result


@composite(*named("matvec"))
def _matvec(a: Array, x: Array, *, dtype: Any = None) -> Array:
    return np.matmul(a, x[..., None], dtype=dtype)[..., 0]


@composite(*named("vecmat"))
def _vecmat(x: Array, a: Array, *, dtype: Any = None) -> Array:
    return np.matmul(np.conjugate(x)[..., None, :], a, dtype=dtype)[..., 0, :]


@composite(np.trace)
def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None) -> Array:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


@formula(np.cross)
def _cross(
    ans: Array,
    a: Array,
    b: Array,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: Any = None,
    *,
    da: Tangent,
    db: Tangent,
) -> Tangent:
    if axis is not None:
        axisa = axisb = axisc = axis
    (a, da), (b, db) = _as_3_vectors(a, da, axisa), _as_3_vectors(b, db, axisb)
    ahead, behind = (..., np.array([1, 2, 0])), (..., np.array([2, 0, 1]))
    change = da[ahead] * b[behind] - da[behind] * b[ahead] + db[behind] * a[ahead] - db[ahead] * a[behind]
    if ans.ndim < change.ndim:  # of two plane vectors, only the third component is returned
        return change[..., 2]
    return change.transpose(np.moveaxis(hollow(tuple(range(ans.ndim))), -1, axisc).shape)


def _as_3_vectors(v: Array, dv: Tangent, axis: int) -> tuple[Array, Tangent]:
    axes = np.moveaxis(hollow(tuple(range(v.ndim))), axis, -1).shape
    v, dv = v.transpose(axes), dv.transpose(axes)
    if v.shape[-1] == 3:
        return v, dv
    padded, in_plane = (..., np.array([0, 1, 0])), np.array([True, True, False])
    return np.where(in_plane, v[padded], 0), dv[padded].keep(in_plane)


register(Reused(), np.tensordot, np.kron)
