"""Reading parts of a DiffArray, taking views of it, and writing into it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff.array.levels import clock
from udiff.array.state import Carrier, as_value, is_scalar, new, state_of, take_step, wrap
from udiff.boxes import Array, Box, as_operand, find_box, hollow, innermost, quiet, unravelled, value_of
from udiff.errors import DroppedDerivativeError
from udiff.rules.creation import converted, require_room
from udiff.rules.kinds import Step
from udiff.rules.views import indexing
from udiff.tangents.kernels import getitem
from udiff.tangents.parts import is_basic
from udiff.tangents.reordering import once_wide

_BOUNDS = {int, type(None)}
_INTEGERS = frozenset({int})
_SPANS = frozenset({slice, type(...)})
_SIMPLE = {int, type(None), type(...), np.intp, np.ndarray}


def _cleaned(key: Any) -> tuple[Any, ...]:
    """The key as a tuple of integers, slices and arrays with no DiffArray in it."""
    entries = key if type(key) is tuple else (key,)
    return tuple([k if type(k) in _SIMPLE else _cleaned_entry(k) for k in entries])


def _cleaned_entry(k: Any) -> Any:
    if type(k) is slice:
        bounds = (k.start, k.stop, k.step)
        return k if find_box(bounds) is None else slice(*(b if b is None else b.__index__() for b in bounds))
    if isinstance(k, (bool, np.bool_)):
        return np.asarray(k)
    if isinstance(k, (np.integer, int)):
        return int(k)
    k = value_of(as_operand(k))
    return k.astype(np.intp) if type(k) is np.ndarray and not k.size and k.dtype != bool else k


def get(array: Carrier, key: Any) -> Any:
    if type(key) is slice and type(key.start) in _BOUNDS and type(key.stop) in _BOUNDS and key.step is None:
        shape = hollow(array.shape)[key].shape
        return view(array, indexing(key, shape), shape)
    memory = array._memory
    entries = key if type(key) is tuple else (key,)
    if len(entries) == array.ndim and _INTEGERS.issuperset(map(type, entries)):  # one element
        key = entries
    elif is_basic(key := _cleaned(key)):
        shape = hollow(array.shape)[key].shape
        if shape or any(k is ... for k in key):
            return view(array, indexing(key if len(key) != 1 else key[0], shape), shape)
    if (
        memory is not None
        and memory.ledger is not None
        and array._by_position
        and (key is entries or find_box(key) is None)
    ):
        picked = memory.ledger.read(array._replayed(memory.ledger.sources)[key])
        return _handed_over(state_of(picked))
    value, tangent, level = array._state or array._read()
    value = getitem(value, key) if key else value[()]
    return _handed_over((value, tangent and once_wide(quiet().run(tangent.index, key, value.shape), value), level))


def _handed_over(state: Any) -> Any:
    value = state[0]
    return value if isinstance(value, np.generic) and value.dtype.kind not in "fc" else wrap(*state)


def view(array: Carrier, step: Step, shape: Any = None) -> Any:
    """The array that `step` leads to; `shape`, if known, spares settling pending writes."""
    if type(array) is Carrier.scalar_type:
        return wrap(*quiet().run(take_step, array._own_state(), step))
    memory = array._shared_memory()
    result = new(Carrier.array_type)
    if memory.ledger is None or shape is None:
        before = array._read()
        state = quiet().run(take_step, before, step)
        if step.may_copy and not _shares_memory(array, before[0], state[0], step):
            return wrap(*state)
        result._seen = (memory.version, state)
        result._shape, result._dtype = state[0].shape, state[0].dtype
    else:
        result._shape, result._dtype = shape, array._dtype
    result._state, result._born, result._memory = None, clock[0], memory
    result._steps = (array._steps, step)
    result._writeable = array._writeable and step.writeable
    result._by_position = array._by_position and step.by_position
    return result


def _shares_memory(array: Carrier, before: Array, after: Array, step: Step) -> bool:
    before, after = innermost(before), innermost(after)
    if type(before) is not np.ndarray:  # a duck array: decide as NumPy would for C order
        if array._steps is None or not array._by_position:
            return True
        before = array._replayed(array._shared_memory().positions)
        after = step.of_value(before)
    return bool(np.may_share_memory(before, after))


def put(array: Carrier, key: Any, value: Any) -> None:
    if not array._writeable:
        raise ValueError("assignment destination is read-only")
    entries = key if type(key) is tuple else (key,)
    if type(value) in (Carrier.scalar_type, float) and entries and _INTEGERS.issuperset(map(type, entries)):
        memory, piece = array._shared_memory(), np.float64(value) if type(value) is float else as_value(value._state)
        if array._steps is None and not memory.is_callers and piece.dtype == array._dtype:  # the usual `a[i] = b`
            return memory.write(entries, piece)
    key = _cleaned(key)
    if _is_own_part(array, key, value):  # the second half of `a[key] += b`
        return
    piece = _piece(value, array.dtype)
    memory = array._shared_memory()
    if memory.is_callers:
        if isinstance(piece, Carrier) and piece._has_derivative():
            raise DroppedDerivativeError(
                "This array shares its memory with a plain ndarray, which cannot hold a derivative. "
                "Write into a copy: np.array(a) in place of np.asarray(a)."
            )
        array._read()[0][key] = np.asarray(piece)
    elif not array._by_position:
        _put_component(array, key, piece)
    elif array._steps is None and (whole := _whole(array, key, piece)) is not None:
        memory.replace(state_of(whole), clock[0])
    else:
        if find_box(key) is not None:
            key = tuple(np.asarray(k) if isinstance(k, Box) else k for k in key)
        if (
            array._steps is not None
            and array._steps[0] is None
            and array._steps[1].key
            and len(key) == 1
            and key[0] is ...
        ):
            key = array._steps[1].key
        elif array._steps is not None:
            positions = array._replayed(memory.positions)[key]
            key = unravelled(positions, memory.shape) if memory.shape else np.asarray(positions.size > 0)
        memory.write(key, piece)


def _is_own_part(array: Carrier, key: tuple[Any, ...], value: Any) -> bool:
    if not isinstance(value, Carrier) or value._steps is None or value._memory is not array._memory:
        return False
    before, last = value._steps
    return before is array._steps and is_basic(key) and last.key == key


def _piece(value: Any, dtype: Any) -> Array:
    """What is written, cast and safe from later writes by its owner."""
    if type(value) is float and dtype == np.float64:
        return np.float64(value)
    value = as_operand(value) if dtype.kind in "fc" or find_box((value,)) is not None else value
    if isinstance(value, Carrier):
        if dtype.kind not in "fc" and value._has_derivative():
            require_room(value, dtype)
        value = as_value(value._own_state())
    if isinstance(value, np.ndarray) or not hasattr(value, "__array_function__"):
        copy = np.empty(np.shape(value), dtype)
        copy[...] = value
        return copy[()]
    if value.dtype != dtype:
        value = converted(value, dtype)
    return value if value.shape or is_scalar(value) else value[()]


def _whole(array: Carrier, key: tuple[Any, ...], piece: Array) -> Array:
    """The array's new contents if they follow in one step, as for `a[:] = b` and `a[mask] = 0`."""
    shape = array.shape
    if len(key) == 1 and getattr(key[0], "dtype", None) == bool and key[0].shape == shape and not piece.shape:
        return np.where(key[0], piece, array._frozen())
    if piece.ndim > len(shape) or not _SPANS.issuperset(map(type, key)):
        return None
    if hollow(shape)[key].shape != shape or any(type(k) is slice and (k.step or 1) < 0 for k in key):
        return None
    layout = innermost(array._memory.state[0]) if array._memory and array._memory.state else None
    order = "F" if isinstance(layout, np.ndarray) and layout.flags.fnc else "C"
    if piece.shape == shape != () and (not isinstance(innermost(piece), np.ndarray) or innermost(piece).flags[order]):
        return piece
    if math.prod(piece.shape) != 1 and any(
        n not in (1, m) for n, m in zip(piece.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"could not broadcast input array from shape {piece.shape} into shape {shape}")
    return converted(np.broadcast_to(piece, shape), piece.dtype, order)


def _put_component(array: Carrier, key: tuple[Any, ...], piece: Array) -> None:
    """Write through a view of the real or the imaginary parts of a complex array."""
    route = array._route()
    component = next(step for step in route if not step.by_position).of_value
    pairs = wrap(*array._shared_memory().settled())
    target = pairs
    for step in route:
        target = view(target, step) if step.by_position else target
    parts = {part: part(target).copy() for part in (np.real, np.imag)}
    parts[component][key] = piece
    target[...] = parts[np.real] + 1j * parts[np.imag]
    array._shared_memory().replace(pairs._own_state(), clock[0])
