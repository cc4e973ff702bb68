"""What every storage of a tangent can do. Storages are immutable."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape
from udiff.tangents import parts
from udiff.tangents.basis import Basis


class Storage:
    """The derivatives of an array of `shape` along the columns of `basis`."""

    __slots__ = ()
    shape: Shape
    basis: Basis
    slots: float  # how many numbers are stored for each element

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> Shape:
        """`shape`, with 1 along the axes on which nothing varies."""
        return self.shape

    def arrays(self) -> list[Array]:
        """The stored numbers."""
        raise NotImplementedError

    def columns(self) -> Array:
        """The columns in use, with repeats."""
        raise NotImplementedError

    def map(self, func: Function) -> Storage:
        """Apply a real-linear elementwise function to the stored numbers."""
        raise NotImplementedError

    def apply(self, func: Function, operand: Array) -> Storage:
        """Replace the numbers by `func(numbers, operand)`; `operand` broadcasts to `shape`."""
        raise NotImplementedError

    def cancelled(self) -> Storage:
        """The same with repeated columns added up, as they must be before an infinite slope meets them."""
        return self

    def moving(self) -> Array:
        """Whether each element has any derivative other than zero; broadcasts to `shape`."""
        raise NotImplementedError

    def index(self, key: tuple[Any, ...], shape: Shape) -> Storage:
        return self._rearranged(lambda part: parts.index(part, key, self.shape, shape), shape)

    def reshape(self, shape: Shape) -> Storage:
        return self._rearranged(lambda part: parts.reshape(part, self.shape, shape), shape)

    def transpose(self, axes: tuple[int, ...]) -> Storage:
        shape = tuple(self.shape[axis] for axis in axes)
        return self._rearranged(lambda part: parts.transpose(part, axes), shape)

    def broadcast(self, shape: Shape) -> Storage:
        if shape == self.shape:
            return self
        return self._rearranged(lambda part: parts.lifted(part, len(shape)), shape)

    def move(self, rearrange: Function, shape: Shape) -> Storage:
        def positions() -> Array:
            return rearrange(np.arange(self.size).reshape(self.shape))

        return self._rearranged(lambda part: parts.move(part, rearrange, self.shape, shape, positions), shape)

    def _rearranged(self, move_part: Function, shape: Shape) -> Storage:
        raise NotImplementedError

    def sum(self, axes: tuple[int, ...]) -> Storage:
        """The sum over `axes`, which are kept."""
        raise NotImplementedError

    def total(self) -> Storage:
        """The sum of all elements."""
        return self.sum(tuple(range(len(self.shape)))).reshape(())

    def scatter(self, index: Array, size: int) -> Storage:
        """Add element `i` of a 1-d tangent to element `index[i]` of zeros; negative ones drop."""
        raise NotImplementedError

    def data(self, basis: Basis) -> Array:
        """A part with one slot for each column of `basis`, which covers the columns in use."""
        raise NotImplementedError

    def triplets(self) -> tuple[Array, Array, Array]:
        """Flat `(rows, columns, values)`, in any order and with repeats."""
        raise NotImplementedError
