"""Functions that write into their first argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, unravelled, value_of
from udiff.rules.creation import require_room
from udiff.rules.kinds import Operand, composite
from udiff.rules.rearranging import index_along


def require_casting(value: Operand, dtype: Any, casting: Any, action: str) -> None:
    source = np.result_type(value, dtype) if isinstance(value, (int, float, complex)) else value.dtype
    if not np.can_cast(source, dtype, casting):
        raise TypeError(f"Cannot cast {action} from {source!r} to {dtype!r} with casting rule {casting!r}")


@composite(np.copyto, always=True)
def _copyto(dst: Any, src: Operand, casting: Any = "same_kind", where: Operand = True) -> None:
    require_casting(src, dst.dtype, casting, "array data")
    dst[...] = src if where is True else np.where(where, src, dst)


def _write_flat(a: Array, positions: Array, values: Array) -> None:
    if a.ndim:
        a[unravelled(positions, a.shape)] = values
    elif positions.size:
        a[...] = values[-1]


@composite(np.put, always=True)
def _put(a: Any, ind: Any, v: Array, mode: str = "raise") -> None:
    positions = np.take(np.arange(a.size), np.asarray(ind, np.intp).reshape(-1), mode=mode)
    if v.size:
        _write_flat(a, positions, np.resize(v, positions.size))


def _marks(a: Array, mask: Array) -> Array:
    if mask.size != a.size:
        raise ValueError("mask and data must be the same size")
    return value_of(mask).reshape(a.shape)


@composite(np.place, always=True)
def _place(arr: Any, mask: Array, vals: Array) -> None:
    positions = np.flatnonzero(_marks(arr, mask))
    if positions.size and not vals.size:
        raise ValueError("Cannot insert from an empty array!")
    np.put(arr, positions, vals)


@composite(np.putmask, always=True)
def _putmask(a: Any, mask: Array, values: Array) -> None:
    marks = _marks(a, mask)
    require_room(values, a.dtype)
    if values.size:
        a[...] = np.where(marks, np.resize(values, a.shape).astype(a.dtype), a)


@composite(np.put_along_axis, always=True)
def _put_along_axis(arr: Any, indices: Array, values: Operand, axis: Any) -> None:
    if axis is None:
        np.put(arr, indices, np.broadcast_to(values, indices.shape))
    else:
        arr[index_along(arr.shape, indices, axis)] = values


@composite(np.fill_diagonal, always=True)
def _fill_diagonal(a: Any, val: Array, wrap: bool = False) -> None:
    marks = np.zeros(a.shape, bool)
    np.fill_diagonal(marks, True, wrap)
    np.put(a, np.flatnonzero(marks), val)
