"""The set of columns that a tangent may touch. Each variable owns one run of column numbers."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from udiff.boxes import Array

ABSENT = -1
"""The column of a slot that only pads a term. Its value is zero."""


class Basis:
    """Sorted runs `(start, stop)` of columns; a dense tangent has one direction for each column."""

    def __init__(self, runs: tuple[tuple[int, int], ...]) -> None:
        self.runs = runs
        self.size = sum(stop - start for start, stop in runs)

    @functools.cached_property
    def columns(self) -> Array:
        starts, stops = np.array(self.runs, np.intp).reshape(-1, 2).T
        return np.arange(self.size) + np.repeat(stops - np.cumsum(stops - starts), stops - starts)

    @functools.cached_property
    def column_list(self) -> list[int]:
        return self.columns.tolist()

    def positions(self, columns: Array) -> Array:
        """The direction of each column; negative for `ABSENT`."""
        if len(self.runs) == 1:
            start = self.runs[0][0]
            return columns - start if start else columns
        return np.searchsorted(self.columns, columns, side="right") - 1


def span(start: int, stop: int) -> Basis:
    return _interned(((start, stop),) if stop > start else ())


def basis_of(columns: Array) -> Basis:
    used = np.unique(columns[columns != ABSENT])
    if not used.size:
        return EMPTY
    breaks = np.flatnonzero(np.diff(used) > 1)
    starts, stops = used[np.append(0, breaks + 1)], used[np.append(breaks, -1)] + 1
    return Basis(tuple(zip(starts.tolist(), stops.tolist(), strict=True)))


def union(bases: Iterable[Basis]) -> Basis:
    distinct = set(bases)
    if len(distinct) == 1:
        return distinct.pop()
    runs: list[tuple[int, int]] = []
    for start, stop in sorted(run for basis in distinct for run in basis.runs):
        if runs and start <= runs[-1][1]:
            runs[-1] = (runs[-1][0], max(stop, runs[-1][1]))
        else:
            runs.append((start, stop))
    return _interned(tuple(runs))


# The fast paths compare bases by identity.
_interned = functools.lru_cache(maxsize=32)(Basis)
EMPTY = Basis(())
