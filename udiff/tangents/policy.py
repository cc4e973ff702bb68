"""The thresholds that choose a tangent's storage. They change speed, never the answer."""

import threading
from typing import Any

from udiff.boxes import innermost
from udiff.devices import is_lazy
from udiff.errors import TooLargeError

SMALL = 8192
"""Up to this many entries a dense tangent is computed at once: bookkeeping would cost more."""
FEW_DIRECTIONS = 16
"""A variable this short starts dense even if its values are traced or nested."""
DENSE_FILL = 0.5
"""A sparse tangent turns dense when it fills this share of its directions."""
BLAS_ADVANTAGE = 16
"""A dense matrix product may do this many times the work of a sparse one and still win."""
FEW_ENTRIES = 12
"""A scalar's tangent with up to this many entries is kept in plain Python numbers."""
WIDE = 16
"""A broadcast tangent with more slots than this stays a factor instead of being multiplied out."""
LARGE = 1 << 20
"""Past this many entries, factors survive indexing and reshaping too."""
MAX_TERMS = 96
"""More terms than this are sorted into single entries, which merges the repeated ones."""
MAX_DEPTH = 48
"""The longest chain of deferred scalings."""
DEFERRED_ELEMENTS = 1 << 24
"""Chains on large arrays are shorter, to hold about this many elements at most."""
NARROW = 8
"""A product over a shorter axis, or a tangent with no more slots, is too cheap to put off."""
FEWEST_PUT_OFF = 2
"""In fewer directions nothing is gained by multiplying from the end."""
WORKING = 1 << 24
"""A Jacobian whose tangents grow past this many entries is computed in blocks of columns."""
BLOCK = 1 << 22
"""How many entries the tangents of such a block are to have."""
SPARSE_FILL = 1 / 32
"""A tangent that fills less of its directions than this is cheaper whole than in dense blocks."""


class Overflow(BaseException):
    """Stops the pass that `budget` belongs to. It is no `Exception`, so that the user's function cannot swallow it."""

    def __init__(self, budget: "Budget", rows: int, columns: int) -> None:
        self.budget, self.rows, self.columns = budget, rows, columns


Budget = tuple[int, int, bool, "Budget | None"]
"""Of a pass that could be split: its directions, the entries that it allows a tangent, whether it
ends in one number, and the pass around it."""


class _Thread(threading.local):
    budget: Budget | None = None


current = _Thread()


def seeks_gradient() -> bool:
    return current.budget is not None and current.budget[2]


def require_memory(rows: int, columns: int, *sources: Any) -> None:
    """Refuse a derivative that cannot fit, or stop a pass that should be split, before it is allocated.

    One that is made from a lazy storage among `sources` takes no memory yet.
    """
    if rows * columns > WORKING and not any(is_lazy(innermost(a)) for source in sources for a in source.arrays()):
        budget = current.budget
        while budget is not None:
            directions, allowed, _, outer = budget
            if rows * columns > allowed and columns > max(FEW_DIRECTIONS, SPARSE_FILL * directions):
                raise Overflow(budget, rows, columns)
            budget = outer
        require_room(rows, columns)


def require_room(rows: int, columns: int) -> None:
    """Refuse a derivative that cannot fit."""
    if rows * columns > WORKING:
        import psutil

        needed, free = 8 * rows * columns, psutil.virtual_memory().available
        if needed > free / 2:  # the other half is working space
            error = TooLargeError(
                f"A dense {rows:,} x {columns:,} derivative needs {needed / 1e9:,.1f} GB and as much "
                f"again to work in, but {free / 1e9:.1f} GB is free. Ask for a sparse one with "
                "sparse=True or y.diffs.sparse(x), or for one direction with jvp."
            )
            vars(error)["shape"] = rows, columns  # for a transform that can try again in blocks
            raise error
