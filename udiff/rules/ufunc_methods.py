"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for any ufunc that has a rule."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape, hollow, is_moving, overridable, possibly
from udiff.rules import kinds
from udiff.rules.equivalents import following
from udiff.rules.kinds import Composite, Constant, Formula, Operand, Rule, formula
from udiff.rules.rearranging import index_along
from udiff.rules.reductions import axes_of, extreme_tangent, lanes
from udiff.rules.ties import shared, votes
from udiff.rules.ufuncs import attains
from udiff.tangents import Tangent
from udiff.tangents.kernels import scatter

_REDUCTIONS: dict[Any, Function] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}
_RUNNING: dict[Any, Function] = {np.add: np.cumsum, np.multiply: np.cumprod}
_EXTREMES = {np.maximum, np.minimum, np.fmax, np.fmin}
_ASSOCIATIVE = {np.logaddexp, np.logaddexp2, np.hypot}


def _in_type(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype)


def _reduce(ufunc: np.ufunc) -> Rule:
    def named_reduction(
        array: Array, axis: Any = 0, dtype: Any = None, out: None = None, *more: Any, **options: Any
    ) -> Array:
        options.update(zip(("keepdims", "initial", "where"), more, strict=False))
        if ufunc in _EXTREMES:
            return _REDUCTIONS[ufunc](_in_type(array, dtype), axis, **options)
        return _REDUCTIONS[ufunc](array, axis, dtype, **options)

    def folded(
        ans: Array, array: Array, axis: Any = 0, dtype: Any = None, out: None = None, keepdims: bool = False,
        initial: Operand = ufunc.identity, where: Operand = True,
    ) -> Array:  # fmt: skip
        def layers(x: Array) -> Array:
            return np.moveaxis(lanes(x, axes_of(axis, array.ndim)), -1, 0)

        items, included = layers(_in_type(array, dtype)), layers(np.broadcast_to(where, array.shape))
        if ufunc in _ASSOCIATIVE:
            items = items if where is True else np.where(included, items, ufunc.identity)
            where = True
            while len(items) > 1:
                half = len(items) // 2
                items = np.concatenate([ufunc(items[:half], items[half : 2 * half]), items[2 * half :]])
        total = initial
        for item, mask in zip(items, included, strict=False):
            step = item if total is None else ufunc(total, item)
            total = step if where is True else np.where(mask, step, total)
        return np.broadcast_to(total, items.shape[1:])

    if ufunc in _REDUCTIONS:
        return Composite(named_reduction)
    return Formula(_reduced_extreme) if ufunc in _EXTREMES else following(ufunc.reduce, folded)


def _reduced_extreme(
    ans: Array, array: Array, axis: Any = 0, dtype: Any = None, out: None = None, keepdims: bool = False,
    initial: Operand = None, where: Operand = True, *, darray: Tangent, dinitial: Tangent,
) -> Tangent:  # fmt: skip
    array = _in_type(array, dtype)
    return extreme_tangent(ans, array, axis, initial=initial, where=where, da=darray, dinitial=dinitial)


def _accumulate(ufunc: np.ufunc) -> Rule:
    def named_accumulation(array: Array, axis: Any = 0, dtype: Any = None, out: None = None) -> Array:
        ufunc.accumulate(np.empty((0,) * array.ndim), axis)  # it is stricter than cumsum about axes
        return _RUNNING[ufunc](array, _only(axis), dtype)

    def scanned(ans: Array, array: Array, axis: Any = 0, dtype: Any = None, out: None = None) -> Array:
        if not ans.size:
            return None
        a = np.moveaxis(_in_type(array, dtype), _only(axis), 0)
        if ufunc in _EXTREMES:
            a = _records(a, np.moveaxis(ans, _only(axis), 0))
        elif ufunc in _ASSOCIATIVE:
            reach = 1
            while reach < len(a):
                a, reach = np.concatenate([a[:reach], ufunc(a[:-reach], a[reach:])]), 2 * reach
        else:
            a = np.stack(list(itertools.accumulate(a, ufunc)))
        return np.moveaxis(a, 0, _only(axis))

    return Composite(named_accumulation) if ufunc in _RUNNING else following(ufunc.accumulate, scanned)


def _only(axis: Any) -> Any:
    """The one axis, which may have come as a tuple, or as None for a vector."""
    return axis[0] if isinstance(axis, tuple) else axis or 0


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
    leaders = index_along(a.shape, since, 0)
    if not possibly(hits & ~is_new):
        return da[leaders]
    total, sharers, reach = da.keep(hits), votes(hits, a, a[leaders]) if is_moving(a) else hits * 1.0, 1
    while reach < len(a):  # a running sum that starts anew at each record
        earlier, same_record = np.maximum(np.arange(len(a)) - reach, 0), steps - reach >= since
        total = total + total[earlier].keep(same_record)
        sharers = sharers + np.where(same_record, sharers[earlier], 0)
        reach *= 2
    return total / sharers


def _reduceat(ufunc: np.ufunc) -> Rule:
    def in_runs(ans: Array, array: Array, indices: Array, axis: Any = 0, dtype: Any = None, out: None = None) -> Array:
        if not ans.size:
            return None
        a, starts = np.moveaxis(_in_type(array, dtype), _only(axis), 0), np.asarray(indices, np.intp)
        lengths = np.maximum(np.diff(starts, append=len(a)), 1)
        if ufunc is np.add or ufunc in _EXTREMES:
            runs = np.repeat(np.arange(starts.size), lengths)
            items = a[np.arange(runs.size) + (starts + lengths - np.cumsum(lengths))[runs]]
            is_sum = ufunc is np.add
            totals = (
                scatter(items, runs, starts.size) if is_sum else shared(items, runs, np.moveaxis(ans, _only(axis), 0))
            )
        else:  # runs of one length are reduced together
            members = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
            blocks = [a[starts[group, None] + np.arange(lengths[group[0]])] for group in members]
            totals = np.concatenate([ufunc.reduce(block, 1, initial=None) for block in blocks])
            totals = totals[np.argsort(np.concatenate(members))]
        return np.moveaxis(totals, 0, _only(axis))

    return following(ufunc.reduceat, in_runs)


def _outer(ufunc: np.ufunc) -> Rule:
    def outer(a: Array, b: Array, **options: Any) -> Array:
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **options)

    return Composite(outer)


def _at(ufunc: np.ufunc) -> Rule:
    def at(a: Any, indices: Any, b: Operand = None) -> None:
        if (b is None) != (ufunc.nin == 1):
            raise ValueError(f"second operand {'needed for ufunc' if b is None else 'provided when ufunc is unary'}")
        shape = hollow(a.shape)[indices].shape
        if not a.ndim:
            a[...] = ufunc(a) if b is None else ufunc(a, b)
            return
        places, slots, counts = _targets(a.shape, indices, is_many=8 * math.prod(shape) > a.size)
        if b is None:
            for done in range(counts.max(initial=0)):
                key = np.unravel_index(places[counts > done], a.shape)
                a[key] = ufunc(a[key])
            return
        # Each element is reduced together with its updates, in their order.
        key, updates = np.unravel_index(places, a.shape), np.broadcast_to(b, shape).reshape(-1)
        items = np.concatenate([a[key], -updates if ufunc is np.subtract else updates])
        slots = np.concatenate([np.arange(places.size), slots])
        if ufunc in (np.add, np.subtract) and items.dtype.kind in "fc":
            a[key] = scatter(items, slots, places.size)
        elif places.size:
            reduceat = np.add.reduceat if ufunc is np.subtract else ufunc.reduceat
            a[key] = reduceat(items[np.argsort(slots, kind="stable")], np.cumsum(counts + 1) - counts - 1)

    return Composite(at, always=True)


def _targets(shape: Shape, indices: Any, is_many: bool) -> tuple[Array, Array, Array]:
    """The flat positions that `indices` reach, which of them each entry reaches, and how often each is reached."""
    if not is_many:
        coordinates = [np.asarray(np.broadcast_to(grid, shape)[indices]) for grid in np.indices(shape, sparse=True)]
        return np.unique(np.ravel_multi_index(coordinates, shape).ravel(), False, True, True)
    positions = np.ravel(np.arange(math.prod(shape)).reshape(shape)[indices])
    counts = np.bincount(positions)
    places = np.flatnonzero(counts)
    return places, (np.cumsum(counts > 0) - 1)[positions], counts[places]


_METHODS = {"reduce": _reduce, "accumulate": _accumulate, "reduceat": _reduceat, "outer": _outer, "at": _at}


def _method_rule(method: Any) -> Rule | None:
    ufunc = getattr(method, "__self__", None)
    if not isinstance(ufunc, np.ufunc) or method.__name__ not in _METHODS or (own := kinds.find(ufunc)) is None:
        return None
    return own if isinstance(own, Constant) and method.__name__ != "at" else _rule_for(ufunc, method.__name__)


@functools.cache
def _rule_for(ufunc: np.ufunc, method: str) -> Rule:
    return _METHODS[method](ufunc)


kinds.finders.append(_method_rule)
