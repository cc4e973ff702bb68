"""`debug_nans`: stop at the first NaN."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from udiff.array import levels
from udiff.array.state import Carrier
from udiff.boxes import Array, frozen, is_moving, quiet, value_of
from udiff.rules import kinds
from udiff.rules.callbacks import CallsBack
from udiff.tangents import Tangent
from udiff.tangents.kernels import scatter
from udiff.teaching.formulas import short_name
from udiff.teaching.pictures import brief, number
from udiff.teaching.watching import Operation, leaves, watching


def debug_nans() -> contextlib.AbstractContextManager[None]:
    """Raise `FloatingPointError` at the first operation whose value or tangent turns NaN.

    The message gives the operation, its arguments and the line. Use it as
    `with udiff.debug_nans():`. It sees the calling thread's operations on DiffArrays, those in a
    branch that `np.where` later drops included. A constant NaN, such as a placeholder, passes
    until it enters a result that has a derivative.
    """
    return watching(_inspect)


def _inspect(operation: Operation) -> Any:
    if operation.func is operator.setitem:  # it makes no new number
        return operation.run()
    args = operation.args
    if "out" in operation.kwargs:
        args = tuple(frozen(x) if isinstance(x, Carrier) else x for x in args)
    result = operation.run(watched=isinstance(kinds.find(operation.func), CallsBack))
    for array in leaves(result):
        if isinstance(array, Carrier) and (problem := quiet().run(_problem, array, args)):
            name = "indexing" if operation.func is operator.getitem else short_name(operation.func)
            raise FloatingPointError(f"{problem.format(name)}\nIt is on {operation.place}")
    return result


def _problem(array: Carrier, args: tuple[Any, ...]) -> str | None:
    """What is wrong with a result, with a gap for the operation's name."""
    given = [x for x in leaves(args) if isinstance(x, (Carrier, np.ndarray, np.generic, float, int, complex))]
    if (at := _nan_at(array._value())) is not None:
        if not any(_nan_at(value_of(x)) is not None for x in given):
            return f"The value of {{}} turned NaN{_circumstances(array, at, given)}."
        if is_moving(array):
            return f"The value of {{}} is NaN{_circumstances(array, at, given)}. That NaN came in with an argument."
    elif (at := _nan_in_tangents(array)) is not None:
        is_new = not any(isinstance(x, Carrier) and _nan_in_tangents(x) is not None for x in given)
        why = "The slope is infinite or undefined there." if is_new else "That NaN came in with an argument."
        return f"The tangent of {{}} {'turned' if is_new else 'is'} NaN{_circumstances(array, at, given)}. {why}"
    return None


def _circumstances(array: Carrier, at: int, given: list[Any]) -> str:
    index = tuple(map(int, np.unravel_index(at, array.shape)))
    values = [np.asarray(x) if np.isscalar(x) else value_of(x) for x in given[:3]]
    shown = [number(x[index]) if type(x) is np.ndarray and x.shape == array.shape else brief(x) for x in values]
    return (f" at index {list(index)}" if index else "") + (f", given {' and '.join(shown)}" if shown else "")


def _nan_at(value: Array) -> int | None:
    """The flat position of the first NaN. Lazy arrays are not computed to find one."""
    if isinstance(value, (float, complex)) or (
        isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "fc"
    ):
        found = np.flatnonzero(np.isnan(value))
        return int(found[0]) if found.size else None
    return None


def _nan_in_tangents(array: Array) -> int | None:
    """The flat position of an element with a NaN derivative of any order."""
    if not isinstance(value_of(array), (np.ndarray, np.generic)):
        return None
    while isinstance(array, Carrier):
        array, tangent, level = array._state or array._read()
        if level and level % levels.FRAME != levels.UNKNOWN and not tangent.all_finite():
            rows, entries = _entries(tangent)
            for at in (_nan_at(value_of(entries)), _nan_in_tangents(entries)):
                if at is not None:
                    return int(rows[at])
    return None


def _entries(tangent: Tangent) -> tuple[Array, Array]:
    """Rows and values, with repeated entries added up, since inf - inf only shows then."""
    rows, columns, values = tangent.stored().triplets()
    places, index = np.unique(np.stack([rows, columns]), axis=1, return_inverse=True)
    return places[0], scatter(values, index.reshape(-1), places.shape[1])
