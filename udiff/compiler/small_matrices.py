"""Small linear systems, written out so that they fuse with their neighbours and vectorise over a stack."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from udiff.boxes import Array
from udiff.compiler.graph import BOOL, Graph, Node
from udiff.compiler.lowering import lowers, node_of
from udiff.rules.inverses import inverse_or_nan, log_determinant, solution

LARGEST = 6
_MOST_COLUMNS = 64


def _entry(g: Graph, row: Node, column: int) -> Node:
    return g.part(row, len(row.shape) - 1, column, column + 1)


def _triangular(g: Graph, matrix: Node) -> tuple[list[Node], Node]:
    """The rows after Gaussian elimination with partial pivoting, and the sign of the permutation."""
    axis = len(matrix.shape) - 2
    rows, sign = [g.part(matrix, axis, i, i + 1) for i in range(matrix.shape[axis])], g.constant(1, matrix.dtype)
    removed = [g.constant(np.zeros(rows[0].shape[-1]), matrix.dtype)] * len(rows)  # from each entry, in size
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            is_larger = g.map("greater", *(g.map("fabs", _entry(g, rows[j], k)) for j in (i, k)), dtype=BOOL)
            for items in (rows, removed):
                items[k], items[i] = (
                    g.map("where", is_larger, *pair) for pair in ((items[i], items[k]), (items[k], items[i]))
                )
            sign = g.map("where", is_larger, g.map("negative", sign), sign)
        _require_sound(g, _entry(g, rows[k], k), _entry(g, removed[k], k))
        for i in range(k + 1, len(rows)):
            multiple = g.map("multiply", g.map("divide", _entry(g, rows[i], k), _entry(g, rows[k], k)), rows[k])
            rows[i], removed[i] = (
                g.map("subtract", rows[i], multiple),
                g.map("add", removed[i], g.map("fabs", multiple)),
            )
    return rows, sign


def _require_sound(g: Graph, pivot: Node, removed: Node) -> None:
    """If a pivot is lost in rounding, a guard fails and LAPACK says whether the matrix is singular."""
    noise = g.map("multiply", removed, g.constant(256 * np.finfo(pivot.dtype).eps, pivot.dtype))
    is_sound = g.map("greater", g.map("fabs", pivot), noise, dtype=BOOL)
    g.assumed_finite.append(g.map("where", is_sound, pivot, g.constant(np.nan, pivot.dtype)))


def _is_ordinary(a: Any, ans: Array) -> bool:
    return a.shape[-1] <= LARGEST and ans.dtype.kind == "f" and bool(np.isfinite(ans).all())


@lowers(np.linalg.solve, solution)
def _solve(g: Graph, ans: Array, a: Any, b: Any) -> Node | None:
    a, b = node_of(g, a, ans.dtype), node_of(g, b, ans.dtype)
    n, batch = a.shape[-1], ans.shape[: -1 if len(b.shape) == 1 else -2]
    b = g.reshape(b, (n, 1)) if len(b.shape) == 1 else b
    if not _is_ordinary(a, ans) or b.shape[-1] > _MOST_COLUMNS:
        return None
    last = len(batch) + 1
    rows, _ = _triangular(g, g.concatenate([g.broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b)], last))
    solved: dict[int, Node] = {}
    for i in reversed(range(n)):
        rest = g.part(rows[i], last, n, n + b.shape[-1])
        for j, known in solved.items():
            rest = g.map("subtract", rest, g.map("multiply", _entry(g, rows[i], j), known))
        solved[i] = g.map("divide", rest, _entry(g, rows[i], i))
    return g.reshape(g.concatenate([solved[i] for i in range(n)], last - 1), ans.shape)


@lowers(np.linalg.inv, inverse_or_nan)
def _inverse(g: Graph, ans: Array, a: Node) -> Node | None:
    return _solve(g, ans, a, np.eye(a.shape[-1])) if _is_ordinary(a, ans) else None


@lowers(np.linalg.slogdet, log_determinant)
def _log_determinant(g: Graph, ans: Any, a: Node) -> tuple[Node, Node] | None:
    if not _is_ordinary(a, ans.logabsdet):
        return None
    rows, sign = _triangular(g, g.cast(a, ans.sign.dtype))
    pivots = [_entry(g, row, i) for i, row in enumerate(rows)]
    for pivot in pivots:
        sign = g.map("multiply", sign, g.map("copysign", g.constant(1, pivot.dtype), pivot))
    size = functools.reduce(functools.partial(g.map, "add"), [g.map("log", g.map("fabs", pivot)) for pivot in pivots])
    return g.reshape(sign, ans.sign.shape), g.reshape(size, ans.sign.shape)
