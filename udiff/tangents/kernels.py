"""Array operations under the tangents: general for any duck array, with shortcuts for ndarrays."""

import cmath
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from udiff import blocks, loops
from udiff.boxes import Array, Box, Shape, find_box, on_numbers, overridable
from udiff.devices import beside, is_lazy
from udiff.tangents import policy

ndarray = np.ndarray
Weighted = tuple[float, Array]
"""`(w, a)` stands for `w * a`, and `(w, None)` for `w`: constant scalings then cost nothing."""

LEAST_WEIGHT, GREATEST_WEIGHT = 1e-60, 1e60
_DOT = 10_000  # OpenBLAS would wake its threads for a longer one


def all_finite(x: Array) -> bool:
    """True only if `x` holds no inf or NaN. False is always safe: it takes the careful path."""
    if type(x) is ndarray:
        # A dot product with itself is the quickest test. Its overflow is a harmless false alarm.
        if x.size <= _DOT:
            flat = x.ravel("K")
            return cmath.isfinite(flat.dot(flat))
        if x.dtype is not loops.FLOAT or not x.flags.forc:
            return bool(np.logical_and.reduce(np.isfinite(x), None))
        flat, rest = x.ravel("K"), x.size % _DOT
        rows = flat[rest:].reshape(-1, _DOT)
        return math.isfinite(sum(np.vecdot(rows, rows).tolist())) and (not rest or all_finite(flat[:rest]))
    if isinstance(x, Box):
        return x._all_finite()
    return x is None or (isinstance(x, (float, int, complex, np.generic)) and cmath.isfinite(x))


def times(values: Array, factor: Array) -> Array:
    """Tangent values times a finite factor; `None` is 1."""
    if values is None or factor is None:
        return factor if values is None else values
    if type(values) is ndarray and type(factor) is ndarray:
        return loops.binary(np.multiply, values, factor, True)
    return finite_product(values, factor)


@overridable
def finite_product(values: Array, factor: Array) -> Array:
    """`values * factor`, where a compiler may take `0 * factor` as 0."""
    return values * factor


@overridable
def finite_matmul(a: Array, b: Array) -> Array:
    """`a @ b` for a tangent's values and a finite matrix."""
    return a @ b


def matmul(a: Array, b: Array) -> Array:
    return a @ b if type(a) is ndarray is type(b) else finite_matmul(a, b)


@overridable
def finished(derivative: Array) -> Array:
    """Marks a derivative that is handed out, where a compiler checks what `all_finite` assumed."""
    return derivative


@overridable
def guarded_product(values: Array, factor: Array) -> Array:
    """`values * factor`, where a zero value stays zero under an infinite or NaN factor."""
    return np.where(values == 0, 0.0, values * factor)


def selected(values: Array, mask: Array) -> Array:
    """`values` where `mask` is true, and zero elsewhere."""
    if (
        type(values) is ndarray is type(mask)
        and mask.size > loops.LARGE
        and (values.dtype, mask.dtype) == (float, bool)
    ):
        # `where` branches on each element, which is slow for an irregular mask. All zero bits are 0.0.
        return (values.view(np.int64) * mask).view(float)
    return np.where(mask, values, 0.0)


def weigh(weight: float, values: Array) -> Array:
    if values is None:
        return np.float64(weight)
    if weight == 1:
        return values
    return (
        loops.binary(np.multiply, values, np.float64(weight))
        if type(values) is ndarray
        else values * np.float64(weight)
    )


def in_range(weight: float, values: Array) -> Weighted:
    """The same product. A weight that strays joins the values, or the two would drift apart until one overflows."""
    return (weight, values) if LEAST_WEIGHT < abs(weight) < GREATEST_WEIGHT else (1.0, weigh(weight, values))


def _is_power_of_two(x: float) -> bool:
    return abs(math.frexp(x)[0]) == 0.5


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
        if not common or not _is_power_of_two(weight / common):
            unit = next((w for w in (common, weight) if _is_power_of_two(w) and 2**-8 < abs(w) < 2**8), 1.0)
            common, total = unit, weigh(common / unit, total)
        ratio = weight / common
        combine, values = (np.subtract, weigh(-ratio, values)) if ratio < 0 else (np.add, weigh(ratio, values))
        total = (
            loops.binary(combine, total, values, True)
            if type(total) is ndarray is type(values)
            else combine(total, values)
        )
    return common, total


def stacked(rows: Sequence[Weighted], shape: Shape) -> Array:
    """The part with these single slots."""
    if not all(values is None or (type(values) is ndarray and values.dtype == float) for _, values in rows):
        return np.concatenate([expand(weigh(*row), (1, *shape)) for row in rows])
    result = blocks.empty((len(rows), *shape))
    for i, (weight, values) in enumerate(rows):
        np.multiply(1.0 if values is None else values, weight, out=result[i : i + 1])
    return result


def total(values: Array, axes: tuple[int, ...]) -> Array:
    """The sum over `axes`, which are kept."""
    if not axes:
        return values
    if len(axes) == 1 and loops.has_short_axis(values, axes[0]):
        return loops.short_sum(values, axes[0])
    return values.sum(axis=axes, keepdims=True)


def expand(values: Array, shape: Shape) -> Array:
    return values if values.shape == shape else np.broadcast_to(values, shape)


def getitem(values: Array, key: tuple[Any, ...]) -> Array:
    """`values[key]`, also for a traced index into a plain array."""
    if not isinstance(values, Box) and (box := find_box(key)) is not None:
        return box._call(np.ndarray.__getitem__, (values, key), {})
    if type(values) is ndarray and type(key[0]) is ndarray and len(key) == 1 and key[0].dtype.kind == "i":
        return values.take(key[0], axis=0)
    if type(values) is not ndarray and is_lazy(values) and sum(k.ndim for k in key if type(k) is ndarray) > 1:
        positions = np.arange(values.size).reshape(values.shape)[key]  # Dask takes only one flat list of indices
        return values.reshape(-1)[positions.reshape(-1)].reshape(positions.shape)
    return values[key]


_counting_arrays: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def counting(start: int, stop: int) -> Array:
    """`np.arange`, remembered so that the contents of its views follow from their strides."""
    columns = np.arange(start, stop, dtype=np.int32 if stop < 2**31 else np.intp)  # half as much to move
    columns.flags.writeable = False
    _counting_arrays[id(columns)] = columns
    return columns


def is_counting(index: Array) -> bool:
    return id(index.base) in _counting_arrays


def as_run(index: Array) -> slice | None:
    """The slice that equals a 1-d index, if its entries count up by one."""
    if index.size and (start := index.item(0)) >= 0 and index.item(-1) - start == index.size - 1:
        if is_counting(index) or (index[1:] > index[:-1]).all():
            return slice(start, start + index.size)
    return None


def are_windows(pieces: Sequence[tuple[float, Array, Array]]) -> bool:
    """Whether each index is a strided view of `counting`, as a grid's slices are, and some are no run."""
    for _, values, index in pieces:
        is_repeated = any(n > 1 and not stride for n, stride in zip(index.shape, index.strides, strict=True))
        if is_repeated or not is_counting(index) or type(values) is not ndarray or values.dtype != float:
            return False
    return not all(index.flags.c_contiguous for _, _, index in pieces)


def add_windows(pieces: Sequence[tuple[float, Array, Array]], start: int, stop: int) -> Array:
    """`accumulate` for such pieces: the same view of the result takes their values."""
    result = np.zeros(stop - start)
    for weight, values, index in pieces:
        strides = [stride // index.itemsize * result.itemsize for stride in index.strides]
        window = ndarray(index.shape, float, result, (index.item(0) - start) * result.itemsize, strides)
        window += weigh(weight, values)
    return result


def accumulate(pieces: Sequence[tuple[float, Array, Array]], size: int) -> Array:
    """Zeros, plus `weight * values[i]` at row `index[i]` for each piece. Negative rows are dropped."""
    result: Array = None
    owned = False  # whether result may be added to in place
    for weight, values, index in pieces:
        run = as_run(index)
        if run is not None and type(values) is ndarray and values.dtype == float and (weight != 1 or index.size < size):
            if result is None:
                result, owned = np.empty((size, *values.shape[1:])), True
                result[: run.start] = result[run.stop :] = 0
                np.multiply(values, weight, out=result[run])
                continue
            if owned:
                result[run] += weigh(weight, values)
                continue
        values = weigh(weight, values)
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


@on_numbers
def scatter(values: Array, index: Array, size: int) -> Array:
    """Zeros, plus `values[i]` at row `index[i]`. Negative rows are dropped."""
    if values.dtype.kind == "c":
        real, imag = scatter(values.real, index, size), scatter(values.imag, index, size)
        return real + 1j * imag
    index = index.astype(np.intp, copy=False)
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
    values = values.reshape(-1)
    if is_lazy(values):
        index = beside(index, values).rechunk(values.chunks)
    sums = np.bincount(index, weights=values, minlength=size * width)
    return sums.reshape((size, *rest)) if index.size else np.zeros((size, *rest))
