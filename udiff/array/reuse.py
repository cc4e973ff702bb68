"""Run NumPy's own Python source on DiffArrays, for its exact values, keywords and errors.

NumPy is not changed. A copy of the function gets globals of its own, in which the conversions
and constructors that it calls are the ones that keep derivatives.
"""

from __future__ import annotations

import builtins
import functools
import itertools
import types
from typing import Any

import numpy as np

from udiff.array.building import array, asarray
from udiff.array.dispatch import Args, Keywords, apply, detached, evaluators, mapped, on_values, top_level
from udiff.array.state import Carrier
from udiff.boxes import Function, as_array, as_operand, find_box, hollow, innermost
from udiff.rules.callbacks import CallsBack
from udiff.rules.kinds import Reused, composite, rules


def looks_like(item: Any, kind: Any) -> bool:
    """`isinstance`, as it would answer for a DiffArray's value."""
    return isinstance(item, kind) or (isinstance(item, Carrier) and isinstance(innermost(item), kind))


class _Globals(dict[str, Any]):
    def __init__(self, original: dict[str, Any]) -> None:
        super().__init__(__builtins__={**vars(builtins), "isinstance": looks_like}, __name__=original["__name__"])
        self.original = original

    def __missing__(self, name: str) -> Any:
        self[name] = counterpart(self.original[name])
        return self[name]


class _Module:
    def __init__(self, original: types.ModuleType) -> None:
        self.__original = original

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, counterpart(getattr(self.__original, name)))
        return getattr(self, name)


class _Converter:
    """Stands in for NumPy's `_array_converter`, which turns arguments into arrays and results back."""

    def __init__(self, *items: Any) -> None:
        self.items = [as_operand(item) for item in items]
        self.has_pyscalars = any(type(item) in (int, float, complex) for item in items)
        self.scalar_input = tuple(np.isscalar(innermost(item)) for item in self.items)

    def __getitem__(self, i: int) -> Any:
        return asarray(self.items[i])

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> tuple[Any, ...]:
        keep = pyscalars == "preserve" or (pyscalars != "convert" and any(hasattr(x, "dtype") for x in self.items))
        return tuple(item if keep and not hasattr(item, "dtype") else asarray(item) for item in self.items)

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        kinds = [getattr(item, "dtype", item) for item in self.items]
        return np.result_type(*kinds, *filter(None, [extra_dtype]), *[0.0] * ensure_inexact)

    def wrap(self, array: Any, to_scalar: bool | None = None) -> Any:
        return array[()] if not array.shape and (all(self.scalar_input) if to_scalar is None else to_scalar) else array


@functools.cache
def _undispatched() -> dict[Any, Any]:
    """NumPy's source sometimes skips dispatch by calling a function's `__wrapped__`."""
    return {func.__wrapped__: func for func in rules if hasattr(func, "__wrapped__")}


def counterpart(item: Any) -> Any:
    """What one of NumPy's global names means in reused source."""
    if isinstance(item, types.ModuleType):
        return _Module(item) if item.__name__.startswith("numpy") else item
    if isinstance(item, type) and item.__name__ == "_array_converter":
        return _Converter
    if item is np.broadcast:  # the source asks it only for shapes
        return lambda *arrays: np.broadcast(*(hollow(as_array(a).shape) for a in arrays))
    if isinstance(item, (type, np.ufunc)) or not callable(item) or not _is_numpys(item):
        return item
    if item is np.isscalar:
        return lambda x: np.isscalar(innermost(x))
    item = _undispatched().get(item, item)
    if item in rules:
        return lambda *args, **kwargs: apply(item, args, kwargs)
    return rehosted(item) if isinstance(item, types.FunctionType) else item


def _is_numpys(func: Any) -> bool:
    return (getattr(func, "__module__", None) or "").startswith("numpy")


@functools.cache
def rehosted(func: Function) -> Function:
    source: Any = getattr(func, "__wrapped__", func)
    copy = types.FunctionType(
        source.__code__, _Globals(source.__globals__), source.__name__, source.__defaults__, source.__closure__
    )
    copy.__kwdefaults__ = source.__kwdefaults__
    return copy


def _reuse(rule: Reused, func: Function, args: Args, kwargs: Keywords) -> Any:
    result = rehosted(func)(*args, **kwargs)
    is_argument = isinstance(result, Carrier) and any(result is x for x in (*args, *kwargs.values()))
    return result if rule.always or is_argument else mapped(detached, result)


def _call_back(rule: CallsBack, func: Function, args: Args, kwargs: Keywords) -> Any:
    if rule.shortcut and (result := rule.shortcut(*args, **kwargs)) is not None:
        return result
    given = [*args, *kwargs.values()]
    nested = [item for items in given if isinstance(items, (list, tuple)) for item in items]
    if top_level(given) or any(map(callable, given + nested)):
        return _reuse(rule, func, args, kwargs)
    return on_values(None, func, args, kwargs)


@composite(np.fromiter, always=True, creates=True)
def _fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    """An iterator is a callback too: only its items tell whether there is a derivative."""
    items = list(itertools.islice(iter, count if count >= 0 else None))
    if find_box(items) is None:
        return array(np.fromiter(items, dtype, count))
    dtype = np.dtype(dtype)
    result = array(items, dtype.base)
    np.fromiter(np.zeros(result.shape), dtype, count)  # NumPy's own errors about the count and the shape
    return result


evaluators.update({Reused: _reuse, CallsBack: _call_back})
