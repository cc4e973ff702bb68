"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for any ufunc that has a rule."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, hollow, overridable, possibly, value_of
from udiff.rules import kinds
from udiff.rules.kinds import Composite, Constant, Operand, Rule, formula
from udiff.rules.kinks import kink
from udiff.rules.rearranging import index_along
from udiff.rules.reductions import axes_of
from udiff.rules.ufuncs import attains
from udiff.rules.views import along
from udiff.tangents import Tangent
from udiff.tangents.kernels import scatter
from udiff.tangents.parts import collapsed

_REDUCTIONS: dict[Any, Function] = {np.add: np.sum, np.multiply: np.prod}
_EXTREMES: dict[Any, Function] = {np.maximum: np.max, np.minimum: np.min, np.fmax: np.nanmax, np.fmin: np.nanmin}
_RUNNING: dict[Any, Function] = {np.add: np.cumsum, np.multiply: np.cumprod}
_ASSOCIATIVE = {np.logaddexp, np.logaddexp2, np.hypot}


def _checked(method: Function, a: Array, *args: Any, **kwargs: Any) -> Any:
    """NumPy's own verdict on the arguments, from a stand-in with at most two elements an axis."""
    with np.errstate(all="ignore"):
        return method(np.ones([min(n, 2) for n in a.shape], a.dtype), *args, **kwargs)


def _reduce(ufunc: np.ufunc) -> Function:
    def reduce(
        a: Array, axis: Any = 0, dtype: Any = None, out: None = None, keepdims: bool = False, *more: Any, **options: Any
    ) -> Array:
        options.update(zip(("initial", "where"), more, strict=False))
        if ufunc in _REDUCTIONS:
            return _REDUCTIONS[ufunc](a, axis, dtype, keepdims=keepdims, **options)
        a = a if dtype is None else a.astype(dtype)
        if ufunc in _EXTREMES:
            return _EXTREMES[ufunc](a, axis, keepdims=keepdims, **options)
        initial, where = options.get("initial", ufunc.identity), options.get("where", True)
        _checked(ufunc.reduce, a, axis, where=where is True, **({} if initial is None else {"initial": 1.0}))
        axes = axes_of(axis, a.ndim)
        kept = tuple(n for i, n in enumerate(a.shape) if i not in axes)

        def layers(x: Array) -> Array:
            return np.moveaxis(x, axes, range(len(axes))).reshape((math.prod(a.shape[i] for i in axes), *kept))

        items, included = layers(a), layers(np.broadcast_to(where, a.shape))
        if ufunc in _ASSOCIATIVE and where is True:
            while len(items) > 1:
                half = len(items) // 2
                items = np.concatenate([ufunc(items[:half], items[half : 2 * half]), items[2 * half :]])
        total = initial
        for item, mask in zip(items, included, strict=False):
            step = item if total is None else ufunc(total, item)
            total = step if where is True else np.where(mask, step, total)
        total = total + np.zeros(kept, a.dtype)
        return np.reshape(total, collapsed(a.shape, axes)) if keepdims else total

    return reduce


def _accumulate(ufunc: np.ufunc) -> Function:
    def accumulate(a: Array, axis: int = 0, dtype: Any = None, out: None = None) -> Array:
        _checked(ufunc.accumulate, a, axis)
        if ufunc in _RUNNING:
            return _RUNNING[ufunc](a, axis, dtype)
        a = a if dtype is None else a.astype(dtype)
        if ufunc in _EXTREMES and a.size:
            a = np.moveaxis(a, axis, 0)
            return np.moveaxis(_records(a, ufunc.accumulate(value_of(a))), 0, axis)
        return np.stack(list(itertools.accumulate(np.moveaxis(a, axis, 0), ufunc)), axis) if a.size else a

    return accumulate


@overridable
def _records(a: Array, extremes: Array) -> Array:
    """`extremes`, as the running maximum or minimum of `a` along its first axis."""
    return extremes


@formula(_records)
def _shared_records(ans: Array, a: Array, extremes: Array, *, da: Tangent) -> Tangent:
    """Each record has the mean tangent of the elements that have attained it so far."""
    hits = attains(a, extremes)
    steps = np.arange(len(a)).reshape(-1, *[1] * (a.ndim - 1))
    is_new = np.concatenate([np.ones((1, *a.shape[1:]), bool), ~attains(extremes[1:], extremes[:-1])])
    since = np.maximum.accumulate(np.where(is_new, steps, 0))
    if not possibly(hits & ~is_new):
        return da[index_along(a.shape, since, 0)]
    total, sharers, reach = da.keep(hits), hits * 1.0, 1
    while reach < len(a):  # a running sum that starts anew at each record
        earlier, same_record = np.maximum(np.arange(len(a)) - reach, 0), steps - reach >= since
        total, sharers = total + total[earlier].keep(same_record), sharers + sharers[earlier] * same_record
        reach *= 2
    return total * kink(1 / sharers, a - ans, hits & (sharers > 1))


def _reduceat(ufunc: np.ufunc) -> Function:
    def reduceat(a: Array, indices: Any, axis: int = 0, dtype: Any = None, out: None = None) -> Array:
        length = a.shape[axis]
        starts = np.minimum.reduceat(np.arange(length), indices)
        stops = np.maximum(np.append(starts[1:], length), starts + 1)
        if ufunc is not np.add or not starts.size:
            runs = [a[along(axis, a.ndim, slice(*run))] for run in zip(starts, stops, strict=True)]
            return (
                np.stack([ufunc.reduce(run, axis, dtype) for run in runs], axis)
                if runs
                else a[along(axis, a.ndim, starts)]
            )
        segments = np.repeat(np.arange(starts.size), stops - starts)
        picked = np.arange(segments.size) + (stops - np.cumsum(stops - starts))[segments]
        sums = scatter(np.moveaxis(a, axis, 0)[picked], segments, starts.size)
        return np.moveaxis(sums, 0, axis).astype(dtype or a.dtype)

    return reduceat


def _outer(ufunc: np.ufunc) -> Function:
    def outer(a: Array, b: Array, **options: Any) -> Array:
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **options)

    return outer


def _at(ufunc: np.ufunc) -> Function:
    def at(a: Any, indices: Any, b: Operand = None) -> None:
        hollow(a.shape)[indices]
        grids = np.indices(a.shape, sparse=True)
        coordinates = [np.asarray(np.broadcast_to(grid, a.shape)[indices]) for grid in grids]
        if not coordinates:
            a[...] = ufunc(a) if b is None else ufunc(a, b)
            return
        places, slots = np.unique(np.ravel_multi_index(coordinates, a.shape).ravel(), return_inverse=True)
        operands = [] if b is None else [np.broadcast_to(b, coordinates[0].shape).reshape(-1)]
        if ufunc in (np.add, np.subtract):
            key = np.unravel_index(places, a.shape)
            a[key] = ufunc(a[key], scatter(operands[0], slots, places.size))
            return
        # Each round applies one more of the updates to every element that still has any.
        waiting = np.arange(slots.size)
        while waiting.size:
            firsts = np.unique(slots[waiting], return_index=True)[1]
            key = np.unravel_index(places[slots[waiting[firsts]]], a.shape)
            a[key] = ufunc(a[key], *(operand[waiting[firsts]] for operand in operands))
            waiting = np.delete(waiting, firsts)

    return at


_METHODS = {"reduce": _reduce, "accumulate": _accumulate, "reduceat": _reduceat, "outer": _outer, "at": _at}


def _method_rule(method: Any) -> Rule | None:
    ufunc = getattr(method, "__self__", None)
    if not isinstance(ufunc, np.ufunc) or method.__name__ not in _METHODS or (own := kinds.find(ufunc)) is None:
        return None
    if method.__name__ == "at":
        return Composite(_at(ufunc), always=True)
    return own if isinstance(own, Constant) else Composite(_METHODS[method.__name__](ufunc))


kinds.finders.append(_method_rule)
