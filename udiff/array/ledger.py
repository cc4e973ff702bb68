"""Pending writes into an array. Values and tangents never change, so writes are only recorded."""

import bisect
import itertools
import math
from typing import Any

import numpy as np

from udiff.array.patches import Patch, patch_for, patched
from udiff.boxes import Array, Shape, as_array, innermost
from udiff.rules.creation import converted
from udiff.tangents import Tangent, policy
from udiff.tangents.joining import small_selection

_MOST_PATCHES = 8


class Ledger:
    """All that was written, end to end, and for each element where its latest contents stand.

    A write costs its own size and a read the size of what is read, so a loop that fills an array
    is linear in its length, whatever the pieces are made of.
    """

    def __init__(self, contents: Array) -> None:
        self.pieces = [contents]
        self.starts = [0]
        self.size = self.length = contents.size
        layout = innermost(contents)
        self._is_fortran = isinstance(layout, np.ndarray) and layout.flags.fnc
        self._sources: Array = None
        # While the writes are a few rectangles, no work is done for each element.
        self._keys: list[Any] = []
        is_large = self.size > policy.SMALL and contents.ndim and not self._is_fortran
        self._patches = [Patch(tuple(map(range, contents.shape)), contents)] if is_large else None

    @property
    def is_overgrown(self) -> bool:
        return bool(self.length > 4 * self.size + 256)

    @property
    def sources(self) -> Array:
        if self._sources is None:
            sources = np.arange(self.size).reshape(self.pieces[0].shape)
            self._sources = np.asfortranarray(sources) if self._is_fortran else sources
            for key, piece, start in zip(self._keys, self.pieces[1:], self.starts[1:], strict=True):
                self._mark(key, piece.shape, start)
        return self._sources

    def _mark(self, key: Any, shape: Shape, start: int) -> None:
        """NumPy's own assignment checks the key and the shape, and settles repeated indices."""
        self.sources[key] = np.arange(start, start + math.prod(shape)).reshape(shape) if shape else start

    def write(self, key: Any, piece: Array) -> None:
        patches = self._patches
        patch = patch_for(key, piece, self.pieces[0].shape) if patches and len(patches) <= _MOST_PATCHES else None
        shape = piece.shape
        if patch is None or self._sources is not None:
            self._mark(key, shape, self.length)
        else:
            self._keys.append(key)
        self._patches = [*patches, patch] if patches and patch else None
        self.pieces.append(piece)
        self.starts.append(self.length)
        self.length += math.prod(shape)

    def contents(self) -> Array:
        if not self._patches:
            return self.read(self.sources)
        joined = patched(self._patches, self._patches[0].ranges)
        layout = innermost(joined)
        is_in_order = not isinstance(layout, np.ndarray) or layout.flags.c_contiguous
        return joined if is_in_order else converted(joined, joined.dtype, "C")

    def small_state(self) -> tuple[Array, Tangent | None, int] | None:
        """The state of `contents()` in a few calls, for the usual small array of plain numbers, or else None."""
        if self.length > policy.SMALL or self._is_fortran or not self.pieces[0].shape or not self.size:
            return None
        sources, top = self.sources, 0
        values, tangents = np.empty(self.length, self.pieces[0].dtype), []
        first = bisect.bisect_right(self.starts, np.minimum.reduce(sources, None)) - 1
        starts = self.starts[first:]
        for piece, start in zip(self.pieces[first:], starts):  # noqa: B905
            value, tangent, level = getattr(piece, "_state", None) or (piece, None, 0)
            if level != top and level and top:
                return None
            if type(value) is np.float64:
                values[start] = value
            elif type(value) is np.ndarray:
                values[start : start + value.size] = value.ravel()
            else:
                return None
            top = top or level
            tangents.append(tangent)
        tangent = small_selection(tangents, starts, self.length, sources)
        return (values.take(sources), tangent, top) if tangent or not top else None

    def read(self, sources: Array) -> Array:
        """The contents that stand at `sources`, a selection from `self.sources`."""
        if not sources.ndim:
            at = bisect.bisect_right(self.starts, source := int(sources)) - 1
            return _element(self.pieces[at], source - self.starts[at])
        if not sources.size:
            return np.empty(sources.shape, self.pieces[0].dtype)
        first = bisect.bisect_right(self.starts, sources.min()) - 1
        last = bisect.bisect_right(self.starts, sources.max()) - 1
        if first == last:
            return _picked(self.pieces[first], sources - self.starts[first])
        if self.starts[last] + self.pieces[last].size - self.starts[first] <= 6 * sources.size:
            return _picked(_joined(self.pieces[first : last + 1]), sources - self.starts[first])
        wanted, places = np.unique(sources, return_inverse=True)
        pieces = []
        for i, group in itertools.groupby(wanted.tolist(), lambda source: bisect.bisect_right(self.starts, source) - 1):
            piece = self.pieces[i]
            pieces.append(_picked(piece, np.array(list(group)) - self.starts[i]) if piece.shape else piece)
        return _picked(_joined(pieces), places.reshape(sources.shape))


def _element(piece: Array, position: int) -> Array:
    if len(shape := piece.shape) > 1:
        return piece[tuple(map(int, np.unravel_index(position, shape)))]
    return piece[position] if shape else piece[()] if type(innermost(piece)) is np.ndarray else piece


def _picked(piece: Array, positions: Array) -> Array:
    if positions.size == piece.size and (np.diff(positions.reshape(-1)) == 1).all() and not positions.flags.fnc:
        return piece.reshape(positions.shape)
    if positions.flags.fnc:
        return piece.reshape(-1)[positions.T].T
    return piece.reshape(-1)[positions]


def _joined(pieces: list[Array]) -> Array:
    flat = []
    for is_scalar, group in itertools.groupby(pieces, lambda piece: not piece.shape):
        run = list(group)
        flat += [as_array(run)] if is_scalar else [piece.reshape(-1) for piece in run]
    return np.concatenate(flat) if len(flat) > 1 else flat[0]
