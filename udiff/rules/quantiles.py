"""Medians and quantiles: weighted means of two order statistics, whose ties share equally."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, Function, as_array, is_moving, overridable, possibly, value_of
from udiff.rules.equivalents import following
from udiff.rules.kinds import Composite, Operand, register
from udiff.rules.reductions import aligned, axes_of, lanes
from udiff.rules.ufuncs import attains

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "linear": (1, 1),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""`(alpha, beta)` of the methods that are continuous in q. The others are steps."""


class _Ranking:
    """The rows of a matrix in sorted order. Ranks have a column for each quantile."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.length = rows, rows.shape[-1]
        self.order = np.argsort(value_of(rows), axis=-1)

    def value(self, rank: Array) -> Array:
        return np.take_along_axis(value_of(self.rows), self.source(rank), -1)

    def source(self, rank: Array) -> Array:
        return np.take_along_axis(self.order, np.clip(rank, 0, self.length - 1), -1)

    def are_tied(self, low: Array, high: Array) -> Array:
        return (low >= 0) & (low < high) & (high < self.length) & attains(self.value(low), self.value(high))

    def element(self, rank: Array, is_shared: Array) -> Array:
        if not possibly(is_shared):
            return np.take_along_axis(self.rows, self.source(rank), -1)
        rows = self.rows[:, None, :]
        alone = np.arange(self.length) == self.source(rank)[..., None]
        hits = np.where(is_shared[..., None], attains(rows, self.value(rank)[..., None]), alone)
        return np.max(np.broadcast_to(rows, hits.shape), axis=-1, where=hits, initial=-np.inf)

    def pair(self, low: Array, high: Array, is_mean: Any = False) -> tuple[Array, Array]:
        """Two neighbouring order statistics. Their mean is smooth even where they are equal."""
        is_shared = self.are_tied(low - 1, low) | self.are_tied(high, high + 1)
        is_shared = is_shared | (self.are_tied(low, high) & np.logical_not(is_mean))
        return self.element(low, is_shared), self.element(high, is_shared)


def _interpolated(a: Array, q: Array, axis: Any, method: str, weights: Array, whole: int, skips_nan: bool) -> Array:
    """The quantiles at `q / whole`, with a row for each of them."""
    if not q.size or not a.size:
        return None
    axes = axes_of(axis, a.ndim)
    rows = lanes(a if a.dtype.kind in "fc" else a.astype(float), axes)
    ranking = _Ranking(rows.reshape(-1, rows.shape[-1]))
    count, q = np.sum(~np.isnan(value_of(ranking.rows)), axis=-1, keepdims=True), q.reshape(-1) / whole
    last = np.maximum(count - 1, 0)
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = q * (count + (1 - alpha - beta)) + (alpha - 1)
        rank = np.clip(value_of(position), 0, last)
    else:
        if weights is not None:
            weights = lanes(aligned(value_of(weights), a.shape, axes), axes).reshape(ranking.order.shape)
        rank = _stepped_rank(ranking, last if skips_nan else ranking.length - 1, value_of(q), method, weights)
    if not skips_nan:  # NaN sorts last, and is the result
        rank = np.where(count < ranking.length, ranking.length - 1, rank)
    low, high = np.floor(rank).astype(np.intp), np.ceil(rank).astype(np.intp)
    share = rank - low
    lower, upper = ranking.pair(low, high, share == 0.5)
    between = np.where(share > 0, lower * (1 - share) + upper * share, lower)
    if is_moving(q) and method in _PLOTTING_POSITIONS:
        # The slope in q is that of the segment to the right, or at the top to the left.
        low = np.maximum(np.minimum(low, last - 1), 0)
        lower, upper = ranking.pair(low, np.minimum(low + 1, last))
        between = between + np.where(value_of(position) == rank, (upper - lower) * (position - rank), 0)
    return between.T


def _stepped_rank(ranking: _Ranking, last: Array, q: Array, method: str, weights: Array) -> Array:
    """The quantile of the ranks themselves is the rank that a method picks."""
    steps = np.arange(ranking.length, dtype=float)
    if weights is not None:
        steps, weights = np.broadcast_to(steps, weights.shape), np.take_along_axis(weights, ranking.order, -1)
    if possibly(last < ranking.length - 1):
        return np.nanquantile(np.where(steps <= last, steps, np.nan), q, axis=-1, method=method, weights=weights).T
    return np.quantile(np.atleast_2d(steps), q, axis=-1, method=method, weights=weights).T


def _without_overwriting(func: Function, expression: Function) -> Function:
    """`func` and its rule, which is never told `overwrite_input`: values are not sorted in place."""

    @overridable
    def statistic(*args: Any, **kwargs: Any) -> Array:
        return func(*args, **kwargs)

    register(following(func, expression), statistic)
    return statistic


def _median(func: Function, skips_nan: bool) -> Composite:
    def expression(ans: Array, a: Array, axis: Any, keepdims: bool) -> Array:
        return _interpolated(a, np.array(0.5), axis, "linear", None, 1, skips_nan)

    def median(
        a: Any, axis: Any = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        return statistic(a, axis=axis, keepdims=keepdims)

    statistic = _without_overwriting(func, expression)
    return Composite(median, always=True)


def _quantile(func: Function, whole: int, skips_nan: bool) -> Composite:
    def expression(
        ans: Array, a: Array, q: Operand, axis: Any, method: str, keepdims: bool, weights: Array, **renamed: Any
    ) -> Array:
        method = renamed.get("interpolation") or method
        return _interpolated(a, as_array(q), axis, method, weights, whole, skips_nan)

    def quantile(
        a: Any, q: Any, axis: Any = None, out: None = None, overwrite_input: bool = False,
        method: str = "linear", keepdims: bool = False, *, weights: Any = None, **renamed: Any,
    ) -> Array:  # fmt: skip
        return statistic(a, q, axis=axis, method=method, keepdims=keepdims, weights=weights, **renamed)

    statistic = _without_overwriting(func, expression)
    return Composite(quantile, always=True)


register(_median(np.median, skips_nan=False), np.median)
register(_median(np.nanmedian, skips_nan=True), np.nanmedian)
register(_quantile(np.quantile, 1, skips_nan=False), np.quantile)
register(_quantile(np.nanquantile, 1, skips_nan=True), np.nanquantile)
register(_quantile(np.percentile, 100, skips_nan=False), np.percentile)
register(_quantile(np.nanpercentile, 100, skips_nan=True), np.nanpercentile)
