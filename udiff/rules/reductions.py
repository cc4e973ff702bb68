"""Sums, products, extremes and moments, and their running forms."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from udiff import tangents
from udiff.boxes import Array, Function, Shape, as_array, is_complex, is_moving, possibly, value_of
from udiff.rules.equivalents import cast, in_type
from udiff.rules.kinds import Composite, Formula, Operand, Reused, composite, formula, named, register
from udiff.rules.kinks import unit
from udiff.rules.ties import votes
from udiff.rules.ufuncs import attains
from udiff.rules.views import along
from udiff.tangents import Tangent, linear_step
from udiff.tangents.parts import collapsed


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def lanes(a: Array, axes: tuple[int, ...]) -> Array:
    """`a` with `axes` joined into one last axis."""
    kept = [n for axis, n in enumerate(a.shape) if axis not in axes]
    return np.moveaxis(a, axes, range(-len(axes), 0)).reshape((*kept, math.prod(a.shape[axis] for axis in axes)))


def aligned(weights: Array, shape: Shape, axes: tuple[int, ...]) -> Array:
    """Weights for an array of `shape`, which were given for all of it or only along `axes`."""
    if weights.shape == shape:
        return weights
    along_axes = [n if axis in axes else 1 for axis, n in enumerate(shape)]
    return np.broadcast_to(weights.transpose(tuple(np.argsort(axes))).reshape(along_axes), shape)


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
    total = _masked(cast(da, a, ans), where).sum(axis, keepdims)
    return total + dinitial if dinitial else total


@formula(np.mean)
def _mean(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False,
    *, where: Operand = True, da: Tangent,
) -> Tangent:  # fmt: skip
    total = _masked(cast(da, a, ans), where).sum(axis, keepdims=True)
    return (total / _count(a.shape, axis, where)).reshape(ans.shape)


@formula(np.prod)
def _prod(
    ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False,
    initial: Operand = None, where: Operand = True, *, da: Tangent, dinitial: Tangent,
) -> Tangent:  # fmt: skip
    axes, (a, da) = axes_of(axis, a.ndim), in_type(a, da, ans.dtype)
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
    rows = lanes(a, axes)
    ones = np.ones((*rows.shape[:-1], 1), a.dtype)
    before = np.cumprod(np.concatenate([ones, rows[..., :-1]], axis=-1), axis=-1)
    after = np.cumprod(np.concatenate([ones, rows[..., :0:-1]], axis=-1), axis=-1)[..., ::-1]
    others = (before * after).reshape((*rows.shape[:-1], *(a.shape[axis] for axis in axes)))
    return np.moveaxis(others, range(-len(axes), 0), axes)


@formula(np.max, np.min, np.amax, np.amin, np.nanmax, np.nanmin)
def extreme_tangent(
    ans: Array, a: Array, axis: Any = None, out: None = None, keepdims: bool = False,
    initial: Operand = None, where: Operand = True, *, da: Tangent, dinitial: Tangent,
) -> Tangent:  # fmt: skip
    axes = axes_of(axis, a.ndim)
    extreme = np.reshape(ans, collapsed(a.shape, axes))
    hits = attains(a, extreme) if where is True else attains(a, extreme) & where
    if not ans.shape and not dinitial and type(hits) is np.ndarray and np.count_nonzero(hits) == 1:
        return da.index(tuple(map(int, np.unravel_index(hits.argmax(), a.shape))), ())
    sharers = np.sum(hits, axis=axes, keepdims=True)
    if dinitial:
        from_initial = attains(initial, extreme)
        sharers = sharers + from_initial
    total = da.keep(hits).sum(axes, keepdims=True)
    if dinitial:
        total = total + dinitial.keep(from_initial)
    if not possibly(sharers > 1):
        return total.reshape(ans.shape)
    if is_moving(ans):
        labels = np.arange(a.size).reshape(a.shape)
        first = np.min(np.where(hits, labels, a.size), axis=axes, keepdims=True)
        leader = np.sum(np.where(labels == first, a, 0), axis=axes, keepdims=True)
        leader = np.where(from_initial, initial, leader) if dinitial else leader
        sharers = np.sum(votes(hits, a, leader), axis=axes, keepdims=True) + (from_initial if dinitial else 0)
    return (total / sharers).reshape(ans.shape)


@composite(np.ptp)
def _ptp(a: Array, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@composite(*named("minmax"))
def _minmax(
    a: Array, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Operand = True
) -> tuple[Array, Array]:
    low, high = initial if isinstance(initial, tuple) else (initial, initial)
    return np.min(a, axis, None, keepdims, low, where), np.max(a, axis, None, keepdims, high, where)


def _spread(a: Array, axis: Any, ddof: Any, where: Operand, mean: Operand, correction: Any) -> tuple[Array, Any]:
    """The deviations from the mean, and the degrees of freedom."""
    count = _count(a.shape, axis, where)

    def centred(a: Array) -> Array:
        return a - np.sum(a if where is True else np.where(where, a, 0), axis, keepdims=True) / count

    # The second pass takes out the rounding of the mean, which is all there is between equal elements.
    return centred(centred(a)) if mean is None else a - mean, np.maximum(
        count - (ddof if correction is None else correction), 0
    )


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


def _present(a: Array, where: Operand) -> Array:
    present = ~np.isnan(value_of(a))
    return present if where is True else present & as_array(where).astype(bool)


def _skipping_nan(moment: Function) -> Formula:
    def rule(ans: Array, a: Array, *args: Any, where: Operand = True, **kwargs: Any) -> Tangent:
        return moment(ans, a, *args, where=_present(a, where), **kwargs)

    return Formula(functools.wraps(moment)(rule))


def _filling_nan(func: Function, neutral: int) -> Composite:
    def rule(a: Array, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **kwargs: Any) -> Array:
        gap = (None,) if args else ()  # Dask has keepdims in this place
        return func(np.where(np.isnan(a), neutral, a), axis, dtype, *gap, *args, **kwargs)

    return Composite(rule)


register(_skipping_nan(_mean), np.nanmean)
register(_skipping_nan(_var), np.nanvar)
register(_skipping_nan(_std), np.nanstd)
register(_filling_nan(np.sum, 0), np.nansum)
register(_filling_nan(np.prod, 1), np.nanprod)
register(_filling_nan(np.cumsum, 0), np.nancumsum)
register(_filling_nan(np.cumprod, 1), np.nancumprod)
register(Reused(), np.cumulative_sum, np.cumulative_prod)


@formula(np.cumsum)
def _cumsum(ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, *, da: Tangent) -> Tangent:
    return _running_sum(cast(da, a, ans).reshape(ans.shape), (axis or 0) % ans.ndim, ans)


def _running_sum(da: Tangent, axis: int, ans: Array) -> Tangent:
    def push(da: Tangent) -> Tangent:
        if da.all_finite():
            return da.along(np.cumsum, axis)
        # As a matrix product, the sum would carry an infinite entry back to earlier elements.
        return da.linear(lambda rows: np.cumsum(rows, axis=axis + 1))

    return linear_step(da, push, lambda weights: np.flip(np.cumsum(np.flip(weights, axis), axis), axis), ans)


@formula(np.cumprod)
def _cumprod(ans: Array, a: Array, axis: Any = None, dtype: Any = None, out: None = None, *, da: Tangent) -> Tangent:
    (a, da), axis = in_type(a.reshape(ans.shape), da.reshape(ans.shape), ans.dtype), (axis or 0) % ans.ndim
    if _can_divide(ans) or not a.size:
        return _running_sum(da / a, axis, ans) * ans
    # With a zero factor there is no dividing: double the length of the partial products instead.
    reach = 1
    while reach < a.shape[axis]:
        head, early, late = (along(axis, a.ndim, s) for s in (slice(reach), slice(-reach), slice(reach, None)))
        pieces = [da[head], da[early] * a[late] + da[late] * a[early]]
        da = tangents.concatenate(pieces, [piece.shape for piece in pieces], axis, a.size)
        a = np.concatenate([a[head], a[early] * a[late]], axis=axis)
        reach *= 2
    return da
