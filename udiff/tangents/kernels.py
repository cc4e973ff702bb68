"""Array operations under the tangents: general for any duck array, with shortcuts for ndarrays."""

import cmath
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from udiff.boxes import Array, Box, Shape, find_box, overridable
from udiff.tangents import policy

ndarray = np.ndarray
Weighted = tuple[float, Array]
"""`(w, a)` stands for `w * a`, and `(w, None)` for `w`: constant scalings then cost nothing."""

_MANY_ROWS = 512


def all_finite(x: Array) -> bool:
    """True only if `x` holds no inf or NaN. False is always safe: it takes the careful path."""
    if type(x) is ndarray:
        if x.size > 4096:
            return bool(np.isfinite(x).all())
        flat = x.ravel()
        return cmath.isfinite(flat.dot(flat))
    if isinstance(x, Box):
        return x._all_finite()
    return x is None or (isinstance(x, (float, int, complex, np.generic)) and cmath.isfinite(x))


def times(values: Array, factor: Array) -> Array:
    """Tangent values times a finite factor; `None` is 1."""
    if values is None or factor is None:
        return factor if values is None else values
    if type(values) is ndarray and type(factor) is ndarray:
        return np.multiply(values, factor, order=_order(values, factor))
    return finite_product(values, factor)


@overridable
def finite_product(values: Array, factor: Array) -> Array:
    """`values * factor`, where a compiler may take `0 * factor` as 0."""
    return values * factor


@overridable
def guarded_product(values: Array, factor: Array) -> Array:
    """`values * factor`, where a zero value stays zero under an infinite or NaN factor."""
    return np.where(values == 0, 0.0, values * factor)


def _order(a: Array, b: Array) -> Any:
    """Put a short last axis outermost in memory, so that NumPy's inner loop is long."""
    if a.shape[-1:] == b.shape[-1:] == (1,) or not (a.ndim > 1 and b.ndim > 1):
        return "K"
    short = max(a.shape[-1], b.shape[-1]) <= policy.SHORT_AXIS
    is_table = short and max(a.size, b.size) <= policy.SHORT_AXIS * max(a.shape[-2], b.shape[-2])
    return "F" if is_table and max(a.shape[-2], b.shape[-2]) > _MANY_ROWS else "K"


def weigh(weight: float, values: Array) -> Array:
    if values is None:
        return np.float64(weight)
    return values if weight == 1 else values * np.float64(weight)


def add_weighted(items: Sequence[Weighted]) -> Weighted:
    """The sum of `items`, in as few passes over memory as keep it exact."""
    if len(items) == 1:
        return items[0]
    distinct: dict[int, Weighted] = {}
    for weight, values in items:
        distinct[id(values)] = (distinct.get(id(values), (0.0,))[0] + weight, values)
    constant = distinct.pop(id(None), None)
    if not distinct:
        assert constant is not None
        return constant
    (common, total), *rest = list(distinct.values()) + ([constant] if constant else [])
    for weight, values in rest:
        if not common or abs(math.frexp(weight / common)[0]) != 0.5:
            common, total = 1.0, weigh(common, total)
        ratio = weight / common
        combine, values = (np.subtract, weigh(-ratio, values)) if ratio < 0 else (np.add, weigh(ratio, values))
        if type(total) is ndarray and type(values) is ndarray:
            total = combine(total, values, order=_order(total, values))
        else:
            total = combine(total, values)
    return common, total


def total(values: Array, axes: tuple[int, ...]) -> Array:
    """The sum over `axes`, which are kept."""
    if not axes:
        return values
    if type(values) is ndarray and len(axes) == 1 and 1 < values.shape[axes[0]] <= policy.SHORT_AXIS:
        if values.size > _MANY_ROWS * policy.SHORT_AXIS:
            before = (slice(None),) * axes[0]
            first, second, *rest = (values[(*before, slice(i, i + 1))] for i in range(values.shape[axes[0]]))
            result = first + second
            for layer in rest:
                result += layer
            return result
    return values.sum(axis=axes, keepdims=True)


def expand(values: Array, shape: Shape) -> Array:
    return values if values.shape == shape else np.broadcast_to(values, shape)


def getitem(values: Array, key: tuple[Any, ...]) -> Array:
    """`values[key]`, also for a traced index into a plain array."""
    if not isinstance(values, Box) and (box := find_box(key)) is not None:
        return box._call(np.ndarray.__getitem__, (values, key), {})
    if type(values) is ndarray and type(key[0]) is ndarray and len(key) == 1 and key[0].dtype.kind == "i":
        return values.take(key[0], axis=0)
    return values[key]


def as_run(index: Array) -> slice | None:
    """The slice that equals a 1-d index, if its entries count up by one."""
    if index.size and index[0] >= 0 and index[-1] - index[0] == index.size - 1:
        if (index[1:] > index[:-1]).all():
            return slice(int(index[0]), int(index[-1]) + 1)
    return None


def accumulate(pieces: Sequence[tuple[float, Array, Array]], size: int) -> Array:
    """Zeros, plus `weight * values[i]` at row `index[i]` for each piece. Negative rows are dropped."""
    result: Array = None
    owned = False  # whether result may be added to in place
    for weight, values, index in pieces:
        run = as_run(index)
        values = weigh(weight, values)
        if run is not None and owned and type(values) is ndarray and values.dtype == result.dtype:
            result[run] += values
            continue
        if run is None:
            placed = scatter(values, index, size)
        elif index.size == size:
            placed = values
        else:
            before, after = (np.zeros((n, *values.shape[1:])) for n in (run.start, size - run.stop))
            placed = np.concatenate([before, values, after])
        result = placed if result is None else result + placed
        owned = type(result) is ndarray and result is not values
    return result


@overridable
def scatter(values: Array, index: Array, size: int) -> Array:
    """Zeros, plus `values[i]` at row `index[i]`. Negative rows are dropped."""
    if values.dtype.kind == "c":
        real, imag = scatter(values.real, index, size), scatter(values.imag, index, size)
        return real + 1j * imag
    if index.size and index.min() < 0:
        present = np.flatnonzero(index >= 0)
        values, index = values[present], index[present]
    rest = values.shape[1:]
    width = math.prod(rest)
    if type(values) is ndarray and (width > policy.WIDE or values.dtype == np.longdouble):
        result = np.zeros((size, *rest), np.result_type(values, float))
        if np.unique(index).size == index.size:
            result[index] = values
        else:
            np.add.at(result, index, values)
        return result
    if width != 1:
        index = (index[:, None] * width + np.arange(width)).reshape(-1)
    sums = np.bincount(index, weights=values.reshape(-1), minlength=size * width)
    return sums.reshape((size, *rest)) if index.size else np.zeros((size, *rest))
