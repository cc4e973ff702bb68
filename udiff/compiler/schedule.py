"""Cut a graph into loops and calls. Work of one shape shares a loop, and a value that is only
used there never reaches memory."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from udiff.boxes import Array, Shape
from udiff.compiler.expressions import Address, Buffer, Loop
from udiff.compiler.graph import I64, NATIVE, TINY, Graph, Node, reachable, strides_of
from udiff.compiler.layout import domain, loop_axes

_MANY_SCALARS = 30_000
_IN_MEMORY = ("input", "constant", "result")


@dataclass(eq=False, slots=True)
class Access:
    """How a task reads `base`: from `firsts`, one for each unrolled element, by `strides` or by `table`."""

    base: Node
    firsts: list[int]
    strides: tuple[int, ...] | None
    table: Array = None
    is_aligned: bool = False  # each turn of the loop reads what the same turn of the base's loop computes


@dataclass(eq=False, slots=True)
class Task:
    """Compute `node`, or with a `target`, copy an array there."""

    node: Node
    domain: Shape
    accesses: list[Access]
    target: tuple[Buffer, Access] | None = None
    stage: int = 0  # counted back from the end


@dataclass
class Schedule:
    steps: list[Loop | Node] = field(default_factory=list)  # a node is a call
    buffers: dict[Node, Buffer] = field(default_factory=dict)
    copies: dict[Any, Buffer] = field(default_factory=dict)  # made for an output's position, or a call and operand


def scheduled(g: Graph, outputs: Sequence[Node], others: Sequence[Node]) -> Schedule:
    """The steps that fill a new buffer for each of `outputs`, and compute `others`."""
    return _Scheduler(g, outputs, others).schedule


class _Scheduler:
    def __init__(self, g: Graph, outputs: Sequence[Node], others: Sequence[Node]) -> None:
        self.g, self.schedule = g, Schedule()
        nodes = reachable([*outputs, *others])
        small = sum(node.size for node in nodes if node.size <= 128 and node.is_elementwise)
        self.scalars = 128 if small <= _MANY_SCALARS else 24
        self.users = collections.Counter(arg for node in nodes for arg in node.args if node.op != "finite")
        self.users.update(outputs)
        self.tasks: list[Task] = []
        self.stages: dict[Node, int] = {}  # the latest at which a node can be computed
        self.lanes: dict[Node, tuple[Loop, list[int]]] = {}
        self.tables: dict[bytes, Buffer] = {}
        for position, node in enumerate(outputs):
            self._place(self._copy_of(node, position), 0)
        self.stages.update(dict.fromkeys([node for node in others if node not in self.stages], 0))
        for node in reversed(nodes):
            if node in self.stages:
                self._place(self._tasks_for(node), self.stages[node])
        for task in self.tasks:  # a value is stored or tested while it is still in a register
            if (task.target or task.node.op == "finite") and task.accesses[0].is_aligned:
                task.stage = self.stages[task.accesses[0].base]
        self._fill_loops()

    def buffer(self, node: Node) -> Buffer:
        if node not in self.schedule.buffers:
            constant = np.ascontiguousarray(node.detail) if node.op == "constant" else None
            self.schedule.buffers[node] = Buffer(node.shape, node.dtype, constant, node.op in ("input", "result"))
        return self.schedule.buffers[node]

    # What must be done, and when

    def _place(self, tasks: list[Task], stage: int) -> None:
        stages = self.stages
        for task in tasks:
            task.stage = stage
            self.tasks.append(task)
            for access in task.accesses:
                latest = stage if access.is_aligned else stage + 1
                if stages.get(access.base, -1) < latest:
                    stages[access.base] = latest

    def _is_computed_in_place(self, node: Node) -> bool:
        """Whether a node is computed by one task, in the loop over its own shape."""
        if node.op == "concatenate":
            return node.detail not in loop_axes(node.shape, self.scalars)
        if node.op == "reduce":
            return node.args[0].size <= self.scalars
        return node.op not in _IN_MEMORY and node.op != "call"

    def _tasks_for(self, node: Node) -> list[Task]:
        if node.op in ("input", "constant"):
            return []
        if node.op == "result":
            self.buffer(node)
            self.stages[node.args[0]] = max(self.stages.get(node.args[0], 0), self.stages[node])
            return []
        if node.op == "call":
            return self._call(node)
        if node.op == "concatenate" and not self._is_computed_in_place(node):
            return self._pieces(node, self.buffer(node), self.g.counting(node.shape))
        shape = node.args[0].shape if node.op == "reduce" else node.shape
        axes = loop_axes(shape, self.scalars)
        accesses = [self._read(arg, arg.shape if node.op == "concatenate" else shape, axes) for arg in node.args]
        return [Task(node, tuple([shape[axis] for axis in axes]), accesses)]

    def _call(self, node: Node) -> list[Task]:
        accesses = []
        for position, arg in enumerate(node.args):
            if (node.detail.consumes and not position) or not self._is_strided(arg):
                self._place(self._copy_of(arg, (node, position)), self.stages[node] + 1)
                continue
            accesses.append(Access(arg.base, [], ()))
            if arg.op != "guard" and arg.base.op != "constant":
                buffer = self.buffer(arg.base)
                buffer.is_array = buffer.is_read = True
        return [Task(node, (), accesses)]

    def _is_strided(self, node: Node) -> bool:
        return node.op != "view" or strides_of(node.detail, range(len(node.shape))) is not None

    def _copy_of(self, node: Node, key: Any) -> list[Task]:
        if node.dtype not in NATIVE or not node.size or (node.op == "result" and node.size > TINY):
            if node.base.op != "constant":  # Python copies it
                buffer = self.buffer(node.base)
                buffer.is_array = buffer.is_read = True
            return [Task(self.g.add("positive", (), (), None), (), [Access(node.base, [], ())])]
        buffer = self.schedule.copies[key] = Buffer(node.shape, node.dtype, None, True, True)
        return self._copy(node, buffer, self.g.counting(node.shape))

    def _pieces(self, node: Node, buffer: Buffer, places: Array) -> list[Task]:
        tasks, start = [], 0
        for piece in node.args:
            stop = start + piece.shape[node.detail]
            tasks += self._copy(piece, buffer, places[(*(slice(None),) * node.detail, slice(start, stop))])
            start = stop
        return tasks

    def _copy(self, node: Node, buffer: Buffer, places: Array) -> list[Task]:
        """Store `node` at `places` straight from the loops that compute it."""
        base, is_sole_use = node.base, self.users[node] == 1
        if node.op == "view" and node.size == base.size > self.scalars and base.op not in _IN_MEMORY:
            pulled = np.full(base.size, -1)
            pulled[node.detail] = places
            pulled = pulled.reshape(base.shape)
            strides = strides_of(pulled, range(pulled.ndim)) if pulled.min() >= 0 else None
            axes = loop_axes(base.shape, self.scalars)
            if strides is not None and (base.op == "concatenate" or strides[axes[-1]] <= TINY):
                node, places = base, pulled
        if node.op == "concatenate" and is_sole_use and self.users[node] == 1 and not self._is_computed_in_place(node):
            return self._pieces(node, buffer, places)
        axes = loop_axes(node.shape, self.scalars)
        access, target = self._read(node, node.shape, axes), _access(node, places, axes)
        return [Task(node, domain(node.shape, self.scalars), [access], (buffer, target))]

    def _read(self, node: Node, shape: Shape, axes: tuple[int, ...]) -> Access:
        base = node.base
        if not axes and node is base and (node.shape == shape or node.size == 1):
            firsts = list(range(node.size)) if node.shape == shape else [0] * functools.reduce(int.__mul__, shape)
            access = Access(base, firsts, ())
        else:
            labels = self.g.labels(node)
            access = _access(base, labels if labels.shape == shape else np.broadcast_to(labels, shape), axes)
        if self._is_computed_in_place(base):
            own_axes = loop_axes(base.shape, self.scalars)
            if not axes or not own_axes:
                access.is_aligned = axes == own_axes
            elif [base.shape[axis] for axis in own_axes] == [shape[axis] for axis in axes]:
                own = _access(base, self.g.counting(base.shape), own_axes)
                access.is_aligned = access.strides == own.strides and set(access.firsts) <= set(own.firsts)
        return access

    # The loops' bodies

    def _fill_loops(self) -> None:
        loops: dict[tuple[int, Shape], Loop] = {}
        steps: list[tuple[int, bool, Loop | Node]] = []
        # Within a stage, a task follows the nodes that it reads, and those have lower numbers.
        for task in sorted(self.tasks, key=lambda task: (-task.stage, task.node.number, task.target is not None)):
            if task.node.op == "call":
                steps.append((-task.stage, True, task.node))
            elif task.node.dtype is not None:
                if (task.stage, task.domain) not in loops:
                    loops[task.stage, task.domain] = Loop(task.domain)
                    steps.append((-task.stage, False, loops[task.stage, task.domain]))
                self._perform(task, loops[task.stage, task.domain])
        for node, buffer in self.schedule.buffers.items():
            if buffer.is_read and node in self.lanes:
                loop, lanes = self.lanes[node]
                self._store(loop, buffer, self._own_access(node), lanes)
        self.schedule.steps = [step for _, _, step in sorted(steps, key=lambda item: item[:2])]

    def _own_access(self, node: Node) -> Access:
        return _access(node, self.g.counting(node.shape), loop_axes(node.shape, self.scalars))

    def _store(self, loop: Loop, buffer: Buffer, target: Access, lanes: list[int]) -> None:
        assert target.strides is not None
        loop.stores += [
            (Address(buffer, first, target.strides), x) for first, x in zip(target.firsts, lanes, strict=True)
        ]

    def _perform(self, task: Task, loop: Loop) -> None:
        node = task.node
        if node.op == "guard":
            loop.guards += self._fetch(task.accesses[0], loop)
            return
        operands = [self._fetch(access, loop) for access in task.accesses]
        if task.target:
            self._store(loop, *task.target, operands[0])
        elif node.op == "finite":
            loop.finite += [x for x in operands[0] if x not in loop.constants or not np.isfinite(loop.constants[x])]
        elif node.op == "reduce":
            self._reduce(node, loop, operands[0])
        elif node.op == "concatenate":
            axes = loop_axes(node.shape, self.scalars)
            shapes = [[1 if axis in axes else n for axis, n in enumerate(arg.shape)] for arg in node.args]
            pieces = [np.reshape(lanes, shape) for lanes, shape in zip(operands, shapes, strict=True)]
            self.lanes[node] = loop, np.concatenate(pieces, node.detail).ravel().tolist()
        else:
            self.lanes[node] = loop, [loop.apply(node.op, node.dtype, args) for args in zip(*operands, strict=True)]

    def _reduce(self, node: Node, loop: Loop, lanes: list[int]) -> None:
        op, shape = node.detail[0], node.args[0].shape
        target = _access(node, np.broadcast_to(self.g.counting(node.shape), shape), loop_axes(shape, self.scalars))
        totals: dict[int, int] = {}
        for first, lane in zip(target.firsts, lanes, strict=True):
            totals[first] = loop.apply(op, node.dtype, (totals[first], lane)) if first in totals else lane
        if loop.domain:
            assert target.strides is not None
            loop.reductions += [
                (Address(self.buffer(node), first, target.strides), x, op) for first, x in totals.items()
            ]
        else:
            self.lanes[node] = loop, [totals[first] for first in range(node.size)]

    def _fetch(self, access: Access, loop: Loop) -> list[int]:
        base, strides = access.base, access.strides
        if access.is_aligned and self.lanes[base][0] is loop:
            lanes = self.lanes[base][1]
            if not loop.domain:
                return [lanes[first] for first in access.firsts]
            by_first = dict(zip(self._own_access(base).firsts, lanes, strict=True))
            return [by_first[first] for first in access.firsts]
        if base.op == "constant" and strides is not None and not any(strides):
            return [loop.constant(base.detail.flat[first]) for first in access.firsts]
        if strides is None:
            self.buffer(base).is_read = True
            return [self._gather(loop, self.buffer(base), table) for table in access.table]
        return [self._load(loop, base, first, strides) for first in access.firsts]

    def _load(self, loop: Loop, base: Node, first: int, strides: tuple[int, ...]) -> int:
        if base in self.lanes and not any(strides):
            source, lanes = self.lanes[base]
            if not source.domain and lanes[first] in source.constants:
                return loop.nothing if lanes[first] == source.nothing else loop.constant(source.constants[lanes[first]])
        buffer = self.buffer(base)
        buffer.is_read = True
        return loop.add(("load", base.dtype, Address(buffer, first, strides)))

    def _gather(self, loop: Loop, buffer: Buffer, positions: Array) -> int:
        """Components of one row differ by a constant, so they share a table."""
        first, table = positions.item(0), np.ascontiguousarray(positions - positions.item(0), I64)
        shared = self.tables.setdefault(table.tobytes(), Buffer(table.shape, I64, table))
        index = loop.add(("load", I64, Address(shared, 0, tuple(stride // 8 for stride in table.strides))))
        return loop.add(("gather", buffer.dtype, index, Address(buffer, first, (0,) * table.ndim)))


def _access(base: Node, labels: Array, axes: tuple[int, ...]) -> Access:
    if not axes:
        return Access(base, labels.ravel().tolist(), ())
    firsts = labels[tuple(slice(1) if axis in axes else slice(None) for axis in range(labels.ndim))].ravel().tolist()
    if (strides := strides_of(labels, axes)) is not None:
        return Access(base, firsts, strides)
    by_lane = np.moveaxis(labels, axes, range(-len(axes), 0))
    return Access(base, firsts, None, by_lane.reshape(-1, *by_lane.shape[-len(axes) :]))
