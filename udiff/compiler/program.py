"""A schedule as a Python function: it allocates arrays, and calls compiled loops and what did not lower."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from udiff import blocks, loops
from udiff.array.state import read_only
from udiff.boxes import Array, Function, quiet
from udiff.compiler import native
from udiff.compiler.emit import IDENTITIES, emitted
from udiff.compiler.expressions import Buffer, Loop
from udiff.compiler.graph import F64, Node, Operand, strides_of
from udiff.compiler.instructions import scalar_literal
from udiff.compiler.outline import outlined
from udiff.compiler.schedule import Schedule
from udiff.compiler.source import Source

_SLOW_OPERATIONS = {"divide": 6, "sqrt": 6, "gather": 10}
_FAST_OPERATIONS = {"constant", "load", "add", "subtract", "multiply", "negative", "where", "cast"}
_FREES_THE_LOCK = 100_000  # of work, in cycles
_WORTH_THREADS = 1_500_000
_LONG_MODULE = 30_000  # lines
_DATA = object.__basicsize__  # where an ndarray keeps the address of its elements


def work(loop: Loop) -> int:
    """Roughly, the cycles that a loop takes."""
    if not loop.domain:
        return 0
    ops = [loop.expressions[number][0] for number in loop.needed()]
    each = sum(1 if op in _FAST_OPERATIONS else _SLOW_OPERATIONS.get(op, 20) for op in ops) + 6 * len(loop.stores)
    return math.prod(loop.domain) * each // 8


class Program:
    """Writes the statements that run `schedule` into `source`; `value` and `output` then name results."""

    def __init__(self, schedule: Schedule, source: Source, inputs: dict[Node, str]) -> None:
        self.schedule, self.source = schedule, source
        self.names = {schedule.buffers[node]: name for node, name in inputs.items() if node in schedule.buffers}
        self.products: dict[Node, str] = {}
        self.declarations: set[str] = set()
        self.functions: dict[str, str] = {}  # by their text, so the steps of a time loop share code
        self.entries: dict[str, str] = {}
        self.constants: list[Array] = []
        steps = [piece for s in schedule.steps for piece in ([s] if isinstance(s, Node) else outlined(s))]
        steps = [s for s in steps if isinstance(s, Node) or s.stores or s.reductions or s.can_fail]
        self.emitted = {step: emitted(step, self.declarations) for step in steps if isinstance(step, Loop)}
        self._lay_out_workspace()
        self.results = collections.defaultdict(list)
        for node in schedule.buffers:
            if node.op == "result":
                self.results[node.args[0]].append(node)
        for kind, group in itertools.groupby(steps, self._kind):
            if kind == "plain":
                self._run_together(list(group))  # type: ignore[arg-type]
            else:
                for step in group:
                    self._call(step) if isinstance(step, Node) else self._run_shared(step)
        self._compile()

    def _kind(self, step: Loop | Node) -> str:
        if isinstance(step, Node):
            return "call"
        return (
            "shared" if loops.thread_count() > 1 and work(step) >= _WORTH_THREADS and step.domain[0] >= 16 else "plain"
        )

    def _lay_out_workspace(self) -> None:
        """One block for all that only loops see. A place is used again once its last reader is done."""
        for loop in self.emitted:
            if self._kind(loop) == "shared":
                for address, _, _ in loop.reductions:
                    address.buffer.is_array = True
        last_use = {buffer: loop for loop, (_, buffers) in self.emitted.items() for buffer in buffers}
        self.offsets: dict[Buffer, int] = {}
        free: dict[int, list[int]] = collections.defaultdict(list)
        size = 0
        for loop, (_, buffers) in self.emitted.items():
            own = [b for b in buffers if b.constant is None and not b.is_array]
            lengths = [-(-math.prod(b.shape) * b.dtype.itemsize // 64) * 64 for b in own]
            for buffer, length in zip(own, lengths, strict=True):
                if buffer not in self.offsets:
                    self.offsets[buffer] = free[length].pop() if free[length] else (size := size + length) - length
            for buffer, length in zip(own, lengths, strict=True):
                if last_use[buffer] is loop:
                    free[length].append(self.offsets[buffer])
        self.workspace = self._allocate((size + 64,), np.dtype(np.uint8)) if size else None

    def _allocate(self, shape: tuple[int, ...], dtype: Any) -> str:
        empty = blocks.empty if math.prod(shape) * dtype.itemsize >= blocks.LARGE else np.empty
        return self.source.assign(
            f"{self.source.known(empty)}({shape}{'' if dtype == F64 else ', ' + self.source.known(dtype)})"
        )

    def _array(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            self.names[buffer] = self._allocate(buffer.shape, buffer.dtype)
        return self.names[buffer]

    # Compiled steps

    def _entry(self, group: Sequence[Loop], is_shared: bool) -> tuple[str, list[Buffer]]:
        """A function that Python can call with arrays, and the buffers that it takes after its bounds."""
        taken = list(dict.fromkeys(b for loop in group for b in self.emitted[loop][1] if b.is_array))
        lines, pointers = [], {}
        for i, key in enumerate(["bounds"] * is_shared + ["workspace"] * bool(self.workspace) + taken):  # type: ignore[operator]
            lines += [f"%s{i} = getelementptr ptr, ptr %args, i64 {i}", f"%o{i} = load ptr, ptr %s{i}"]
            lines += [f"%f{i} = getelementptr i8, ptr %o{i}, i64 {_DATA}", f"%a{i} = load ptr, ptr %f{i}"]
            pointers[key] = f"%a{i}"
        if self.workspace:
            lines.append(f"%past = getelementptr i8, ptr {pointers['workspace']}, i64 63")
            lines.append("%aligned = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -64)")
        if is_shared:
            lines += [
                "%begin = load i64, ptr %a0",
                "%last = getelementptr i64, ptr %a0, i64 1",
                "%end = load i64, ptr %last",
            ]

        def pointer(buffer: Buffer, element: int = 0) -> str:
            offset = element * buffer.dtype.itemsize
            if buffer.constant is not None:
                self.constants.append(buffer.constant)
                return _address(buffer.constant.ctypes.data + offset)
            base, offset = (
                (pointers[buffer], offset) if buffer.is_array else ("%aligned", self.offsets[buffer] + offset)
            )
            lines.append(f"%w{len(lines)} = getelementptr i8, ptr {base}, i64 {offset}")
            return f"%w{len(lines) - 1}"

        is_long = is_shared or sum(map(work, group)) >= _FREES_THE_LOCK
        if is_long:
            lines.append(f"%thread = call ptr {_python('PyEval_SaveThread')}()")
        lines += ["br label %step0", "step0:"]
        block = 0
        for loop in group:
            text, origins = self.emitted[loop]
            for buffer, op in () if is_shared else {address.buffer: op for address, _, op in loop.reductions}.items():
                start = scalar_literal(IDENTITIES[op], F64)
                lines.append(f"call void @fill(ptr {pointer(buffer)}, i64 {math.prod(buffer.shape)}, double {start})")
            bounds = "i64 %begin, i64 %end" if is_shared else f"i64 0, i64 {loop.domain[0] if loop.domain else 0}"
            arguments = "".join([f", ptr {pointer(*origin)}" for origin in origins.items()])
            call = f"call i1 @{self.functions.setdefault(text, f'loop{len(self.functions)}')}({bounds}{arguments})"
            lines.append(f"%held{len(lines)} = {call}")
            if loop.can_fail:
                block += 1
                lines += [f"br i1 %held{len(lines) - 1}, label %step{block}, label %done", f"step{block}:"]
        failures = "".join(f", [1, %step{i}]" for i in range(block))
        lines += ["br label %done", "done:", f"%failed = phi i64 [0, %step{block}]{failures}"]
        if is_long:
            lines.append(f"call void {_python('PyEval_RestoreThread')}(ptr %thread)")
        lines += [f"%result = call ptr {_python('PyLong_FromSsize_t')}(i64 %failed)", "ret ptr %result"]
        text = "(ptr %self, ptr %args, i64 %count) #0 {\n" + "\n".join(lines) + "\n}"
        return self.entries.setdefault(text, f"entry{len(self.entries)}"), taken

    def _run_together(self, group: Sequence[Loop]) -> None:
        entry, taken = self._entry(group, is_shared=False)
        call = f"{entry}({', '.join(filter(None, [self.workspace, *map(self._array, taken)]))})"
        self.source.miss_if(call) if any(loop.can_fail for loop in group) else self.source.do(call)

    def _run_shared(self, loop: Loop) -> None:
        """Threads take parts of the outermost axis. Each has totals of its own, which are then combined."""
        entry, taken = self._entry([loop], is_shared=True)
        length, step = loop.domain[0], native.target().lanes if len(loop.domain) == 1 else 1
        count = min(work(loop) * 4 // _WORTH_THREADS, 8 * loops.thread_count(), length // 8)
        edges = [length * i // count // step * step for i in range(count)] + [length]
        bounds = [np.array(pair, np.int64) for pair in itertools.pairwise(edges)]
        reduced = {address.buffer: op for address, _, op in loop.reductions}
        totals = {i + bool(self.workspace): getattr(np, reduced[b]) for i, b in enumerate(taken) if b in reduced}
        arrays = "".join(f"{name}, " for name in filter(None, [self.workspace, *map(self._array, taken)]))
        known = self.source.known
        self.source.miss_if(f"{known(_in_threads)}({entry}, {known(bounds)}, ({arrays}), {known(totals)})")

    def _compile(self) -> None:
        if self.entries:
            parts = [f"define internal i1 @{name}{text}" for text, name in self.functions.items()]
            parts += [f"define ptr @{name}{text}" for text, name in self.entries.items()]
            module = "\n".join([*sorted(self.declarations), _PRELUDE, *parts])
            names = list(self.entries.values())
            self.source.namespace.update(
                zip(
                    names,
                    native.compiled(module, names, self.constants, is_long=module.count("\n") > _LONG_MODULE),
                    strict=True,
                )
            )

    # Steps in Python

    def value(self, node: Node) -> str:
        """An expression for an array that shares memory with `node`'s buffer, or with its constant."""
        base, known = node.base, self.source.known
        if base.op == "constant":
            constant = base.detail if node is base else base.detail.reshape(-1)[node.detail, ...]
            constant.flags.writeable = False
            return known(constant)
        name = self.names[self.schedule.buffers[base]]
        if node is base:
            return name
        strides = strides_of(node.detail, range(len(node.shape))) if node.size else None
        if strides is None:
            return f"{name}.reshape(-1)[{known(node.detail)}]"
        size = node.dtype.itemsize
        layout = f"{node.detail.item(0) * size}, {tuple(stride * size for stride in strides)}"
        return f"{known(np.ndarray)}({node.shape}, {known(node.dtype)}, {name}, {layout})"

    def output(self, node: Node, key: Any) -> str:
        """An expression for a new array with the contents of `node`."""
        if key in self.schedule.copies:
            return self._array(self.schedule.copies[key])
        is_own = node.op == "result" and node.args[0].detail.consumes
        return self.value(node) if is_own else f"{self.source.known(blocks.copy)}({self.value(node)})"

    def _call(self, node: Node) -> None:
        call, source = node.detail, self.source

        def spelled(item: Any) -> str:
            if isinstance(item, Operand):
                arg, key = node.args[item.position], (node, item.position)
                array = self.output(arg, key) if call.consumes and not item.position else None
                array = array or (
                    self._array(self.schedule.copies[key]) if key in self.schedule.copies else self.value(arg)
                )
                array = f"{source.known(read_only)}({array})" if hasattr(call.func, "is_opaque") else array
                return f"{array}[()]" if item.is_scalar else array
            if type(item) in (tuple, list):
                items = "".join(f"{spelled(x)}, " for x in item)
                return f"({items})" if type(item) is tuple else f"[{items}]"
            return source.known(item)

        arguments = [*map(spelled, call.args), *(f"{name}={spelled(x)}" for name, x in call.kwargs.items())]
        func = source.known(
            call.func if hasattr(call.func, "is_opaque") else getattr(call.func, "__wrapped__", call.func)
        )
        returned = self.products[node] = source.assign(f"{source.known(quiet)}().run({func}, {', '.join(arguments)})")
        for result in self.results[node]:
            part = returned + "".join(f"[{i}]" for i in result.detail)
            # A user's function may return the same buffer each time.
            convert = np.array if hasattr(call.func, "is_opaque") else np.asarray
            name = self.names[self.schedule.buffers[result]] = source.assign(
                f"{source.known(convert)}({part}, order='C')"
            )
            source.miss_if(f"{name}.shape != {result.shape} or {name}.dtype != {source.known(result.dtype)}")


def _in_threads(entry: Function, bounds: list[Array], arrays: tuple[Array, ...], totals: dict[int, Any]) -> bool:
    """Run a loop in parts, and return whether a guard failed."""
    failures = []
    shares = {i: np.full((len(bounds), *arrays[i].shape), IDENTITIES[ufunc.__name__]) for i, ufunc in totals.items()}

    def run(part: int) -> None:
        own = [shares[i][part, ...] if i in shares else array for i, array in enumerate(arrays)]
        failures.append(entry(bounds[part], *own))

    loops.in_parallel(run, range(len(bounds)))
    for i, ufunc in totals.items():
        quiet().run(ufunc.reduce, shares[i], out=arrays[i])
    return any(failures)


def _address(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def _python(function: str) -> str:
    return _address(native.python_function(function))


_PRELUDE = """
attributes #0 = { nounwind noinline "min-legal-vector-width"="512" "prefer-vector-width"="512" }
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
define internal void @fill(ptr %array, i64 %count, double %value) #0 {
entry:
br label %loop
loop:
%i = phi i64 [0, %entry], [%next, %loop]
%place = getelementptr double, ptr %array, i64 %i
store double %value, ptr %place
%next = add i64 %i, 1
%more = icmp slt i64 %next, %count
br i1 %more, label %loop, label %done
done:
ret void
}
"""
