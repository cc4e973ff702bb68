"""An array and all its derivatives, of every order, as rows of plain numbers for SciPy to integrate."""

import contextlib
import math

import numpy as np

from udiff.array import levels, variables
from udiff.array.state import Carrier, wrap
from udiff.boxes import Array, Function, as_array
from udiff.tangents import from_data, jacobians, merging, parts
from udiff.tangents.basis import EMPTY, Basis, basis_of, union
from udiff.tangents.storage import Storage


class _Outgrown(Exception):
    """The layout has had to grow, so rows that were packed before no longer fit."""


class Layout:
    """Which directions each level has. Row 0 is the value.

    A derivative that comes by closure may first show late in a solve. The layout then grows, and
    `settled` starts the work again.
    """

    def __init__(self) -> None:
        self._bases: dict[int, Basis] = {}  # from the highest level down
        # Variables that a callback binds for its own use are new at each call, and nobody else's concern.
        self._horizon = variables._next_column[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The rows as a grid with an axis for each level, along which the value comes first."""
        return tuple(1 + basis.size for level, basis in reversed(self._bases.items()) if not _holds_marks(level))

    @property
    def rows(self) -> int:
        return math.prod(self.shape)

    def product_rule(self) -> Array:
        """Three arrays `i, j, k`: row `i` of a product sums row `j` of one factor times row `k` of the other."""
        terms = np.zeros((3, 1), int)
        for level, basis in reversed(self._bases.items()):
            if not _holds_marks(level):
                each, value = np.arange(1 + basis.size), np.zeros(1 + basis.size, int)
                own = np.hstack([[each, value, each], np.array([each, each, value])[:, 1:]])
                terms = (terms[:, :, None] * len(each) + own[:, None, :]).reshape((3, -1))
        return terms

    def settled(self, work: Function) -> Array:
        """The result of the first run of `work()` during which the layout does not grow."""
        while True:
            with contextlib.suppress(_Outgrown):
                return work()

    def pack(self, x: Array) -> Array:
        return self._packed(as_array(x), list(self._bases))

    def unpack(self, rows: Array) -> Array:
        return self._unpacked(rows, list(self._bases))

    def _packed(self, x: Array, remaining: list[int]) -> Array:
        storage = None
        while isinstance(x, Carrier):
            value, tangent, level = x._own_state()
            if remaining and level < remaining[0]:
                break
            x = value
            if level and levels.is_open(level) and (storage := self._fitted(tangent.stored(), level)) is not None:
                break
        if not remaining:
            return x[None]
        basis, rows = self._bases[remaining[0]], self._packed(x, remaining[1:])[:, None]
        if _holds_marks(remaining[0]):
            return rows[:, 0]
        if storage is None:
            changes = np.zeros((len(rows), basis.size, *x.shape))
        else:
            changes = self._packed(parts.full(storage.data(basis), x.shape), remaining[1:])
        return np.concatenate([rows, changes], axis=1).reshape((len(rows) * (1 + basis.size), *x.shape))

    def _fitted(self, storage: Storage, level: int) -> Storage | None:
        """The part of a tangent that matters, if any, once it is known that the layout has room for it."""
        basis = self._bases.get(level, EMPTY)
        if storage.basis.runs == basis.runs:
            return storage if basis.size else None
        if _holds_marks(level):
            columns = storage.basis.columns
            needed = basis_of(columns[columns < self._horizon * (levels.MAX_ORDER + 1)])
        else:
            storage = merging.as_dense(
                jacobians.restricted(storage, 0, self._horizon) if level % levels.FRAME else storage
            )
            needed = storage.basis
        wider = union([basis, needed])
        if wider.size > basis.size:
            self._bases = dict(sorted({**self._bases, level: wider}.items(), reverse=True))
            raise _Outgrown
        return storage if needed.size else None

    def _unpacked(self, rows: Array, remaining: list[int]) -> Array:
        if not remaining:
            return rows[0]
        (level, *lower), shape = remaining, rows.shape[1:]
        basis = self._bases[level]
        if _holds_marks(level):
            return wrap(self._unpacked(rows, lower), from_data(np.zeros(basis.size), basis).broadcast_to(shape), level)
        rows = rows.reshape((len(rows) // (1 + basis.size), 1 + basis.size, *shape))
        return wrap(self._unpacked(rows[:, 0], lower), from_data(self._unpacked(rows[:, 1:], lower), basis), level)


def _holds_marks(level: int) -> bool:
    return level % levels.FRAME == levels.UNKNOWN
