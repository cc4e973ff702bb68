"""Levels keep nested derivatives apart: a DiffArray's value may be a DiffArray of a lower level.

Level 0 is constant. Each running transform owns a *frame* of levels, whose first is its own.
Variables bound inside it, or outside any (frame 0), use the levels above that one: all of them
have a tangent at `FIRST`, those of order 2 also at `FIRST - 1`, and so on. The level `UNKNOWN`
holds no numbers; its columns say how many orders are still known for which variable.
"""

import itertools
import threading
import weakref
from typing import Any

import numpy as np

from udiff.tangents import Tangent, from_data
from udiff.tangents.basis import Basis, basis_of

MAX_ORDER = 16
FIRST, UNKNOWN, FRAME = 32, 33, 64

_frames = itertools.count(FRAME, FRAME)
_open = {0}


class _Thread(threading.local):
    frame = 0
    stand_ins: tuple[int, ...] = ()  # the levels at which users' rules are running on zeros


current = _Thread()

clock = [0]
"""How many variables have been bound. Arrays note it, to tell which ones came after them."""

variables: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""The variables that can still be asked about, by their first column."""


class Frame:
    """The level of one call of a transform, for the length of a `with` block."""

    __slots__ = ("level", "outer")

    def __enter__(self) -> int:
        self.outer = current.frame
        self.level = current.frame = next(_frames)
        _open.add(self.level)
        return self.level

    def __exit__(self, *error: object) -> None:
        _open.remove(self.level)
        current.frame = self.outer


def is_open(level: int) -> bool:
    """False for the level of an array that outlived its transform: it is now a constant."""
    return level - level % FRAME in _open


def variables_in(basis: Basis) -> list[Any]:
    candidates = list(variables.values())
    if not basis.runs or not candidates:
        return []
    starts, stops = np.array(basis.runs).T
    following = np.searchsorted(stops, [v.seed.start for v in candidates], side="right").tolist()
    return [v for v, run in zip(candidates, following, strict=True) if run < len(starts) and starts[run] < v.seed.stop]


def known_orders(marks: Tangent) -> dict[int, int]:
    """From a tangent at `UNKNOWN`: the orders still known, by the variable's first column."""
    starts, orders = np.divmod(marks.stored().basis.columns[::-1], MAX_ORDER + 1)
    return dict(zip(starts.tolist(), orders.tolist(), strict=True))


def marks_for(known: dict[int, int], shape: tuple[int, ...]) -> Tangent:
    basis = basis_of(np.array([start * (MAX_ORDER + 1) + order for start, order in known.items()]))
    return from_data(np.zeros(basis.size), basis).broadcast_to(shape)
