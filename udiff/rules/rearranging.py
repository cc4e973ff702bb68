"""Functions that copy elements to new places: joining, picking, repeating and sorting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from udiff import tangents
from udiff.boxes import Array, Function, value_of
from udiff.rules.kinds import Arrays, Formula, Operand, Refused, Reused, composite, formula, named, register
from udiff.rules.views import along
from udiff.tangents import Tangent
from udiff.tangents.jacobians import csr_array, mended
from udiff.tangents.kernels import scatter


def _moving(func: Function, fills: bool = False) -> Formula:
    """The rule of a function that rearranges its first argument; with `fills`, among zeros."""

    def rule(ans: Array, a: Array, *args: Any, da: Tangent, **kwargs: Any) -> Tangent:
        if not fills:
            return da.move(lambda part: func(part, *args, **kwargs), ans.shape)
        labels = np.asarray(func(np.arange(1, a.size + 1).reshape(a.shape), *args, **kwargs))
        return da.reshape(-1)[labels - 1].keep(labels > 0) if a.size else tangents.zero(ans.shape)

    return Formula(rule)


for _func in named("roll tile repeat delete"):
    register(_moving(_func), _func)
for _func in named("diagflat resize"):
    register(_moving(_func, fills=True), _func)
register(Reused(), *named("append block column_stack dstack hstack vstack insert pad"))


@composite(np.diag, always=True)
def _diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return np.diagonal(v, k) if v.ndim == 2 else np.diagflat(v, k)


@formula(np.tril)
def _tril(ans: Array, m: Array, k: int = 0, *, dm: Tangent) -> Tangent:
    return dm.keep(np.tri(*ans.shape[-2:], k=k, dtype=bool))


@formula(np.triu)
def _triu(ans: Array, m: Array, k: int = 0, *, dm: Tangent) -> Tangent:
    return dm.keep(~np.tri(*ans.shape[-2:], k=k - 1, dtype=bool))


@formula(np.concatenate)
def _concatenate(
    ans: Array,
    arrays: Arrays,
    axis: Any = 0,
    out: None = None,
    *,
    darrays: Tangent,
    dtype: Any = None,
    casting: Any = None,
) -> Tangent:
    pieces: Any = darrays
    if axis is None:
        return tangents.concatenate([t and t.reshape(-1) for t in pieces], [(a.size,) for a in arrays], 0, ans.size)
    return tangents.concatenate(pieces, [a.shape for a in arrays], axis % ans.ndim, ans.size)


@composite(np.stack)
def _stack(arrays: Arrays, axis: int = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    if len({a.shape for a in arrays}) > 1:
        raise ValueError("all input arrays must have the same shape")
    key = along(axis, arrays[0].ndim + 1, None)
    return np.concatenate([a[key] for a in arrays], axis=axis, dtype=dtype, casting=casting)


@formula(np.where)
def _where(ans: Any, condition: Array, x: Operand = None, y: Operand = None, *, dx: Tangent, dy: Tangent) -> Tangent:
    chosen = condition if condition.dtype == bool else condition != 0
    return dx.keep(chosen) + dy.keep(~chosen)


@composite(np.clip)
def _clip(
    a: Array,
    a_min: Operand = None,
    a_max: Operand = None,
    out: None = None,
    *,
    min: Operand = None,
    max: Operand = None,
    **casting: Any,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low, **casting)
    return a if high is None else np.minimum(a, high, **casting)


@composite(np.take)
def _take(a: Array, indices: Array, axis: Any = None, out: None = None, mode: str = "raise") -> Array:
    a, axis = (a.reshape(-1), 0) if axis is None else (a, axis)
    if mode != "raise" or indices.dtype.kind not in "iu":
        indices = np.take(np.arange(a.shape[axis]), indices if indices.size else indices.astype(int), mode=mode)
    return a[along(axis, a.ndim, indices)]


def index_along(shape: Any, indices: Array, axis: int) -> tuple[Any, ...]:
    """The index by which `take_along_axis` reads and `put_along_axis` writes."""
    if len(shape) != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = list(np.indices(shape, sparse=True))
    key[normalize_axis_index(axis, len(shape))] = indices
    return tuple(key)


@composite(np.take_along_axis)
def _take_along_axis(arr: Array, indices: Array, axis: Any = -1) -> Array:
    arr, axis = (arr.reshape(-1), 0) if axis is None else (arr, axis)
    return arr[index_along(arr.shape, indices, axis)]


@composite(np.compress)
def _compress(condition: Array, a: Array, axis: Any = None, out: None = None) -> Array:
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@composite(np.extract)
def _extract(condition: Array, arr: Array) -> Array:
    return np.take(arr, np.flatnonzero(condition))


@composite(np.sort)
def _sort(
    a: Array, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, **options: Any
) -> Array:
    return np.take_along_axis(a, np.argsort(value_of(a), axis, "stable", order, **options), axis)


@composite(np.sort_complex)
def _sort_complex(a: Array) -> Array:
    return np.sort(a).astype(np.sort_complex(np.empty(0, a.dtype)).dtype)


@formula(np.partition)
def _partition(
    ans: Array, a: Array, kth: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, da: Tangent
) -> Tangent:
    # argpartition may arrange the rest otherwise than partition did, so match them by rank.
    a, da, axis = (a.reshape(-1), da.reshape(-1), 0) if axis is None else (a, da, axis)
    ranks = np.argsort(np.argsort(value_of(ans), axis, kind="stable"), axis)
    sources = np.take_along_axis(np.argsort(value_of(a), axis, kind="stable"), ranks, axis)
    return da[index_along(a.shape, sources, axis)]


@formula(scatter)
def _scatter(ans: Array, values: Array, index: Array, size: int, *, dvalues: Tangent) -> Tangent:
    width = math.prod(values.shape[1:])
    return dvalues.scatter(index[:, None] * width + np.arange(width), ans.size).reshape(ans.shape)


register(Refused("A sparse Jacobian cannot be differentiated again: leave out sparse=True inside."), mended, csr_array)
