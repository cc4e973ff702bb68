"""Sums, products, extremes and moments, and their running forms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from udiff import tangents
from udiff.boxes import Array, as_array, is_complex, is_moving, possibly, value_of
from udiff.rules.kinds import Operand, composite, formula
from udiff.rules.kinks import kink, unit
from udiff.rules.ufuncs import attains
from udiff.rules.views import along
from udiff.tangents import Tangent
from udiff.tangents.parts import collapsed


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def _masked(da: Tangent, where: Operand) -> Tangent:
    return da if where is True else da.keep(as_array(where).astype(bool))


def _count(shape: Any, axis: Any, where: Operand) -> Any:
    """How many elements each result of a reduction is made from, with its axes kept."""
    axes = axes_of(axis, len(shape))
    if where is True:
        return math.prod(shape[a] for a in axes)
    return np.sum(np.broadcast_to(where, shape), axis=axes, keepdims=True)


@formula(np.sum)
def _sum(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False,
    initial: Operand = None, where: Operand = True, *, da: Tangent, dinitial: Tangent,
) -> Tangent:  # fmt: skip
    total = _masked(da, where).sum(axis, keepdims)
    return total + dinitial if dinitial else total


@formula(np.mean)
def _mean(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False,
    *, where: Operand = True, da: Tangent,
) -> Tangent:  # fmt: skip
    return (_masked(da, where).sum(axis, keepdims=True) / _count(a.shape, axis, where)).reshape(ans.shape)


@formula(np.prod)
def _prod(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False,
    initial: Operand = None, where: Operand = True, *, da: Tangent, dinitial: Tangent,
) -> Tangent:  # fmt: skip
    axes = axes_of(axis, a.ndim)
    a = a if where is True else np.where(where, a, 1)
    total = (_masked(da, where) * _product_of_others(a, axes)).sum(axes, keepdims)
    return total * initial + dinitial * np.prod(a, axes, keepdims=keepdims) if dinitial else total


def _can_divide(product: Array) -> bool:
    """Whether a product kept every digit of its factors, so that one can be divided out again."""
    size = np.abs(value_of(product))
    return not is_moving(product) and not possibly(~((size >= np.finfo(size.dtype).tiny) & (size < np.inf)))


def _product_of_others(a: Array, axes: tuple[int, ...]) -> Array:
    product = np.prod(a, axes, keepdims=True)
    if _can_divide(product) or not a.size:
        return product / a
    last = range(-len(axes), 0)
    moved = np.moveaxis(a, axes, last)
    rows = moved.reshape((*moved.shape[: a.ndim - len(axes)], -1))
    ones = np.ones((*rows.shape[:-1], 1), a.dtype)
    before = np.cumprod(np.concatenate([ones, rows[..., :-1]], axis=-1), axis=-1)
    after = np.cumprod(np.concatenate([ones, rows[..., :0:-1]], axis=-1), axis=-1)[..., ::-1]
    return np.moveaxis((before * after).reshape(moved.shape), last, axes)


@formula(np.max, np.min, np.amax, np.amin, np.nanmax, np.nanmin)
def _extreme(
    ans: Array, a: Array, axis: Any = None, out: None = None, keepdims: bool = False,
    initial: Operand = None, where: Operand = True, *, da: Tangent, dinitial: Tangent,
) -> Tangent:  # fmt: skip
    axes = axes_of(axis, a.ndim)
    extreme = np.reshape(ans, collapsed(a.shape, axes))
    hits = attains(a, extreme) if where is True else attains(a, extreme) & where
    sharers = np.sum(hits, axis=axes, keepdims=True)
    if dinitial:
        from_initial = attains(initial, extreme)
        sharers = sharers + from_initial
    picked, tied = da.keep(hits), sharers > 1
    if is_moving(ans) and possibly(tied):
        picked = picked * kink(1.0, a - extreme, hits & tied)
    total = picked.sum(axes, keepdims=True)
    if dinitial:
        total = total + dinitial.keep(from_initial)
    return (total / np.maximum(sharers, 1) if possibly(tied) else total).reshape(ans.shape)


def _spread(a: Array, axis: Any, ddof: Any, where: Operand, mean: Operand, correction: Any) -> tuple[Array, Any]:
    """The deviations from the mean, and the degrees of freedom."""
    count = _count(a.shape, axis, where)
    if mean is None:
        mean = np.sum(a if where is True else np.where(where, a, 0), axis, keepdims=True) / count
    return a - mean, np.maximum(count - (ddof if correction is None else correction), 0)


def _along_deviations(slope: Array, da: Tangent, dmean: Tangent, axis: Any, where: Operand) -> Tangent:
    """The sum of slope * d(a - mean); the mean's own part cancels unless it was given."""
    change = _masked((da - dmean if dmean else da) * np.conjugate(slope), where).sum(axis, keepdims=True)
    return change.real if is_complex(slope) else change


@formula(np.var)
def _var(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, ddof: Any = 0, keepdims: bool = False,
    *, where: Operand = True, mean: Operand = None, correction: Any = None, da: Tangent, dmean: Tangent,
) -> Tangent:  # fmt: skip
    deviations, freedom = _spread(a, axis, ddof, where, mean, correction)
    return (_along_deviations(deviations, da, dmean, axis, where) * (2 / freedom)).reshape(ans.shape)


@formula(np.std)
def _std(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, ddof: Any = 0, keepdims: bool = False,
    *, where: Operand = True, mean: Operand = None, correction: Any = None, da: Tangent, dmean: Tangent,
) -> Tangent:  # fmt: skip
    deviations, freedom = _spread(a, axis, ddof, where, mean, correction)
    slope = unit(deviations, np.reshape(ans, collapsed(a.shape, axes_of(axis, a.ndim))))
    return (_along_deviations(slope, da, dmean, axis, where) / freedom).reshape(ans.shape)


@composite(np.nansum)
def _nansum(a: Array, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **kwargs: Any) -> Array:
    return np.sum(np.where(np.isnan(a), 0, a), axis, dtype, None, *args, **kwargs)


@composite(np.nanprod)
def _nanprod(a: Array, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **kwargs: Any) -> Array:
    return np.prod(np.where(np.isnan(a), 1, a), axis, dtype, None, *args, **kwargs)


@formula(np.cumsum)
def _cumsum(ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, *, da: Tangent) -> Tangent:
    return da.reshape(ans.shape).along(np.cumsum, axis or 0)


@formula(np.cumprod)
def _cumprod(ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, *, da: Tangent) -> Tangent:
    a, da, axis = a.reshape(ans.shape), da.reshape(ans.shape), (axis or 0) % ans.ndim
    if _can_divide(ans) or not a.size:
        return (da / a).along(np.cumsum, axis) * ans
    # With a zero factor there is no dividing: double the length of the partial products instead.
    reach = 1
    while reach < a.shape[axis]:
        head, early, late = (along(axis, a.ndim, s) for s in (slice(reach), slice(-reach), slice(reach, None)))
        pieces = [da[head], da[early] * a[late] + da[late] * a[early]]
        da = tangents.concatenate(pieces, [piece.shape for piece in pieces], axis, a.size)
        a = np.concatenate([a[head], a[early] * a[late]], axis=axis)
        reach *= 2
    return da
