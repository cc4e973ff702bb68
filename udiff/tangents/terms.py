"""Storage for regular sparsity: a short list of terms that keep the value's shape."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from udiff import loops
from udiff.boxes import Array, Function, Shape, find_box
from udiff.tangents import kernels, parts, policy
from udiff.tangents.basis import ABSENT, EMPTY, Basis
from udiff.tangents.dense import Dense
from udiff.tangents.entries import as_entries, densified
from udiff.tangents.storage import Storage

Term = tuple[float, Array, Array]
"""`(weight, values, columns)`: d y[i] / d x[columns[k, i]] = weight * values[k, i] for each slot k.

Both arrays are parts. `values` is None for ones; `columns` is always a plain ndarray.
"""


class Terms(Storage):
    """The sum of `terms`."""

    __slots__ = ("basis", "shape", "slots", "terms")

    def __init__(self, terms: Sequence[Term], basis: Basis, shape: Shape) -> None:
        self.terms, self.basis, self.shape = terms, basis, shape
        self.slots: int = len(terms[0][2]) if len(terms) == 1 else sum([len(term[2]) for term in terms])

    @property
    def extent(self) -> Shape:
        stored = {part.shape[1:] for term in self.terms for part in term[1:] if part is not None}
        return tuple([n if any(s[axis] != 1 for s in stored) else 1 for axis, n in enumerate(self.shape)])

    def arrays(self) -> list[Array]:
        return [values for _, values, _ in self.terms if values is not None]

    def columns(self) -> Array:
        return np.concatenate([np.empty(0, np.intp), *(columns.ravel() for _, _, columns in self.terms)])

    def map(self, func: Function) -> Terms:
        ones, once = np.ones((1,) * (len(self.shape) + 1)), _once(func)
        terms = []
        for weight, values, columns in self.terms:
            values = ones if values is None else values
            # A weight that cancelled must meet func as the zero that it is.
            terms.append((weight, once(values), columns) if weight else (1.0, func(values * 0.0), columns))
        return Terms(terms, self.basis, self.shape)

    def apply(self, func: Function, operand: Array) -> Terms:
        part = parts.as_part(operand, len(self.shape))
        return self.map(lambda values: func(values, part))

    def scaled(self, weight: float, factor: Array) -> list[Term]:
        if factor is None:
            return [_term(weight * w, values, columns) for w, values, columns in self.terms]
        part = parts.as_part(factor, len(self.shape))
        if self.slots > policy.WIDE:
            policy.require_memory(factor.size, self.slots)
        if len(self.terms) == 1:
            ((w, values, columns),) = self.terms
            return [_term(weight * w, kernels.times(values, part), columns)]
        part = loops.by_components(part)
        once = _once(lambda values: kernels.times(values, part))
        return [_term(weight * w, once(values), columns) for w, values, columns in self.terms]

    def cancelled(self) -> Storage:
        if not 1 < self.slots <= policy.WIDE:
            return as_entries(self) if self.slots > 1 else self
        terms = list(single_slots(self.terms))
        for i, j in itertools.combinations(range(len(terms)), 2):
            (w, v, c), (other_w, other_v, other_c) = terms[i], terms[j]
            if (same := c == other_c).any():
                moved = kernels.weigh(other_w, other_v)
                terms[i] = (1.0, kernels.weigh(w, v) + np.where(same, moved, 0.0), c)
                terms[j] = (1.0, np.where(same, 0.0, moved), other_c)
        return Terms(terms, self.basis, self.shape)

    def moving(self) -> Array:
        return as_entries(self).moving()

    def index(self, key: tuple[Any, ...], shape: Shape) -> Storage:
        if self.terms and find_box(key) is not None and self.basis.size * self.size <= policy.LARGE:
            # Columns cannot follow a traced index, but directions need not.
            return Dense(self.data(self.basis), self.basis, self.shape).index(key, shape)
        return super().index(tuple(np.asarray(k) if find_box((k,)) is not None else k for k in key), shape)

    def entries_at(self, key: Any) -> dict[int, float] | None:
        """One element's derivatives by column, if they are few plain floats and `key` is all integers."""
        key = key if type(key) is tuple else (key,)
        if len(key) != len(self.shape) or self.slots > policy.FEW_ENTRIES or any(type(k) is not int for k in key):
            return None
        entries: dict[int, float] = {}
        for weight, values, columns in single_slots(self.terms):
            if values is not None:
                if type(values) is not np.ndarray or values.dtype != float:
                    return None
                weight *= _element(values, key)
            if (column := _element(columns, key)) != ABSENT:
                entries[column] = entries.get(column, 0.0) + weight
        return entries

    def _rearranged(self, move_part: Function, shape: Shape) -> Terms:
        once = _once(move_part) if len(self.terms) > 1 else move_part
        terms = [(w, None if v is None else once(v), once(c)) for w, v, c in self.terms]
        return Terms(terms, self.basis, shape)

    def sum(self, axes: tuple[int, ...]) -> Terms:
        shape = parts.collapsed(self.shape, axes)
        if 0 in self.shape:
            return zeros(shape)
        layers, terms = _once(_layer), []
        for weight, values, columns in self.terms:
            varying = tuple(axis for axis in axes if columns.shape[axis + 1] > 1)
            count, values = parts.summed(values, tuple(a for a in axes if a not in varying), self.shape)
            lengths = [self.shape[axis] for axis in varying]
            if not varying:
                terms.append((weight * count, values, columns))
            elif len(columns) * math.prod(lengths) <= policy.WIDE < math.prod(shape):
                # Single slots can merge with their equals later.
                for at in itertools.product(range(len(columns)), *map(range, lengths)):
                    where = tuple(zip((-1, *varying), at, strict=True))
                    terms.append((weight * count, layers(values, where), layers(columns, where)))
            else:
                slots = (len(columns), *lengths)
                terms.append(
                    (weight * count, _into_slots(values, varying, slots), _into_slots(columns, varying, slots))
                )
        return Terms(merged(terms), self.basis, shape)

    def total(self) -> Storage:
        """The sum of all elements. This is a gradient, so it goes straight to dense if it would fill that."""
        if (
            0 in self.shape
            or not self.terms
            or sum([c.size for _, _, c in self.terms]) < policy.DENSE_FILL * self.basis.size
        ):
            return super().total()
        summed = []
        for weight, values, columns in self.terms:
            level = tuple([axis for axis, n in enumerate(columns.shape[1:]) if n == 1 < self.shape[axis]])
            count, values = parts.summed(values, level, self.shape)
            summed.append((weight * count, kernels.expand(_ONE if values is None else values, columns.shape), columns))
        if len(self.basis.runs) == 1 and kernels.are_windows(summed):
            return Dense(kernels.add_windows(summed, *self.basis.runs[0]), self.basis, ())
        pieces = [(w, v.reshape(-1), self.basis.positions(c.reshape(-1))) for w, v, c in summed]
        return Dense(kernels.accumulate(pieces, self.basis.size), self.basis, ())

    def scatter(self, index: Array, size: int) -> Storage:
        sources = np.full(size + 1, self.size)
        sources[np.maximum(index, -1)] = np.arange(self.size)
        sources = sources[:-1]
        if np.count_nonzero(sources < self.size) < max(int(np.count_nonzero(index >= 0)), size // 4):
            return as_entries(self).scatter(index, size)
        return joined([self, zeros((1,))], 0, self.basis).index((sources,), (size,))

    def data(self, basis: Basis) -> Array:
        if not self.terms:
            return np.zeros((basis.size, *(1,) * len(self.shape)))
        if any(columns.size > len(columns) for _, _, columns in self.terms) or 0 in self.shape:
            return densified(self, basis)
        extent = self.extent
        if 2 * sum(values.size for values in self.arrays()) < math.prod(extent) * basis.size:  # else it hardly grows
            policy.require_memory(math.prod(extent), basis.size)
        if self.slots == len(self.terms) and basis.size <= 4 * self.slots and math.prod(extent) > policy.WIDE:
            rows: list[list[kernels.Weighted]] = [[] for _ in range(basis.size + 1)]  # the last takes absent ones
            for (w, v, _), row in zip(self.terms, basis.positions(self.columns()).tolist(), strict=True):
                rows[max(row, -1)].append((w, v))
            return kernels.stacked([kernels.add_weighted(row or [(0.0, None)]) for row in rows[:-1]], extent)
        pieces = [
            (w, kernels.expand(_ONE if v is None else v, (len(c), *extent)), basis.positions(c.reshape(-1)))
            for w, v, c in self.terms
        ]
        return kernels.accumulate(pieces, basis.size)

    def triplets(self) -> tuple[Array, Array, Array]:
        if not self.terms:
            return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        policy.require_memory(self.size, self.slots)
        blocks = [(kernels.weigh(w, v), c, (len(c), *self.shape)) for w, v, c in self.terms]
        slots_last = (*range(1, len(self.shape) + 1), 0)
        values, columns = (
            np.concatenate([kernels.expand(block[i], block[2]).transpose(slots_last) for block in blocks], -1).reshape(
                -1
            )
            for i in (0, 1)
        )
        rows, columns = np.repeat(np.arange(self.size), self.slots), columns.astype(np.intp, copy=False)
        if columns.size and columns.min() == ABSENT:
            present = np.flatnonzero(columns != ABSENT)
            return rows[present], columns[present], values[present]
        return rows, columns, values


_ONE = np.float64(1)


def _term(weight: float, values: Array, columns: Array) -> Term:
    if not weight or kernels.LEAST_WEIGHT < abs(weight) < kernels.GREATEST_WEIGHT:
        return weight, values, columns
    return 1.0, kernels.weigh(weight, np.ones((1,) * columns.ndim) if values is None else values), columns


def zeros(shape: Shape) -> Terms:
    return Terms((), EMPTY, shape)


def sparsened(data: Array, basis: Basis) -> Terms | None:
    """Dense `data` as terms, if no element has more than a quarter of its entries."""
    slots = int(np.count_nonzero(data, axis=0).max(initial=0))
    if 4 * slots > len(data) or slots > policy.WIDE:
        return None
    order = np.argsort(data == 0, axis=0, kind="stable")[:slots]
    values = np.take_along_axis(data, order, axis=0)
    columns = np.where(values == 0, ABSENT, basis.columns[order])
    terms: list[Term] = []
    for k in range(slots):
        first = values[k].flat[0]
        is_uniform = data.dtype == float and 1e-30 < abs(first) < 1e30 and (values[k] == first).all()
        terms.append(
            (float(first), None, columns[k : k + 1]) if is_uniform else (1.0, values[k : k + 1], columns[k : k + 1])
        )
    return Terms(terms, basis, data.shape[1:])


def as_terms(storage: Storage) -> Terms:
    if isinstance(storage, Terms):
        return storage
    ones = (1,) * len(storage.shape)
    if isinstance(storage, Dense):
        values, columns = storage.part, storage.basis.columns
    else:
        assert storage.size == 1
        _, columns, values = storage.triplets()
        values = values.reshape((columns.size, *ones))
    terms = [(1.0, values, columns.reshape((columns.size, *ones)))] if columns.size else []
    return Terms(terms, storage.basis, storage.shape)


def _once(func: Function) -> Function:
    """Terms often share an array; this keeps it shared and does its work once."""
    results: dict[Any, tuple[Array, Array]] = {}

    def remembered(part: Array, *rest: Any) -> Array:
        key = (id(part), rest)
        if key not in results:
            results[key] = (part, func(part, *rest))  # holding the part keeps its id unique
        return results[key][1]

    return remembered


def _element(part: Array, key: tuple[int, ...]) -> Any:
    return part.item(0, *[k if n > 1 else 0 for k, n in zip(key, part.shape[1:], strict=True)])


def _layer(part: Array, where: tuple[tuple[int, int], ...]) -> Array:
    if part is None:
        return None
    key = [parts.ALL] * part.ndim
    for axis, i in where:
        if part.shape[axis + 1] > 1:
            key[axis + 1] = slice(i, i + 1)
    return part[tuple(key)]


def _into_slots(part: Array, axes: tuple[int, ...], slots: Shape) -> Array:
    """Fold `axes` into the slot axis."""
    moved = (0, *(axis + 1 for axis in axes))
    if part is None or all(part.shape[axis] == 1 for axis in moved):
        return part
    others = [axis for axis in range(part.ndim) if axis not in moved]
    front = kernels.expand(part.transpose((*moved, *others)), (*slots, *(part.shape[axis] for axis in others)))
    return front.reshape((math.prod(slots), *parts.collapsed(part.shape[1:], axes)))


def sample(columns: Array) -> int:
    """A column from near the middle, off the edges of a flattened grid, where stencils wrap and pads sit."""
    return columns.item(_off_centre(columns.shape)) if columns.size else ABSENT


@functools.lru_cache(maxsize=256)
def _off_centre(shape: Shape) -> tuple[int, ...]:
    return tuple(int(0.5311 * n) for n in shape)


def merged(terms: Iterable[Term]) -> list[Term]:
    """Add up the terms whose columns agree wherever both are present."""
    groups: dict[tuple[Shape, int], list[list[Any]]] = {}
    for weight, values, columns in terms:
        candidates = groups.setdefault((columns.shape, sample(columns)), [])
        for group in candidates:
            common = columns if columns is group[0] or columns.size <= 1 else _common(columns, group[0])
            if common is not None:
                group[0] = common
                group[1].append((weight, values))
                break
        else:
            candidates.append([columns, [(weight, values)]])
    return [
        (*(kernels.add_weighted(items) if len(items) > 1 else items[0]), c)
        for candidates in groups.values()
        for c, items in candidates
    ]


def _common(a: Array, b: Array) -> Array:
    """The columns that serve two terms whose samples agree, if there are any."""
    if (
        a.base is b.base is not None
        and a.strides == b.strides
        and (kernels.is_counting(a) or a.ctypes.data == b.ctypes.data)
    ):
        return a
    if a.item(-1) != b.item(-1) and min(a.item(-1), b.item(-1)) != ABSENT:
        return None
    same = a == b
    if same.all():
        return a
    return np.maximum(a, b) if (same | (np.minimum(a, b) == ABSENT)).all() else None


def joined(pieces: Sequence[Terms], axis: int, basis: Basis) -> Terms:
    """Concatenate slot by slot, padding the pieces that have fewer."""
    first = pieces[0].shape
    shape = (*first[:axis], sum(piece.shape[axis] for piece in pieces), *first[axis + 1 :])
    ordered = [sorted(single_slots(piece.terms), key=lambda term: sample(term[2])) for piece in pieces]
    ones = (1,) * (len(shape) + 1)
    padding = (0.0, None, np.full(ones, ABSENT, np.int32))

    def join(found: list[Array]) -> Array:
        extent = [1, *(n if any(part.shape[a + 1] != 1 for part in found) else 1 for a, n in enumerate(shape))]
        blocks = []
        for part, piece in zip(found, pieces, strict=True):
            extent[axis + 1] = piece.shape[axis]
            blocks.append(kernels.expand(part, tuple(extent)))
        return np.concatenate(blocks, axis=axis + 1)

    terms: list[Term] = []
    for row in itertools.zip_longest(*ordered, fillvalue=padding):
        columns = join([c for _, _, c in row])
        if all(v is None and w == row[0][0] for w, v, _ in row):
            terms.append((row[0][0], None, columns))
        else:
            values = [np.full(ones, w) if v is None else kernels.weigh(w, v) for w, v, _ in row]
            terms.append((1.0, join(values), columns))
    return Terms(terms, basis, shape)


def single_slots(terms: Iterable[Term]) -> Iterable[Term]:
    for weight, values, columns in terms:
        if len(columns) == 1:
            yield weight, values, columns
        else:
            yield from ((weight, _layer(values, ((-1, k),)), columns[k : k + 1]) for k in range(len(columns)))
