"""Weighted means, covariances and histograms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff import tangents
from udiff.boxes import Array, as_array, is_complex, value_of
from udiff.rules.equivalents import equivalent, in_type
from udiff.rules.kinds import formula
from udiff.rules.reductions import aligned, axes_of
from udiff.tangents import Tangent
from udiff.tangents.kernels import scatter


@equivalent(np.average)
def _average(
    ans: Any, a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if weights is None:
        mean, total = np.mean(a, axis), None
    else:
        weights = aligned(weights, a.shape, axes_of(axis, a.ndim))
        total = np.sum(weights, axis)
        mean = np.sum(a * weights, axis) / total
    return (mean, total) if returned else mean


def _variables(m: Array, dm: Tangent, transposed: bool) -> tuple[Array, Tangent]:
    """Observations with a row for each variable."""
    shape = (1,) * (2 - m.ndim) + m.shape
    m, dm = m.reshape(shape), dm.reshape(shape)
    return (m.T, dm.mT) if transposed else (m, dm)


@formula(np.cov)
def _cov(
    ans: Array, m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: Any = None,
    fweights: Array = None, aweights: Array = None, *, dtype: Any = None, dm: Tangent, dy: Tangent, daweights: Tangent,
) -> Tangent | None:  # fmt: skip
    if not ans.size:
        return None
    x, dx = _variables(m, dm, not rowvar and m.ndim != 1)
    if y is not None:
        y, dy = _variables(y, dy, not rowvar and y.ndim == 2 and y.shape[0] != 1)
        dx = tangents.concatenate([dx, dy], [x.shape, y.shape], 0, x.size + y.size)
        x = np.concatenate([x, y])
    x, dx = in_type(x, dx, ans.dtype)
    if aweights is not None:
        aweights, daweights = in_type(aweights, daweights, float)
    ddof = (0 if bias else 1) if ddof is None else ddof
    counts = np.ones(x.shape[1]) if fweights is None else fweights
    weights = counts if aweights is None else counts * aweights
    total = np.sum(weights)
    lost = ddof if aweights is None else ddof * np.sum(weights * aweights) / total
    # The mean's own change cancels, since the weighted deviations add up to zero.
    deviations = x - np.sum(x * weights, axis=1, keepdims=True) / total
    adjoint = np.conjugate(deviations).T
    half = dx @ (adjoint * weights[:, None])
    change = half + (half.mT.conj() if is_complex(x) else half.mT)
    if daweights and not daweights.is_zero:
        dweights = daweights * counts
        dlost = (dweights * (2 * ddof * aweights - lost)).sum() / total
        change = change + (dweights * deviations) @ adjoint - (dweights.sum() - dlost) * ans
    return (change / np.maximum(total - lost, 0)).reshape(ans.shape)


@equivalent(np.corrcoef)
def _corrcoef(ans: Array, x: Array, y: Array = None, rowvar: bool = True, *ignored: Any, **options: Any) -> Array:
    # NumPy clips the result to [-1, 1] against rounding, which would put a kink there.
    if not ans.ndim:
        return None
    covariance = np.cov(x, y, rowvar, bias=True, dtype=options.get("dtype"))
    spread = np.sqrt(np.diagonal(covariance).real)
    return np.where(np.eye(len(ans), dtype=bool), 1, covariance / spread[:, None] / spread)


@formula(np.bincount)
def _bincount(ans: Array, x: Array, weights: Array = None, minlength: int = 0, *, dweights: Tangent) -> Tangent:
    return dweights.scatter(x.astype(np.intp), ans.size)


def _edges(ans: Array, a: Array, bins: Any, limits: Any) -> Array:
    """Bin edges as they follow from the arguments: given, or spread over a range or over the data."""
    if not isinstance(bins, str) and as_array(bins).ndim:
        return as_array(bins)
    if limits is None and not a.size:
        return ans
    low, high = (np.min(a), np.max(a)) if limits is None else limits
    # The values are NumPy's, which widens a range of no length.
    return ans + np.linspace(low - value_of(low), high - value_of(high), len(ans))


def _heights(columns: list[Array], edges: list[Array], found: list[Array], density: Any, weights: Array) -> Array:
    """A histogram. Its counts are steps, so it moves only with the weights and the widths."""
    if weights is None and not density:
        return None
    shape = tuple(len(grid) - 1 for grid in found)
    cell, is_inside = 0, True
    for column, grid, length in zip(map(value_of, columns), found, shape, strict=True):
        cell = cell * length + np.minimum(np.searchsorted(grid, column, "right"), length) - 1
        is_inside = is_inside & (column >= grid[0]) & (column <= grid[-1])
    weights = np.ones(columns[0].size) if weights is None else weights.reshape(-1)
    heights = scatter(weights, np.asarray(np.where(is_inside, cell, -1)), math.prod(shape)).reshape(shape)
    if density:
        heights = heights / np.sum(heights)
        for axis, grid in enumerate(edges):
            heights = heights / np.diff(grid).reshape((-1, *(1,) * (len(shape) - axis - 1)))
    return heights


@equivalent(np.histogram_bin_edges)
def _bin_edges(ans: Array, a: Array, bins: Any = 10, range: Any = None, weights: Array = None) -> Array:
    return _edges(ans, a, bins, range)


@equivalent(np.histogram)
def _histogram(
    ans: Any, a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> Any:
    edges = _edges(ans[1], a, bins, range)
    return _heights([a.reshape(-1)], [edges], [ans[1]], density, weights), edges


def _grid_histogram(found: Any, columns: list[Array], bins: Any, limits: Any, density: Any, weights: Array) -> Any:
    bins = bins if hasattr(bins, "__len__") else [bins] * len(columns)
    limits = [None] * len(columns) if limits is None else limits
    edges = [_edges(*per_axis) for per_axis in zip(found, columns, bins, limits, strict=True)]
    return _heights(columns, edges, found, density, weights), edges


@equivalent(np.histogramdd)
def _histogramdd(
    ans: Any, sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> Any:
    # A matrix has a row for each point, but a list has an item for each coordinate.
    columns = sample.T if getattr(sample, "ndim", 1) == 2 else np.atleast_2d(as_array(sample))
    return _grid_histogram(ans[1], list(columns), bins, range, density, weights)


@equivalent(np.histogram2d)
def _histogram2d(
    ans: Any, x: Array, y: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> Any:
    bins = [bins, bins] if hasattr(bins, "__len__") and len(bins) != 2 else bins
    heights, edges = _grid_histogram(ans[1:], [x, y], bins, range, density, weights)
    return heights, *edges
