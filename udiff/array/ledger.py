"""Pending writes into an array. Values and tangents never change, so writes are only recorded."""

import bisect
import itertools
from typing import Any

import numpy as np

from udiff.array.patches import Patch, patch_for, patched
from udiff.boxes import Array, as_array, innermost
from udiff.rules.creation import converted
from udiff.tangents import policy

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
                self._mark(key, piece, start)
        return self._sources

    def _mark(self, key: Any, piece: Array, start: int) -> None:
        """NumPy's own assignment checks the key and the shape, and settles repeated indices."""
        self.sources[key] = np.arange(start, start + piece.size).reshape(piece.shape) if piece.shape else start

    def write(self, key: Any, piece: Array) -> None:
        patches = self._patches
        patch = patch_for(key, piece, self.pieces[0].shape) if patches and len(patches) <= _MOST_PATCHES else None
        if patch is None or self._sources is not None:
            self._mark(key, piece, self.length)
        else:
            self._keys.append(key)
        self._patches = [*patches, patch] if patches and patch else None
        self.pieces.append(piece)
        self.starts.append(self.length)
        self.length += piece.size if piece.shape else 1

    def contents(self) -> Array:
        if not self._patches:
            return self.read(self.sources)
        joined = patched(self._patches, self._patches[0].ranges)
        layout = innermost(joined)
        is_in_order = not isinstance(layout, np.ndarray) or layout.flags.c_contiguous
        return joined if is_in_order else converted(joined, joined.dtype, "C")

    def read(self, sources: Array) -> Array:
        """The contents that stand at `sources`, a selection from `self.sources`."""
        if not sources.size:
            return np.empty(sources.shape, self.pieces[0].dtype)
        first = bisect.bisect_right(self.starts, sources.min() if sources.ndim else sources) - 1
        last = bisect.bisect_right(self.starts, sources.max()) - 1 if sources.ndim else first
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


def _picked(piece: Array, positions: Array) -> Array:
    if not positions.ndim:
        return piece[tuple(map(int, np.unravel_index(positions, piece.shape)))] if piece.shape else piece[()]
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
