"""Pending writes into an array. Values and tangents never change, so writes are only recorded."""

import bisect
import itertools
from typing import Any

import numpy as np

from udiff.boxes import Array, as_array, innermost


class Ledger:
    """All that was written, end to end, and for each element where its latest contents stand.

    A write costs its own size and a read the size of what is read, so a loop that fills an array
    is linear in its length, whatever the pieces are made of.
    """

    def __init__(self, contents: Array) -> None:
        self.pieces = [contents]
        self.starts = [0]
        self.length = contents.size
        self.sources = np.arange(contents.size).reshape(contents.shape)
        layout = innermost(contents)
        if isinstance(layout, np.ndarray) and layout.flags.fnc:
            self.sources = np.asfortranarray(self.sources)

    @property
    def is_overgrown(self) -> bool:
        return bool(self.length > 4 * self.sources.size + 256)

    def write(self, key: Any, piece: Array) -> None:
        """NumPy's own assignment checks the key and the shape, and settles repeated indices."""
        start, shape = self.length, piece.shape
        stop = start + (piece.size if shape else 1)
        self.sources[key] = np.arange(start, stop).reshape(shape) if shape else start
        self.pieces.append(piece)
        self.starts.append(start)
        self.length = stop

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
