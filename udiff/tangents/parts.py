"""Moves on a *part*: an array with a leading axis of slots whose other axes broadcast to a shape.

Axes of length 1 stay unexpanded wherever the move allows it.
"""

import functools
import math
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape
from udiff.tangents.kernels import expand, getitem, total
from udiff.tangents.policy import WIDE, require_memory

ALL = slice(None)
_BASIC = {slice, int, type(None), type(...), *(np.dtype(code).type for code in np.typecodes["AllInteger"])}


def is_basic(key: tuple[Any, ...]) -> bool:
    """Whether `key` selects a view."""
    return _BASIC.issuperset(map(type, key))


def full(part: Array, shape: Shape) -> Array:
    return expand(part, (part.shape[0], *shape))


def lifted(part: Array, ndim: int) -> Array:
    """The part with new axes of length 1 after its slots, for a value of `ndim` axes."""
    missing = ndim + 1 - part.ndim
    return part.reshape((part.shape[0], *(1,) * missing, *part.shape[1:])) if missing else part


def as_part(factor: Array, ndim: int) -> Array:
    missing = ndim + 1 - len(factor.shape)
    return factor[(None,) * missing] if missing else factor


def _is_uniform(part: Array, shape: Shape) -> bool:
    return part.size == part.shape[0] and 0 not in shape and part.shape[1:] != shape


def _uniform(part: Array, shape: Shape) -> Array:
    return part.reshape((part.shape[0], *(1,) * len(shape)))


def index(part: Array, key: tuple[Any, ...], shape: Shape, new_shape: Shape) -> Array:
    if _is_uniform(part, shape):
        return _uniform(part, new_shape)
    if is_basic(key):
        return part[(ALL, *(key if part.shape[1:] == shape else _unexpanded(key, part.shape[1:], shape)))]
    part = full(part, shape)
    if part.shape[0] > WIDE and math.prod(new_shape) > math.prod(shape) and type(part) is np.ndarray:
        require_memory(math.prod(new_shape), part.shape[0])
    if part.shape[0] == 1 and shape:
        if len(key) == 1 and len(shape) == 2 and _picks_rows_of_table(part, key[0]):
            return part[0].T.take(key[0], axis=1).T[None]  # each column stays in one piece
        return getitem(part[0], key).reshape((1, *new_shape))
    # With the slots last, NumPy cannot put the axes of separated index arrays before them.
    key = (*key, ALL) if any(k is ... for k in key) else (*key, ..., ALL)
    picked = getitem(part.transpose((*range(1, part.ndim), 0)), key)
    return picked.transpose((len(new_shape), *range(len(new_shape))))


def _picks_rows_of_table(part: Array, rows: Any) -> bool:
    is_list = type(rows) is np.ndarray and rows.ndim == 1 and rows.dtype.kind == "i"
    return is_list and type(part) is np.ndarray and part.shape[2] <= WIDE < part.shape[1] <= 4 * rows.size


def _unexpanded(key: tuple[Any, ...], stored: Shape, shape: Shape) -> list[Any]:
    adapted, axis = [], 0
    for k in key:
        if k is ...:
            axis += len(shape) - sum(other is not None for other in key) + 1
        elif k is not None:
            if stored[axis] != shape[axis]:
                k = ALL if type(k) is slice else 0
            axis += 1
        adapted.append(k)
    return adapted


def move(part: Array, rearrange: Function, shape: Shape, new_shape: Shape, positions: Function) -> Array:
    """Apply a function that only rearranges elements; `positions()` is where each comes from."""
    if _is_uniform(part, shape):
        return _uniform(part, new_shape)
    part = full(part, shape)
    if part.shape[0] == 1 and shape:
        return rearrange(part[0]).reshape((1, *new_shape))
    flat = part.reshape((part.shape[0], math.prod(shape)))
    return np.take(flat, positions().reshape(-1), axis=1).reshape((part.shape[0], *new_shape))


def reshape(part: Array, shape: Shape, new_shape: Shape) -> Array:
    slots, stored = part.shape[0], part.shape[1:]
    if stored == shape or 0 in shape:
        return full(part, shape).reshape((slots, *new_shape))
    needed, result = _regroup(stored, shape, new_shape)
    return full(part, needed).reshape((slots, *result))


@functools.lru_cache(maxsize=1024)
def _regroup(stored: Shape, shape: Shape, new_shape: Shape) -> tuple[Shape, Shape]:
    """How far a part must expand for a reshape, and its shape afterwards."""
    needed, result = list(stored), [1] * len(new_shape)
    old_axes = [axis for axis, n in enumerate(shape) if n > 1]
    new_axes = [axis for axis, n in enumerate(new_shape) if n > 1]
    while old_axes:
        old, new = [old_axes.pop()], [new_axes.pop()]
        while gap := math.prod(shape[a] for a in old) - math.prod(new_shape[a] for a in new):
            if gap < 0:
                old.append(old_axes.pop())
            else:
                new.append(new_axes.pop())
        if any(stored[axis] > 1 for axis in old):
            for axis in old:
                needed[axis] = shape[axis]
            for axis in new:
                result[axis] = new_shape[axis]
    return tuple(needed), tuple(result)


def transpose(part: Array, axes: tuple[int, ...]) -> Array:
    return part.transpose((0, *(axis + 1 for axis in axes)))


def summed(part: Array, axes: tuple[int, ...], shape: Shape) -> tuple[int, Array]:
    """The sum over `axes` as `(count, part)`: an unexpanded axis only multiplies the count."""
    stored = tuple(axis + 1 for axis in axes if part is not None and part.shape[axis + 1] != 1)
    return math.prod(shape[axis] for axis in axes if axis + 1 not in stored), total(part, stored)


def collapsed(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape))
