"""Storage for irregular sparsity: a sorted list of single entries."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape
from udiff.tangents import kernels, parts
from udiff.tangents.basis import Basis
from udiff.tangents.policy import require_memory
from udiff.tangents.storage import Storage


class Entries(Storage):
    """d y.flat[rows[i]] / d x[cols[i]] = values[i], sorted by row and column, with no repeats."""

    def __init__(self, rows: Array, cols: Array, values: Array, basis: Basis, shape: Shape) -> None:
        self.rows, self.cols, self.values, self.basis, self.shape = rows, cols, values, basis, shape
        self.slots = rows.size / max(self.size, 1)

    @classmethod
    def gathered(cls, rows: Array, cols: Array, values: Array, basis: Basis, shape: Shape) -> Entries:
        """From triplets in any order; repeats add up."""
        keys = rows * basis.size + basis.positions(cols)
        if not (keys[1:] > keys[:-1]).all():
            order = np.argsort(keys, kind="stable")
            first = np.diff(keys[order], prepend=-1) > 0
            if first.all():
                values = values[order]
            else:
                target = np.empty_like(order)
                target[order] = np.cumsum(first) - 1
                order = order[first]
                values = kernels.scatter(values, target, order.size)
            rows, cols = rows[order], cols[order]
        return cls(rows, cols, values, basis, shape)

    @functools.cached_property
    def starts(self) -> Array:
        """Where each row begins, as in CSR."""
        return np.append(0, np.cumsum(np.bincount(self.rows, minlength=self.size)))

    @functools.cached_property
    def _positions(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    def arrays(self) -> list[Array]:
        return [self.values]

    def columns(self) -> Array:
        return self.cols

    def map(self, func: Function) -> Entries:
        return Entries(self.rows, self.cols, func(self.values), self.basis, self.shape)

    def apply(self, func: Function, operand: Array) -> Entries:
        aligned = kernels.expand(operand, self.shape).reshape(-1)[self.rows]
        return self.map(lambda values: func(values, aligned))

    def moving(self) -> Array:
        nonzero = np.where((np.abs(self.values) > 0) | np.isnan(self.values), 1.0, 0.0)
        return kernels.scatter(nonzero, self.rows, self.size).reshape(self.shape) > 0

    def index(self, key: tuple[Any, ...], shape: Shape) -> Entries:
        return self.move(lambda positions: positions[key], shape)

    def reshape(self, shape: Shape) -> Entries:
        return Entries(self.rows, self.cols, self.values, self.basis, shape)

    def transpose(self, axes: tuple[int, ...]) -> Entries:
        return self.move(lambda positions: positions.transpose(axes), tuple(self.shape[axis] for axis in axes))

    def broadcast(self, shape: Shape) -> Entries:
        return self if shape == self.shape else self.move(lambda positions: np.broadcast_to(positions, shape), shape)

    def move(self, rearrange: Function, shape: Shape) -> Entries:
        sources = np.asarray(rearrange(self._positions)).reshape(-1)
        begins = self.starts[sources]
        counts = self.starts[sources + 1] - begins
        require_memory(3, int(counts.sum()))
        rows = np.repeat(np.arange(sources.size), counts)
        picked = np.arange(rows.size) + (begins + counts - np.cumsum(counts))[rows]
        return Entries(rows, self.cols[picked], self.values[picked], self.basis, shape)

    def sum(self, axes: tuple[int, ...]) -> Entries:
        shape = parts.collapsed(self.shape, axes)
        targets = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        return self.scatter(np.broadcast_to(targets, self.shape).reshape(-1), targets.size).reshape(shape)

    def scatter(self, index: Array, size: int) -> Entries:
        rows, cols, values = index[self.rows], self.cols, self.values
        if (rows < 0).any():
            kept = np.flatnonzero(rows >= 0)
            rows, cols, values = rows[kept], cols[kept], values[kept]
        return Entries.gathered(rows, cols, values, self.basis, (size,))

    def data(self, basis: Basis) -> Array:
        return densified(self, basis)

    def triplets(self) -> tuple[Array, Array, Array]:
        return self.rows, self.cols, self.values


def densified(storage: Storage, basis: Basis) -> Array:
    require_memory(storage.size, basis.size)
    rows, cols, values = storage.triplets()
    flat = kernels.scatter(values, basis.positions(cols) * storage.size + rows, basis.size * storage.size)
    return flat.reshape((basis.size, *storage.shape))


def as_entries(storage: Storage) -> Entries:
    if isinstance(storage, Entries):
        return storage
    return Entries.gathered(*storage.triplets(), storage.basis, storage.shape)
