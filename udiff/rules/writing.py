"""Functions that write into their first argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, as_array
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
        a[np.unravel_index(positions, a.shape)] = values
    elif positions.size:
        a[...] = values[-1]


def _cycled(values: Array, positions: Array) -> Array:
    return values.reshape(-1)[positions % values.size]


@composite(np.put, always=True)
def _put(a: Any, ind: Any, v: Array, mode: str = "raise") -> None:
    positions = np.take(np.arange(a.size), np.asarray(ind, np.intp).reshape(-1), mode=mode)
    if v.size:
        _write_flat(a, positions, _cycled(v, np.arange(positions.size)))


def _marked(a: Array, mask: Any) -> Array:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(as_array(mask))


@composite(np.place, always=True)
def _place(arr: Any, mask: Any, vals: Array) -> None:
    positions = _marked(arr, mask)
    if positions.size and not vals.size:
        raise ValueError("Cannot insert from an empty array!")
    np.put(arr, positions, vals)


@composite(np.putmask, always=True)
def _putmask(a: Any, mask: Any, values: Array) -> None:
    positions = _marked(a, mask)
    if values.size:
        _write_flat(a, positions, _cycled(values, positions))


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
