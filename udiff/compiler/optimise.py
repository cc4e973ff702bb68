"""Rewrites that let more of a graph fuse into one loop."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from udiff.boxes import Array
from udiff.compiler.graph import BOOL, TINY, Graph, Node, is_counting, reachable
from udiff.compiler.layout import SHORT, domain
from udiff.compiler.lowering import ARITHMETIC, COMPARISONS

_CHEAP = ARITHMETIC | COMPARISONS | {"finite_product", "where", "cast", "fabs", "maximum", "minimum"}
_WORTH_REPEATING = 24


def cost(node: Node) -> int:
    """Roughly, the cycles that one vector of results takes."""
    return 1 if node.op in _CHEAP or not node.is_elementwise else 6 if node.op in ("divide", "sqrt") else 30


def optimised(g: Graph, roots: Sequence[Node]) -> list[Node]:
    """Nodes that equal `roots`."""
    rewriter = _Rewriter(g)
    new: dict[Node, Node] = {}
    for node in reachable(roots):
        args = tuple([new[arg] for arg in node.args])
        if node.op == "view":
            new[node] = node if args == node.args and args[0].size <= TINY else rewriter.view(args[0], node.detail)
        elif node.is_elementwise and node.size > TINY:
            new[node] = rewriter.map(node.op, args, node.shape, node.dtype)
        else:
            new[node] = node if args == node.args else g.add(node.op, args, node.shape, node.dtype, node.detail)
    return [new[root] for root in roots]


class _Rewriter:
    def __init__(self, g: Graph) -> None:
        self.g = g
        self.costs: dict[Node, int] = {}  # of computing a large elementwise node from memory

    def view(self, node: Node, labels: Array) -> Node:
        """A slice of a cheap formula is the formula on slices, which needs no array in between."""
        g = self.g
        is_slice = labels.size <= SHORT or (2 * labels.size > node.size > labels.size and is_counting(labels))
        if is_slice and domain(labels.shape, TINY) != domain(node.shape, TINY):
            if self.costs.get(node, _WORTH_REPEATING + 1) <= _WORTH_REPEATING:
                args = [self._operand(arg, node.shape, labels) for arg in node.args]
                return self.map(node.op, tuple(args), labels.shape, node.dtype)
        return g.view(node.base, self._composed(g.labels(node), labels) if node.op == "view" else labels)

    def _operand(self, arg: Node, shape: tuple[int, ...], labels: Array) -> Node:
        if arg.size == 1:
            return self.g.reshape(arg, ())
        return self.view(arg.base, self._composed(np.broadcast_to(self.g.labels(arg), shape), labels))

    def _composed(self, inner: Array, outer: Array) -> Array:
        if inner.flags.c_contiguous and is_counting(inner) and is_counting(outer):
            start = self.g.counting((max(inner.item(-1), TINY) + 1,))
            return np.ndarray(outer.shape, np.intp, start.base, 8 * (inner.item(0) + outer.item(0)), outer.strides)
        return np.asarray(inner.flat[outer.reshape(-1)]).reshape(outer.shape)

    def map(self, op: str, args: tuple[Node, ...], shape: tuple[int, ...], dtype: object) -> Node:
        node = self._split(op, args, shape, dtype) or self.g.add(op, args, shape, dtype)
        if node.is_elementwise and node.size > TINY:
            self.costs[node] = cost(node) + sum(self.costs.get(arg.base, 0) for arg in set(args))
        return node

    def _split(self, op: str, args: tuple[Node, ...], shape: tuple[int, ...], dtype: object) -> Node | None:
        """Arrays padded at their ends, as in a stencil's gradient, are added between the ends in one loop."""
        padded = [arg for arg in args if arg.size > 1]
        if any(arg.op != "concatenate" or arg.shape != shape or arg.detail != padded[0].detail for arg in padded):
            return None
        if not padded:
            return None
        axis = padded[0].detail
        edges = {arg: [0, *itertools.accumulate(piece.shape[axis] for piece in arg.args)] for arg in padded}
        segments = list(itertools.pairwise(sorted(set().union(*edges.values()))))
        if len(segments) > 5 or max(stop - start for start, stop in segments) < max(shape[axis] - 4, SHORT + 1):
            return None

        def part(arg: Node, start: int, stop: int) -> Node:
            if arg.size == 1:
                return arg
            i = int(np.searchsorted(edges[arg], start, side="right")) - 1
            piece, key = arg.args[i], slice(start - edges[arg][i], stop - edges[arg][i])
            return self.view(piece.base, self.g.labels(piece)[(*(slice(None),) * axis, key)])

        pieces = []
        for start, stop in segments:
            piece_shape = (*shape[:axis], stop - start, *shape[axis + 1 :])
            pieces.append(self.map(op, tuple(part(arg, start, stop) for arg in args), piece_shape, dtype))
        return self.g.concatenate(pieces, axis)


def finite_tests(g: Graph, nodes: Sequence[Node]) -> list[Node]:
    """Guards that every element is finite, put where each is computed so that they cost no pass."""
    tests, seen, stack = [], set(), list(nodes)
    while stack:
        node = stack.pop()
        if node in seen or node.base.op in ("constant", "input"):
            continue
        seen.add(node)
        if node.op == "concatenate":
            stack += node.args
        elif (
            node.op == "view"
            and node.size >= node.base.size
            and np.bincount(node.detail.ravel(), minlength=node.base.size).all()
        ):
            stack.append(node.base)
        else:
            tests.append(g.add("finite", (node,), node.shape, BOOL))
    return tests
