"""The straight-line program that a trace records. Equal steps are one node.

| `op` | `args` | `detail` |
| --- | --- | --- |
| input | | its position |
| constant | | the array |
| view | the base | for each element, its flat position in the base |
| concatenate | the pieces | the axis |
| reduce | the operand | the ufunc's name and the axes, which are kept |
| call | the operands, after a guard to wait for | a `Call` |
| result | a call | its position among the call's results |
| guard | a condition, and the guard before it | |
| finite | an array; this is a guard that it holds no inf or NaN | |
| anything else | operands that broadcast | |
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape

F64, F32, I64, BOOL = (np.dtype(kind) for kind in (float, np.float32, np.int64, bool))
NATIVE = frozenset({F64, F32, I64, BOOL})
STRUCTURAL = frozenset({"input", "constant", "view", "concatenate", "reduce", "call", "result", "guard", "finite"})
TINY = 256
"""Up to this many elements, arrays are compared by their bytes."""


class Node:
    __slots__ = ("args", "detail", "dtype", "number", "op", "shape", "size")

    def __init__(self, op: str, args: tuple[Node, ...], shape: Shape, dtype: Any, detail: Any, number: int) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.size = math.prod(shape)
        self.dtype = dtype
        self.detail = detail
        self.number = number  # greater than that of its arguments

    @property
    def base(self) -> Node:
        return self.args[0] if self.op == "view" else self

    @property
    def is_elementwise(self) -> bool:
        return self.op not in STRUCTURAL


@dataclass(frozen=True)
class Operand:
    """Stands for one of a call's nodes among its arguments."""

    position: int
    is_scalar: bool


@dataclass(eq=False)
class Call:
    """A function that is run as it is."""

    func: Function
    args: Any
    kwargs: dict[str, Any]
    consumes: bool = False  # whether it writes into its first operand or keeps it


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[Any, Node] = {}
        self.assumed_finite: list[Node] = []  # what a lowering needs a guard for
        self._counting = np.arange(TINY)
        self._tiny_labels: dict[Shape, Array] = {}
        self._tables: dict[Any, list[Array]] = {}

    def add(
        self, op: str, args: tuple[Node, ...], shape: Shape, dtype: Any, detail: Any = None, key: Any = None
    ) -> Node:
        """The node for this step. `key` stands for a `detail` that cannot be hashed."""
        identity = (op, args, shape, dtype, detail if key is None else key)
        node = self.nodes.get(identity)
        if node is None:
            node = self.nodes[identity] = Node(op, args, shape, dtype, detail, len(self.nodes))
        return node

    def constant(self, value: Any, dtype: Any = None) -> Node:
        array = np.asarray(value, dtype)
        if array.size > TINY and 0 in array.strides:
            stored = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
            if stored.size < array.size:
                return self.broadcast(self.constant(stored), array.shape)
        key, kept = self._interned(array)
        return self.add("constant", (), array.shape, array.dtype, kept, key)

    def _interned(self, array: Array) -> tuple[Any, Array]:
        """A key for the contents, and a copy that nobody else can write."""
        if array.size <= TINY:
            return array.tobytes(), array.copy()
        alike = self._tables.setdefault((array.shape, array.dtype, array.flat[:: array.size // 16].tobytes()), [])
        kept = next(
            (
                other
                for other in alike
                if other.tobytes("A") == array.tobytes("A") and other.flags.fnc == array.flags.fnc
            ),
            None,
        )
        if kept is None:
            kept = array.copy(order="K")
            alike.append(kept)
        return id(kept), kept

    def map(self, op: str, *args: Node, dtype: Any = None) -> Node:
        shape = args[0].shape
        for arg in args:
            if arg.shape != shape and arg.shape:
                shape = np.broadcast_shapes(shape, arg.shape) if shape else arg.shape
        return self.add(op, args, shape, dtype or args[-1].dtype)

    def cast(self, node: Node, dtype: Any) -> Node:
        if node.dtype == dtype:
            return node
        return self.constant(node.detail, dtype) if node.op == "constant" else self.map("cast", node, dtype=dtype)

    # Views are made by rearranging labels with NumPy itself.

    def counting(self, shape: Shape) -> Array:
        """0, 1, 2, ... in this shape. `strides_of` knows the views of it at a glance."""
        size = math.prod(shape)
        if size <= TINY:
            if shape not in self._tiny_labels:
                self._tiny_labels[shape] = np.arange(size).reshape(shape)
            return self._tiny_labels[shape]
        if size > self._counting.size:
            self._counting = np.arange(size).view(_Counting).copy()
        return np.ndarray(shape, np.intp, self._counting)

    def labels(self, node: Node) -> Array:
        """For each element of `node`, its flat position in `node.base`."""
        return node.detail if node.op == "view" else self.counting(node.shape)

    def view(self, base: Node, labels: Array) -> Node:
        labels = np.asarray(labels)
        if labels.size <= TINY:
            key: Any = labels.tobytes()
            if labels.shape == base.shape and key == self.counting(base.shape).tobytes():
                return base
        elif (strides := strides_of(labels, range(labels.ndim))) is not None:
            key = (labels.item(0), strides)
            if labels.shape == base.shape and key == (0, strides_of(self.counting(base.shape), range(labels.ndim))):
                return base
            source = self.counting((max(base.size, TINY + 1),)).base
            labels = np.ndarray(labels.shape, np.intp, source, key[0] * 8, [8 * stride for stride in strides])
        else:
            key, labels = self._interned(labels)
        return self.add("view", (base,), labels.shape, base.dtype, labels, key)

    def move(self, node: Node, rearrange: Function) -> Node:
        """Apply a function that only picks and repeats elements."""
        if node.op == "constant" and node.size <= TINY and (moved := np.asarray(rearrange(node.detail))).size <= TINY:
            return self.constant(moved)
        return self.view(node.base, rearrange(self.labels(node)))

    def broadcast(self, node: Node, shape: Shape) -> Node:
        return node if node.shape == shape else self.move(node, lambda labels: np.broadcast_to(labels, shape))

    def reshape(self, node: Node, shape: Shape) -> Node:
        if node.shape == shape:
            return node
        if node.size > TINY and node.op == "view" and is_counting(node.detail):
            if not is_counting(node.detail.reshape(shape)):  # a strided copy beats a table of positions
                node = self.map("positive", node)
        return self.move(node, lambda labels: labels.reshape(shape))

    def part(self, node: Node, axis: int, start: int, stop: int) -> Node:
        return self.move(node, lambda labels: labels[(*(slice(None),) * axis, slice(start, stop))])

    def concatenate(self, pieces: Sequence[Node], axis: int) -> Node:
        first = pieces[0].shape
        shape = (*first[:axis], sum(piece.shape[axis] for piece in pieces), *first[axis + 1 :])
        filled = tuple(piece for piece in pieces if piece.size)
        return filled[0] if len(filled) == 1 else self.add("concatenate", filled, shape, pieces[0].dtype, axis)


class _Counting(np.ndarray):
    """Marks the memory that holds 0, 1, 2, ..."""


def is_counting(labels: Array) -> bool:
    while labels is not None and type(labels) is not _Counting:
        labels = getattr(labels, "base", None)
    return labels is not None


def strides_of(labels: Array, axes: Iterable[int]) -> tuple[int, ...] | None:
    """By how much labels step along each of `axes`, or None if that varies."""
    strides = []
    is_known = is_counting(labels)
    for axis in axes:
        if labels.shape[axis] == 1 or not labels.strides[axis]:
            strides.append(0)
        elif is_known:
            strides.append(labels.strides[axis] // labels.itemsize)
        else:
            steps = np.diff(labels, axis=axis)
            if steps.item(0) != steps.item(-1) or (steps != steps.item(0)).any():
                return None
            strides.append(steps.item(0))
    return tuple(strides)


def reachable(roots: Iterable[Node]) -> list[Node]:
    """The nodes that `roots` need, arguments first. All others are dead."""
    seen = set(roots)
    stack = list(seen)
    while stack:
        for arg in stack.pop().args:
            if arg not in seen:
                seen.add(arg)
                stack.append(arg)
    return sorted(seen, key=lambda node: node.number)
