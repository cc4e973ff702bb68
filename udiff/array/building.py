"""`array` and `asarray`: DiffArrays from nested lists, object arrays and other arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff import tangents
from udiff.array.state import Carrier, as_value, borrow, wrap
from udiff.boxes import Array, Box, as_array, find_box, innermost, value_of
from udiff.rules.creation import converted
from udiff.rules.kinds import composite

_NUMBERS = frozenset({float, int, np.float64})
_SEQUENCES = frozenset({list, tuple})


def gathered(items: Any, dtype: Any = None) -> Any:
    """The DiffArray for a nested list of arrays and numbers, and of what `dtype` makes numbers of."""
    if type(items) is np.ndarray:  # of objects
        return gathered(items.tolist(), dtype) if items.ndim else wrap(as_array(items.item()))
    scalars = _from_table(items)
    if scalars is not None:
        return scalars
    rows = [_row(item, dtype) for item in items]
    if len({row.shape for row in rows}) > 1:
        raise ValueError("setting an array element with a sequence. The requested array has an inhomogeneous shape.")
    return wrap(np.stack(rows))


def _row(item: Any, dtype: Any) -> Array:
    if dtype is not None and isinstance(item, (list, tuple)):
        return array(item, dtype)
    row = as_array(item)
    return row if dtype is None or row.dtype.kind in "fciub" else row.astype(dtype)


def _from_table(items: Any) -> Any:
    """`from_scalars` for lists nested to one depth."""
    shape: tuple[int, ...] = (len(items),)
    while items and type(items[0]) in _SEQUENCES:
        rows, width, items = items, len(items[0]), []
        for row in rows:
            if type(row) not in _SEQUENCES or len(row) != width:
                return None
            items += row
        shape += (width,)
    return from_scalars(items, shape)


def quickly(func: Any, items: Any) -> Any:
    """`func(items)` for the usual way to make an array from scalars, or else None."""
    if type(items) not in _SEQUENCES or not items:
        return None
    return _from_table(items) if func is not np.stack else from_scalars(items, (len(items),))


def from_scalars(items: Any, shape: tuple[int, ...]) -> Any:
    """The DiffArray of `shape` with these elements, or None unless all are scalars."""
    scalar_type, top = Carrier.scalar_type, 0
    values, parts, is_plain = [], [], True
    for value in items:
        tangent = None
        if type(value) is scalar_type:
            value, tangent, level = value._state  # type: ignore[misc]
            if level != top and level:
                if top:
                    return _from_mixed_levels(items, shape)
                top = level
        if type(value) not in _NUMBERS and not isinstance(value, (np.number, complex)):
            if not isinstance(value, Box) or value.shape or type(value) is Carrier.array_type:  # type: ignore[attr-defined]
                return None
            is_plain = False
        values.append(value)
        parts.append(tangent)
    joined = np.array(values) if is_plain else as_array(values)
    joined = joined if len(shape) == 1 else joined.reshape(shape)
    return wrap(joined, tangents.assemble(parts, shape, len(parts)) if top else None, top)


def _from_mixed_levels(items: Any, shape: tuple[int, ...]) -> Any:
    if any(np.ndim(item) for item in items):
        return None
    states = [item._own_state() if isinstance(item, Carrier) else (item, None, 0) for item in items]
    top = max(level for _, _, level in states)
    values = as_array([state[0] if state[2] == top else as_value(state) for state in states])
    parts = [tangent if level == top else None for _, tangent, level in states]
    return wrap(values.reshape(shape), tangents.assemble(parts, shape, len(parts)), top)


def holds_numbers(value: Any) -> bool:
    """Whether a result can be the value of a DiffArray."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "fciu"
    return hasattr(value, "__array_function__") and not isinstance(value, (np.ndarray, Carrier))


@composite(np.array, always=True, creates=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
    **options: Any,
) -> Any:
    if dtype is not None and not isinstance(object, Box) and np.dtype(dtype).kind == "O":
        return np.array(object, dtype, copy=copy, order=order, subok=subok, ndmin=ndmin, **options)
    if find_box((object,)) is None:
        if isinstance(object, (np.ndarray, np.generic)) or not holds_numbers(object):
            made = np.array(object, dtype, copy=copy, order=order, subok=subok, ndmin=ndmin, **options)
            if find_box((made,)) is None:
                is_new = (
                    copy
                    or isinstance(object, (list, tuple))
                    or (made.flags.owndata and made is not object and not hasattr(object, "__array__"))
                )
                is_new = is_new or (
                    isinstance(object, (np.ndarray, np.generic)) and not np.may_share_memory(made, object)
                )
                return made if not holds_numbers(made) else wrap(made) if is_new else borrow(made)
            object = made
        else:
            object = wrap(object)
    is_new = not isinstance(object, Carrier)
    result: Any = wrap(object) if isinstance(object, Box) and is_new else gathered(object, dtype) if is_new else object
    if dtype is None and not ndmin and order in ("K", None) and (is_new or not copy) and result.shape:
        return result
    if dtype is not None and np.dtype(dtype).kind == "O":
        return np.array(_objects(result), order=order, ndmin=ndmin)
    dtype, order = result.dtype if dtype is None else np.dtype(dtype), order or "K"
    if type(result) is Carrier.scalar_type:
        result, is_new = result[...], True  # type: ignore[index]
        result.__class__ = Carrier.array_type  # a duck array cannot tell the two apart
    layout = innermost(result)
    misfits = dtype != result.dtype or (order in "CF" and isinstance(layout, np.ndarray) and not layout.flags[order])
    if copy is False and (misfits or is_new):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if misfits or (copy and not is_new):
        result = converted(result, dtype, order)
    return result.reshape((1,) * (ndmin - result.ndim) + result.shape) if ndmin > result.ndim else result


def _objects(source: Any) -> Array:
    if not source._is_moving() and not isinstance(source._value(), Box):
        return np.asarray(source._value(), object)
    result = np.empty(source.shape, object)
    for index in np.ndindex(source.shape):
        result[index] = source[index]
    return result


@composite(np.asarray, always=True, creates=True)
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    return array(a, dtype, copy=copy, order=order)


@composite(np.asanyarray, always=True, creates=True)
def _asanyarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    return array(a, dtype, copy=copy, order=order, subok=True)


@composite(np.ascontiguousarray, always=True, creates=True)
def _ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@composite(np.asfortranarray, always=True, creates=True)
def _asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@composite(np.may_share_memory, np.shares_memory, always=True)
def _shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    if not any(isinstance(x, Carrier) and not x._is_callers for x in (a, b)):
        return bool(np.shares_memory(value_of(a), value_of(b)))
    if a is b or not all(isinstance(x, Carrier) and x._memory for x in (a, b)) or a._memory is not b._memory:
        return a is b
    return bool(np.shares_memory(a._replayed(a._memory.positions), b._replayed(a._memory.positions)))
