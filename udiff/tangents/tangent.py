"""The tangent that rules see: an array of the value's shape that knows only linear operations."""

from __future__ import annotations

import bisect
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from udiff.boxes import Array, Box, Function, Shape, as_array, frozen, hollow, innermost, is_complex, quiet
from udiff.devices import is_lazy
from udiff.tangents import kernels, merging, parts, policy
from udiff.tangents.basis import Basis, union
from udiff.tangents.chain import Chain, Edge, is_large, patience_for
from udiff.tangents.dense import Dense, left_product, right_product
from udiff.tangents.kernels import GREATEST_WEIGHT, LEAST_WEIGHT
from udiff.tangents.storage import Storage
from udiff.tangents.terms import Terms, sparsened, zeros

Slope = Any
"""A factor, or `(weight, factor, steep)` for `weight * factor` with a real number as weight.

`steep` is true where an infinite slope is steeper than a square root's.
"""

isfinite, ndarray, new, FLOAT = math.isfinite, np.ndarray, object.__new__, np.dtype(float)
_ENTRY = operator.itemgetter(1)
_INTEGERS = frozenset({int})
REALS = frozenset({float, int, np.float64})


class Tangent:
    """The derivatives of an array along hidden directions. It is immutable."""

    __slots__ = ()
    __array_ufunc__ = None
    shape: Shape
    is_reorderable = False

    def performed(self) -> Tangent:
        """The same, with any costly steps that were put off carried out."""
        return self

    def chain(self) -> Deferred:
        raise NotImplementedError

    def stored(self) -> Storage:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_zero(self) -> bool:
        """Whether this is the tangent of a constant."""
        return False

    def basis_in_use(self) -> Basis:
        """The columns that this may touch, found without multiplying anything out."""
        return union(storage.basis for _, _, storage in self.chain().resolved())

    def numbers(self) -> list[Array]:
        """The stored arrays and their factors."""
        return [a for _, factor, s in self.chain().resolved() for a in (factor, *s.arrays()) if a is not None]

    def all_finite(self) -> bool:
        return all(map(kernels.all_finite, self.numbers()))

    @property
    def is_real(self) -> bool:
        return not any(map(is_complex, self.numbers()))

    # Scaling and adding

    def scale(self, slope: Slope, shape: Shape) -> Tangent:
        """`self * slope`, broadcast to `shape`. The slope may be read later, so must not change."""
        return _deferred([_edge(self, slope, shape)], shape)

    def combine(self, slope: Slope, other: Tangent, other_slope: Slope, shape: Shape) -> Tangent:
        """`self * slope + other * other_slope`."""
        if other.is_reorderable:
            return other.combine(other_slope, self, slope, shape)
        return _deferred([_edge(self, slope, shape), _edge(other, other_slope, shape)], shape)

    def keep(self, mask: Array) -> Tangent:
        """Zero wherever `mask` is false, even if the entry is inf or NaN."""
        shape = _broadcast(self.shape, mask.shape)
        summands = self.chain().resolved()
        factors_only = [a for _, factor, storage in summands if factor is not None for a in storage.arrays()]
        if not (is_large(summands, shape) and all(map(kernels.all_finite, factors_only))):
            summands = [(1.0, None, self.stored())]
        return total(
            [
                wrap(s.broadcast(shape).apply(kernels.selected, mask))
                if f is None
                else wrap(s).scale((w, kernels.selected(f, mask), False), shape)
                for w, f, s in summands
            ]
        )

    def __mul__(self, factor: Any) -> Tangent:
        if isinstance(factor, Tangent):
            return NotImplemented
        if type(factor) in REALS:
            return self.scale(factor, self.shape)
        factor = as_array(factor) if self.is_zero else frozen(as_array(factor))
        return self.scale(factor, _broadcast(self.shape, factor.shape))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Tangent:
        if type(divisor) is int and divisor:
            return self.scale(1 / divisor, self.shape)
        slope = np.true_divide(1.0, divisor)
        return self.scale((1.0, slope, True), _broadcast(self.shape, slope.shape))

    def __neg__(self) -> Tangent:
        return self.scale(-1, self.shape)

    def __add__(self, other: Tangent) -> Tangent:
        return self._plus(1, other)

    def __sub__(self, other: Tangent) -> Tangent:
        return self._plus(-1, other)

    def _plus(self, sign: int, other: Tangent) -> Tangent:
        shape = _broadcast(self.shape, other.shape)
        if other.is_zero:
            return self.broadcast_to(shape)
        return other.scale(sign, shape) if self.is_zero else self.combine(1, other, sign, shape)

    def map(self, func: Function) -> Tangent:
        """Apply a real-linear elementwise function, such as `np.real`."""
        return wrap(self.stored().map(func))

    def conj(self) -> Tangent:
        return self.map(lambda values: np.conjugate(values) if values.dtype.kind == "c" else values)

    @property
    def real(self) -> Tangent:
        return self.map(np.real)

    @property
    def imag(self) -> Tangent:
        return self.map(np.imag)

    # Rearranging

    def _rearranged(self, move: Function, shape: Shape) -> Tangent:
        return wrap(move(self.stored()))

    def index(self, key: Any, shape: Shape) -> Tangent:
        """`self[key]`, whose shape the caller knows."""
        key = key if type(key) is tuple else (key,)
        return self._rearranged(lambda storage: storage.index(key, shape), shape)

    def __getitem__(self, key: Any) -> Tangent:
        entries = key if type(key) is tuple else (key,)
        plain = tuple(k._innermost() if isinstance(k, Box) else k for k in entries)
        return self.index(key, hollow(self.shape)[plain].shape)

    def move(self, rearrange: Function, shape: Shape) -> Tangent:
        """Apply a function that only picks and repeats elements, and gives an array of `shape`."""
        return self._rearranged(lambda storage: storage.move(rearrange, shape), shape)

    def reshape(self, shape: Any) -> Tangent:
        if type(shape) is not tuple or shape != self.shape:
            shape = hollow(self.shape).reshape(shape).shape
        return self if shape == self.shape else self._reshaped(shape)

    def _reshaped(self, shape: Shape) -> Tangent:
        return self._rearranged(lambda storage: storage.reshape(shape), shape)

    def transpose(self, axes: Sequence[int]) -> Tangent:
        axes = normalize_axis_tuple(axes, self.ndim)
        return self._rearranged(lambda storage: storage.transpose(axes), tuple(self.shape[axis] for axis in axes))

    def swapaxes(self, first: int, second: int) -> Tangent:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    @property
    def mT(self) -> Tangent:
        return self.swapaxes(-1, -2)

    def broadcast_to(self, shape: Shape) -> Tangent:
        return self if shape == self.shape else self.scale(1, shape)

    # Contracting

    def sum(self, axis: Any = None, keepdims: bool = False) -> Tangent:
        is_hashable = axis is None or type(axis) in (int, tuple)
        axes, shape = _reduced(
            self.shape, axis if is_hashable else normalize_axis_tuple(axis, self.ndim), bool(keepdims)
        )
        return self._summed(axes, shape) if axes else self

    def _summed(self, axes: tuple[int, ...], shape: Shape) -> Tangent:
        return _sum_of(self.stored(), axes, shape)

    def scatter(self, index: Array, size: int) -> Tangent:
        """Zeros of length `size`, plus `self.flat[i]` at `index.flat[i]`; negative indices drop."""
        flat = self.stored().reshape((self.size,))
        return wrap(merging.settled(flat.scatter(np.asarray(index).reshape(-1), size)))

    def __matmul__(self, other: Array) -> Tangent:
        return self.product(other, False, kernels.all_finite(other))

    def __rmatmul__(self, other: Array) -> Tangent:
        return self.product(other, True, kernels.all_finite(other))

    def product(self, other: Array, on_left: bool, is_finite: bool) -> Tangent:
        """`other @ self` or `self @ other`, for a caller who knows whether `other` is finite."""
        storage = self.stored()
        if merging.prefers_dense_product(storage) and not merging.is_zero(storage):
            dense = merging.as_dense(storage)
            if other.ndim > 1 and not is_lazy(innermost(other)):
                inner, outer = other.shape[:-3:-1] if on_left else other.shape[-2:]
                if outer > inner:
                    policy.require_memory(self.size // inner * outer, dense.slots, dense)
            data = left_product(other, dense.part) if on_left else right_product(dense.part, other)
            if is_finite or not isinstance(other, (ndarray, Box)):
                return from_data(data, dense.basis)
        if self.ndim == 1 == other.ndim:
            return (self * other).sum()
        if on_left:  # A @ t is (t' @ A')'
            flipped = (self.mT if self.ndim > 1 else self).product(
                other.swapaxes(-1, -2) if other.ndim > 1 else other, False, is_finite
            )
            return flipped.mT if self.ndim > 1 and other.ndim > 1 else flipped
        rows, matrix = self[None] if self.ndim == 1 else self, other[:, None] if other.ndim == 1 else other
        if is_finite:
            product = wrap(merging.sparse_product(rows.stored(), matrix))
        else:
            product = (rows[..., None] * matrix[..., None, :, :]).sum(-2)
        *batch, m, p = product.shape
        return product.reshape((*batch, *[m][: self.ndim - 1], *[p][: other.ndim - 1]))

    def linear(self, func: Function) -> Tangent:
        """Apply a linear function to all directions at once: it gets them as a leading axis."""
        dense = merging.as_dense(self.stored())
        if not dense.basis.size:
            return zero(func(np.zeros((1, *self.shape))).shape[1:])
        return from_data(func(dense.part), dense.basis)

    def along(self, func: Function, axis: int) -> Tangent:
        """Apply `func(array, axis=...)`, which is complex-linear along one axis, such as `np.cumsum`."""
        axis %= self.ndim
        storage, length = self.stored(), self.shape[axis]
        if isinstance(storage, Dense) or storage.basis.size <= 4 * storage.slots * length:
            return self.linear(lambda data: func(data, axis=axis + 1))
        if storage.slots * self.size < length:  # too few entries to be worth the map's matrix
            return self.linear(lambda data: func(data, axis=axis + 1))
        return (self.swapaxes(axis, -1) @ func(np.eye(length), axis=1)).swapaxes(axis, -1)


class Small(Tangent):
    """A dense tangent so small that the cost of a call is all that matters."""

    __slots__ = ("basis", "data", "known", "shape")

    def __init__(self, data: Array, basis: Basis, shape: Shape) -> None:
        self.data = data
        self.basis = basis
        self.shape = shape
        self.known: Any = None  # its elements and its chain, once asked for

    def stored(self) -> Storage:
        return Dense(self.data, self.basis, self.shape)

    def chain(self) -> Deferred:
        known = self.known = self.known or {}
        if None not in known:
            known[None] = _leaf(self.stored())
        return known[None]

    def spread(self) -> Deferred:
        """The chain to broadcast from: sparse if it can be, as a few parameters' tangents mostly are."""
        known = self.known = self.known or {}
        if ... not in known:
            terms = sparsened(self.data, self.basis) if type(self.data) is ndarray else None
            known[...] = self.chain() if terms is None else _leaf(terms)
        return known[...]

    def basis_in_use(self) -> Basis:
        return self.basis

    def numbers(self) -> list[Array]:
        return [self.data]

    def _scaled(self, slope: Slope, shape: Shape) -> Array:
        """`data * slope`, or None if that is too large or needs care."""
        data = self.data
        if type(slope) is tuple:
            slope = slope[1] if slope[0] == 1 else slope[0] * slope[1]
        if shape != self.shape:
            if self.basis.size * math.prod(shape) > policy.SMALL:
                return None
            data = parts.lifted(data, len(shape))
        if type(slope) in REALS:
            if type(slope) is int and slope == 1:
                return data
            return data * slope if isfinite(slope) else None
        if not kernels.all_finite(slope):
            return None
        return data * slope if type(slope) is ndarray is type(data) else kernels.finite_product(data, slope)

    def scale(self, slope: Slope, shape: Shape) -> Tangent:
        if type(slope) in REALS and shape == self.shape and isfinite(slope):
            return self if slope == 1 else Small(self.data * slope, self.basis, shape)
        data = self._scaled(slope, shape)
        if data is None:
            return super().scale(slope, shape)
        return Small(data if shape == self.shape else parts.full(data, shape), self.basis, shape)

    def combine(self, slope: Slope, other: Tangent, other_slope: Slope, shape: Shape) -> Tangent:
        if type(other) is Few:
            other = other.general()
        if type(other) is Small and other.basis is self.basis:
            if type(slope) is int is type(other_slope) and slope == 1 and self.shape == other.shape == shape:
                if other_slope == 1:
                    return Small(self.data + other.data, self.basis, shape)
                if other_slope == -1:
                    return Small(self.data - other.data, self.basis, shape)
            first, second = self._scaled(slope, shape), other._scaled(other_slope, shape)
            if first is not None and second is not None:
                data = first + second
                return Small(data if shape == self.shape else parts.full(data, shape), self.basis, shape)
        return super().combine(slope, other, other_slope, shape)

    def index(self, key: Any, shape: Shape) -> Tangent:
        if type(key) is int or (not shape and type(key) is tuple and _INTEGERS.issuperset(map(type, key))):
            known = self.known
            if known is None:
                known = self.known = {}
            elif key in known:
                return known[key]
            data = self.data[(parts.ALL, *key)] if type(key) is tuple else self.data[:, key]
            element = known[key] = Small(data, self.basis, shape) if shape else scalar(data, self.basis)
            return element
        if type(key) is slice:
            return Small(self.data[:, key], self.basis, shape)
        key = key if type(key) is tuple else (key,)
        data = parts.index(self.data, key, self.shape, shape)
        return from_data(data, self.basis) if shape else scalar(data, self.basis)

    def keep(self, mask: Array) -> Tangent:
        if type(mask) is ndarray and mask.shape == self.shape:
            return Small(np.where(mask, self.data, 0.0), self.basis, self.shape)
        return super().keep(mask)

    def transpose(self, axes: Sequence[int]) -> Tangent:
        data = self.data.transpose((0, *[axis if axis < 0 else axis + 1 for axis in axes]))
        return Small(data, self.basis, data.shape[1:])

    def move(self, rearrange: Function, shape: Shape) -> Tangent:
        if type(self.data) is not ndarray or math.prod(shape) > policy.SMALL:
            return super().move(rearrange, shape)
        sources = rearrange(np.arange(self.size).reshape(self.shape))
        return from_data(self.data.reshape(self.basis.size, self.size).take(sources, 1), self.basis)

    def _reshaped(self, shape: Shape) -> Tangent:
        return Small(self.data.reshape((self.basis.size, *shape)), self.basis, shape)

    def _summed(self, axes: tuple[int, ...], shape: Shape) -> Tangent:
        data = self.data.sum(axis=tuple([axis + 1 for axis in axes]), keepdims=len(shape) == len(self.shape))
        return Small(data, self.basis, shape)

    def product(self, other: Array, on_left: bool, is_finite: bool) -> Tangent:
        if is_finite:
            data = self.data
            if type(other) is ndarray is type(data) and other.ndim == 2 == len(self.shape) and other.size <= 64:
                return from_data(other @ data if on_left else data @ other, self.basis)
            return from_data(left_product(other, self.data) if on_left else right_product(self.data, other), self.basis)
        return super().product(other, on_left, is_finite)


class Few(Tangent):
    """A scalar's tangent with few entries. Python's floats are faster here than NumPy's smallest call."""

    __slots__ = ("basis", "entries", "known")
    shape = ()

    def __init__(self, entries: dict[int, float], basis: Basis) -> None:
        self.entries = entries  # by column
        self.basis = basis
        self.known: Tangent | None = None

    def general(self) -> Tangent:
        """The same in a storage that can do everything."""
        if self.known is None:
            basis, entries = self.basis, self.entries
            if basis.size**2 <= policy.SMALL:
                data = np.zeros(basis.size)
                for column, entry in entries.items():
                    data[bisect.bisect_left(basis.column_list, column)] = entry
                self.known = Small(data, basis, ())
            else:
                terms = [(1.0, np.array([*entries.values()]), np.array([*entries]))] if entries else []
                self.known = _leaf(Terms(terms, basis, ()))
        return self.known

    def stored(self) -> Storage:
        return self.general().stored()

    def chain(self) -> Deferred:
        return self.general().chain()

    def all_finite(self) -> bool:
        return isfinite(sum(self.entries.values()))

    def keep(self, mask: Array) -> Tangent:
        if type(mask) is np.bool_:
            return self if mask else Few({}, self.basis)
        return self.general().keep(mask)

    # These two are also called with warnings on, so they turn them off before any NumPy call.

    def scale(self, slope: Slope, shape: Shape) -> Tangent:
        f = float(slope) if type(slope) in REALS else _multiplied(slope)
        if shape or not isfinite(f):
            return quiet().run(self.general().scale, slope, shape)
        if f == 1.0:
            return self
        result = new(Few)
        entries = result.entries = self.entries.copy()
        result.basis = self.basis
        result.known = None
        for column in entries:
            entries[column] *= f
        return result

    def combine(self, slope: Slope, other: Tangent, other_slope: Slope, shape: Shape) -> Tangent:
        f = float(slope) if type(slope) in REALS else _multiplied(slope)
        g = float(other_slope) if type(other_slope) in REALS else _multiplied(other_slope)
        result = self.plus(f, other, g) if type(other) is Few and not shape else None
        return result or quiet().run(self.general().combine, slope, other, other_slope, shape)

    def plus(self, f: float, other: Few, g: float) -> Few | None:
        """`self * f + other * g`, or None if that needs care or has too many entries."""
        entries, more = self.entries.copy(), other.entries
        if not isfinite(f + g) or len(entries) + len(more) > 2 * policy.FEW_ENTRIES:
            return None
        if f != 1.0:
            for column in entries:
                entries[column] *= f
        for column in more:
            if column in entries:
                entries[column] += more[column] * g
            else:
                entries[column] = more[column] * g
        result = new(Few)
        result.entries = entries
        result.basis = self.basis if other.basis is self.basis else union((self.basis, other.basis))
        result.known = None
        return result

    def _rearranged(self, move: Function, shape: Shape) -> Tangent:
        return self.general()._rearranged(move, shape)


def _multiplied(slope: Slope) -> float:
    """The slope as one float, or NaN if it is not one."""
    return slope[0] * float(slope[1]) if type(slope) is tuple and type(slope[1]) in REALS else math.nan


def scalar(data: Array, basis: Basis) -> Tangent:
    """The tangent of a scalar from its derivative along each column of `basis`."""
    if type(data) is ndarray and data.dtype is FLOAT and basis.size <= 128:
        entries = dict(filter(_ENTRY, zip(basis.column_list, data.tolist())))  # noqa: B905
        if len(entries) <= policy.FEW_ENTRIES:
            return Few(entries, basis)
    return from_data(data, basis)


class Deferred(Chain, Tangent):
    """Any other tangent: sparse or large, with its scalings put off."""

    __slots__ = ()

    def chain(self) -> Deferred:
        return self

    @property
    def is_zero(self) -> bool:
        return not self.depth and not self.summands[0][2].basis.size

    def scale(self, slope: Slope, shape: Shape) -> Tangent:
        if type(slope) is int and slope == 1 and shape == self.shape:
            return self
        return zero(shape) if not self.depth and self.is_zero else _deferred([_edge(self, slope, shape)], shape)

    def keep(self, mask: Array) -> Tangent:
        return zero(_broadcast(self.shape, mask.shape)) if self.is_zero else super().keep(mask)

    def index(self, key: Any, shape: Shape) -> Tangent:
        if not shape and policy.SMALL and not is_large(self.resolved(), self.shape):
            storage = self.stored()
            if type(storage) is Terms and (entries := storage.entries_at(key)) is not None:
                return Few(entries, storage.basis)
        return super().index(key, shape)

    def _reshaped(self, shape: Shape) -> Tangent:
        if len(shape) < len(self.shape) and len(shape) == 1 and shape[0] > policy.SMALL:
            return Pieces([self], shape)
        return super()._reshaped(shape)

    def _rearranged(self, move: Function, shape: Shape) -> Tangent:
        summands = self.resolved()
        if not is_large(summands, self.shape):
            return wrap(move(self.stored()))
        moved = []
        for weight, factor, storage in summands:
            if factor is not None:
                factor = move(Dense(parts.as_part(factor, self.ndim), storage.basis, self.shape)).part[0]
            moved.append(wrap(move(storage.broadcast(self.shape))).scale((weight, factor, False), shape))
        return total(moved)

    def _summed(self, axes: tuple[int, ...], shape: Shape) -> Tangent:
        sums = []
        for weight, factor, storage in self.resolved():
            if factor is None:
                sums.append(_sum_of(storage, axes, shape))
                continue
            # Sum the factor first along the axes on which the stored tangent does not vary.
            extent = (1,) * (self.ndim - len(storage.shape)) + storage.extent
            level = tuple(axis for axis in axes if extent[axis] == 1)
            count, factor = parts.summed(parts.as_part(factor, self.ndim), level, self.shape)
            narrow = storage.reshape((1,) * (self.ndim - len(storage.shape)) + storage.shape)
            narrow = narrow.index(tuple(slice(1) if n == 1 else parts.ALL for n in extent), extent)
            scaled = wrap(narrow).scale((weight * count, factor[0], False), parts.collapsed(self.shape, level))
            rest = tuple(axis for axis in axes if axis not in level)
            sums.append(Tangent._summed(scaled, rest, shape) if rest else scaled.reshape(shape))
        return total(sums)

    def product(self, other: Array, on_left: bool, is_finite: bool) -> Tangent:
        summands = self.resolved()
        if all(factor is None for _, factor, _ in summands) or any(
            f is not None and s.size > 1 for _, f, s in summands
        ):
            return super().product(other, on_left, is_finite)
        products = []
        for weight, factor, storage in summands:
            if factor is None:
                products.append(wrap(storage).product(other, on_left, is_finite))
            else:  # a scalar's tangent passes through the product
                factor = kernels.expand(factor, self.shape)
                factor = other @ factor if on_left else factor @ other
                products.append(wrap(storage.reshape(())).scale((weight, factor, False), factor.shape))
        return total(products)


class Pieces(Tangent):
    """Tangents laid end to end in C order. A function's result often ends so, and is then read as it is."""

    __slots__ = ("joined", "pieces", "shape")

    def __init__(self, pieces: list[Tangent], shape: Shape) -> None:
        self.pieces: list[Tangent] = [
            inner for piece in pieces for inner in (piece.pieces if type(piece) is Pieces else [piece])
        ]
        self.shape = shape
        self.joined: Tangent | None = None

    def chain(self) -> Deferred:
        if self.joined is None:
            if len(self.pieces) == 1:
                self.joined = Tangent._reshaped(self.pieces[0], self.shape)
            else:
                rows = [piece.stored().reshape((piece.size,)) for piece in self.pieces]
                self.joined = wrap(merging.concatenate(rows, 0).reshape(self.shape))
        return self.joined.chain()

    def stored(self) -> Storage:
        return self.chain().stored()

    def _reshaped(self, shape: Shape) -> Tangent:
        return self.pieces[0] if shape == self.pieces[0].shape else Pieces(self.pieces, shape)

    def _rearranged(self, move: Function, shape: Shape) -> Tangent:
        return self.chain()._rearranged(move, shape)

    def index(self, key: Any, shape: Shape) -> Tangent:
        return self.chain().index(key, shape)

    def _summed(self, axes: tuple[int, ...], shape: Shape) -> Tangent:
        if len(axes) < self.ndim:
            return self.chain()._summed(axes, shape)
        return total([piece.sum() for piece in self.pieces]).reshape(shape)


@functools.lru_cache(maxsize=256)
def _reduced(shape: Shape, axis: Any, keepdims: bool) -> tuple[tuple[int, ...], Shape]:
    """The axes that a sum runs over, and the shape of its result."""
    axes = tuple(range(len(shape))) if axis is None or not shape else normalize_axis_tuple(axis, len(shape))
    return axes, parts.collapsed(shape, axes) if keepdims else tuple(n for a, n in enumerate(shape) if a not in axes)


def _sum_of(storage: Storage, axes: tuple[int, ...], shape: Shape) -> Tangent:
    summed = merging.settled(storage.total() if len(axes) == len(storage.shape) else storage.sum(axes))
    return wrap(summed if summed.shape == shape else summed.reshape(shape))


def _broadcast(a: Shape, b: Shape) -> Shape:
    return a if a == b or not b else np.broadcast_shapes(a, b)


def _edge(tangent: Tangent, slope: Slope, shape: Shape) -> Edge:
    weight, factor, steep = slope if type(slope) is tuple else (1.0, slope, False)
    if type(factor) in REALS:
        weight, factor = float(weight) * float(factor), None
    elif type(factor) in (complex, bool):
        factor = np.asarray(factor)
    if not LEAST_WEIGHT < abs(weight) < GREATEST_WEIGHT:
        weight, factor = 1.0, kernels.weigh(weight, factor)
    if type(tangent) is Few:
        tangent = tangent.general()
    if type(tangent) is Small and tangent.shape != shape and tangent.basis.size * math.prod(shape) > policy.SMALL:
        tangent = tangent.spread()
    chain = tangent if type(tangent) is Deferred else tangent.chain()
    if chain.depth and chain.shape != shape:
        chain.resolved()  # cheaper before it is broadcast
    return float(weight), factor, chain, steep


def _deferred(edges: list[Edge], shape: Shape) -> Tangent:
    first, last = edges[0][2], edges[-1][2]
    result = new(Deferred)
    result.shape = shape
    result.edges = edges
    depth = result.depth = (first.depth if first.depth > last.depth else last.depth) + 1
    patience = first.patience if first.patience > last.patience else last.patience
    result.patience = patience if first.shape == shape == last.shape else min(patience, patience_for(shape))
    if depth > result.patience or (depth == 1 and _is_small(edges, shape)):
        summands = result.resolved()
        return wrap(summands[0][2]) if len(summands) == 1 and summands[0][1] is None else result
    return result


def _is_small(edges: list[Edge], shape: Shape) -> bool:
    """Whether the result would be a `Small` again, after a detour for care or for a new variable."""
    first, last = edges[0][2].summands[0][2], edges[-1][2].summands[0][2]
    directions = max(first.basis.size, last.basis.size)
    if directions * math.prod(shape) > policy.SMALL or not (directions <= 64 or first.basis is last.basis):
        return False
    return all(type(leaf) is Dense or not leaf.basis.size for leaf in (first, last))


def _leaf(storage: Storage) -> Deferred:
    result = new(Deferred)
    result.shape = storage.shape
    result.resolve_to([(1.0, None, storage)])
    return result


def wrap(storage: Storage) -> Tangent:
    if type(storage) is Dense and storage.basis.size * storage.size <= policy.SMALL:
        return Small(parts.full(storage.part, storage.shape), storage.basis, storage.shape)
    return _leaf(storage)


def from_data(data: Array, basis: Basis) -> Tangent:
    """The tangent whose derivative along the k-th column of `basis` is `data[k]`."""
    shape = data.shape[1:]
    return Small(data, basis, shape) if data.size <= policy.SMALL else _leaf(Dense(data, basis, shape))


@functools.lru_cache(maxsize=64)
def zero(shape: Shape) -> Tangent:
    return _leaf(zeros(shape))


def total(tangents: Sequence[Tangent]) -> Tangent:
    return sum(tangents[1:], tangents[0])
