"""The seed of one block of columns: only a run of the array's elements moves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff.boxes import Shape
from udiff.tangents import jacobians, policy
from udiff.tangents.basis import ABSENT, Basis
from udiff.tangents.dense import Dense
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import Deferred, Tangent, wrap
from udiff.tangents.terms import Terms


def window(shape: Shape, elements: range, start: int, basis: Basis, starts_dense: bool) -> Tangent:
    """`elements` of the flattened array own the columns from `start` on. They may reach past its ends."""
    size = math.prod(shape)
    inside = range(max(elements.start, 0), min(elements.stop, size))
    if not inside:  # no terms, but still moving, so that every block takes the same path through the rules
        return wrap(Terms((), basis, shape))
    start += inside.start - elements.start
    if len(inside) == size:
        return jacobians.identity(shape, start, basis, policy.FEW_DIRECTIONS)
    return Window(shape, inside, start, basis, starts_dense)


class Window(Tangent):
    """It is stored only when used, so the slices of a flat vector of weights that miss the block cost nothing."""

    __slots__ = ("basis", "elements", "known", "shape", "start", "starts_dense")

    def __init__(self, shape: Shape, elements: range, start: int, basis: Basis, starts_dense: bool) -> None:
        self.shape, self.elements, self.start, self.basis = shape, elements, start, basis
        self.starts_dense = starts_dense
        self.known: Deferred | None = None

    def chain(self) -> Deferred:
        if self.known is None:
            self.known = wrap(self._storage()).chain()
        return self.known

    def stored(self) -> Storage:
        return self.chain().stored()

    def _storage(self) -> Storage:
        basis, owned = self.basis, np.arange(self.start, self.start + len(self.elements))
        if self.starts_dense and basis.size * self.size <= policy.WORKING:
            eye = np.zeros((basis.size, self.size))
            eye[basis.positions(owned), self.elements] = 1
            return Dense(eye.reshape((basis.size, *self.shape)), basis, self.shape)
        columns = np.full((1, *self.shape), ABSENT)
        columns.reshape(-1)[self.elements.start : self.elements.stop] = owned
        return Terms([(1.0, (columns != ABSENT).astype(float), columns)], basis, self.shape)

    def index(self, key: Any, shape: Shape) -> Tangent:
        first, *rest = key if type(key) is tuple and key else (key,)
        is_run = type(first) is slice and first.step is None
        if not (type(first) is int or is_run) or any(k is not ... for k in rest):
            return self.chain().index(key, shape)
        row = first.indices(self.shape[0])[0] if is_run else first % self.shape[0]
        skipped = row * math.prod(self.shape[1:])
        elements = range(self.elements.start - skipped, self.elements.stop - skipped)
        return window(shape, elements, self.start, self.basis, self.starts_dense)

    def _reshaped(self, shape: Shape) -> Tangent:
        return Window(shape, self.elements, self.start, self.basis, self.starts_dense)
