"""Dense storage: one array with a leading axis of directions."""

from __future__ import annotations

import math

import numpy as np

from udiff.boxes import Array, Function, Shape
from udiff.tangents import kernels, parts
from udiff.tangents.basis import Basis
from udiff.tangents.policy import require_memory
from udiff.tangents.storage import Storage


class Dense(Storage):
    """`part[k]` is the derivative along the k-th column of `basis`."""

    __slots__ = ("basis", "part", "shape", "slots")

    def __init__(self, part: Array, basis: Basis, shape: Shape) -> None:
        self.part, self.basis, self.shape = part, basis, shape
        self.slots: int = basis.size

    @property
    def extent(self) -> Shape:
        return tuple(self.part.shape[1:])

    def arrays(self) -> list[Array]:
        return [self.part]

    def columns(self) -> Array:
        return self.basis.columns

    def map(self, func: Function) -> Dense:
        return Dense(func(self.part), self.basis, self.shape)

    def apply(self, func: Function, operand: Array) -> Dense:
        if type(operand) is np.ndarray and operand.size > math.prod(self.extent):
            require_memory(operand.size, self.slots)
        return Dense(func(self.part, parts.as_part(operand, len(self.shape))), self.basis, self.shape)

    def moving(self) -> Array:
        return np.any(np.abs(self.part) > 0, axis=0) | np.any(np.isnan(self.part), axis=0)

    def _rearranged(self, move_part: Function, shape: Shape) -> Dense:
        return Dense(move_part(self.part), self.basis, shape)

    def sum(self, axes: tuple[int, ...]) -> Dense:
        count, part = parts.summed(self.part, axes, self.shape)
        return Dense(kernels.weigh(count, part), self.basis, parts.collapsed(self.shape, axes))

    def scatter(self, index: Array, size: int) -> Dense:
        return Dense(kernels.scatter(parts.full(self.part, self.shape).T, index, size).T, self.basis, (size,))

    def data(self, basis: Basis) -> Array:
        if basis.runs == self.basis.runs:
            return self.part
        require_memory(math.prod(self.extent), basis.size, self)
        return kernels.accumulate([(1.0, self.part, basis.positions(self.basis.columns))], basis.size)

    def triplets(self) -> tuple[Array, Array, Array]:
        require_memory(self.size, self.slots)
        values = parts.full(self.part, self.shape).reshape((self.slots, self.size)).T.reshape(-1)
        return np.repeat(np.arange(self.size), self.slots), np.tile(self.basis.columns, self.size), values


def right_product(data: Array, other: Array) -> Array:
    """`data[k] @ other` for every direction k, in one BLAS call where the shapes allow."""
    if data.ndim == 2:
        product = kernels.matmul(data, other)
        return np.moveaxis(product, -2, 0) if other.ndim > 2 else product
    if other.ndim <= 2 and data.size > 1024:
        rows = data.reshape((-1, data.shape[-1]))
        return kernels.matmul(rows, other).reshape((*data.shape[:-1], *other.shape[1:]))
    return kernels.matmul(parts.lifted(data, max(other.ndim, data.ndim - 1)), other)


def left_product(other: Array, data: Array) -> Array:
    """`other @ data[k]` for every direction k."""
    if data.ndim == 2:
        return right_product(data, other if other.ndim == 1 else other.swapaxes(-1, -2))
    if other.ndim == 2 and data.shape[-1] < min(data.shape[0], 16) and data.size > 1024:
        return right_product(data.swapaxes(-1, -2), other.T).swapaxes(-1, -2)
    return kernels.matmul(other, parts.lifted(data, max(other.ndim, data.ndim - 1)))
