"""A loop as an LLVM function.

The last axis is vectorised. Its final vector overlaps the one before instead of running past the
end, so every address is one that the graph names and nothing is touched out of bounds.
"""

from __future__ import annotations

import collections
import math
from typing import Any

from udiff.compiler import native
from udiff.compiler.expressions import Address, Buffer, Loop
from udiff.compiler.graph import BOOL, F32, F64
from udiff.compiler.instructions import TYPES, Writer

IDENTITIES = {"add": 0.0, "multiply": 1.0, "maximum": -math.inf, "minimum": math.inf}


def emitted(loop: Loop, declarations: set[str]) -> tuple[str, dict[Buffer, int]]:
    """The function's text after its name, and for each buffer that it takes, the element to point at.

    Its first two parameters bound the outermost index. It returns whether the guards held.
    """
    emitter = _Emitter(loop, declarations)
    parameters = "".join(f", ptr noalias {name}" for name in emitter.pointers.values())
    return f"(i64 %begin, i64 %end{parameters}) #0 {{\n" + "\n".join(emitter.lines) + "\n}", emitter.origins


def _stored_type(dtype: Any) -> str:
    return "i8" if dtype == BOOL else TYPES[dtype]


class _Emitter:
    def __init__(self, loop: Loop, declarations: set[str]) -> None:
        self.loop = loop
        self.width = min(native.target().lanes, 2 ** (loop.domain[-1].bit_length() - 1)) if loop.domain else 1
        self.w = Writer(self.width, declarations)
        self.pointers: dict[Buffer, str] = {}
        self.origins: dict[Buffer, int] = {}  # so that the same work on another row has the same text
        self.values: dict[int, str] = {}
        self.known: dict[Any, str] = {}
        self.indices: list[str] = []
        self.lines = self.w.lines
        self.lines.append("entry:")
        self.block = "entry"
        held = self._nest() if loop.domain else self._straight()
        self.lines.append(f"ret i1 {held}")

    def _straight(self) -> str:
        for number in self.loop.needed():
            self._compute(number)
        for address, number in self.loop.stores:
            self._store(address, [number])
        held = self._is_zero(self._finite_test("0.0")) if self.loop.finite else "true"
        for number in self.loop.guards:
            held = self.w.do(f"and i1 {held}, {self.values[number]}")
        return held

    def _finite_test(self, total: str) -> str:
        """`total`, plus zero if the values to test are finite and NaN if not. Overflow is a harmless alarm."""
        w = self.w
        values = [
            self.values[x] if self.loop.expressions[x][1] == F64 else w.compute("cast", F64, F32, [self.values[x]])
            for x in dict.fromkeys(self.loop.finite)
        ]
        while len(values) > 1:
            pairs = [values[i : i + 2] for i in range(0, len(values), 2)]
            values = [w.compute("add", F64, F64, pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return w.compute("add", F64, F64, [total, w.compute("subtract", F64, F64, values * 2)])

    def _is_zero(self, value: str) -> str:
        w = self.w
        test = w.compute("equal", BOOL, F64, [value, "zeroinitializer"])
        return (
            test if self.width == 1 else w.call("i1", f"llvm.vector.reduce.and.v{self.width}i1", [(w.of("i1"), test)])
        )

    def _return_unless(self, condition: str) -> None:
        self.block = label = self.w.name()[1:]
        self.lines += [
            f"br i1 {condition}, label %{label}, label %{label}.out",
            f"{label}.out:",
            "ret i1 false",
            f"{label}:",
        ]

    def _open(self, start: str) -> tuple[str, str, str]:
        label, index, following = self.w.name()[1:], self.w.name(), self.w.name()
        self.lines += [
            f"br label %{label}",
            f"{label}:",
            f"{index} = phi i64 [{start}, %{self.block}], [{following}, %{label}.next]",
        ]
        self.block = label
        return label, index, following

    def _close(self, label: str, index: str, following: str, step: int, stop: str) -> None:
        self.lines += [f"br label %{label}.next", f"{label}.next:", f"{following} = add i64 {index}, {step}"]
        goes_on = self.w.do(f"icmp slt i64 {following}, {stop}")
        self.lines += [f"br i1 {goes_on}, label %{label}, label %{label}.done", f"{label}.done:"]
        self.block = f"{label}.done"

    def _nest(self) -> str:
        loop, w = self.loop, self.w
        bounds = [("%begin", "%end"), *(("0", str(n)) for n in loop.domain[1:])]
        outer = [self._open(start) for start, _ in bounds[:-1]]
        self.indices = [index for _, index, _ in outer]
        varying = self._compute_invariants()
        before, inner = self.block, self._open(bounds[-1][0])
        totals = [(w.name(), w.name(), *item) for item in loop.reductions if not item[0].strides[-1]]
        for total, updated, _, _, op in totals:
            start = w.literal(IDENTITIES[op], F64)
            self.lines.append(f"{total} = phi {w.type(F64)} [{start}, %{before}], [{updated}, %{inner[0]}.next]")
        tested, retested = w.name(), w.name()
        if loop.finite:
            self.lines.append(
                f"{tested} = phi {w.type(F64)} [zeroinitializer, %{before}], [{retested}, %{inner[0]}.next]"
            )
        is_new = self._enter_vector(inner[1])
        for number in varying:
            self._compute(number)
        self._store_all()

        def share(number: int, op: str) -> str:
            value = self.values[number]
            return w.select(is_new, w.type(F64), value, w.literal(IDENTITIES[op], F64)) if is_new else value

        for address, number, op in loop.reductions:
            if address.strides[-1]:
                self._write(address, [w.compute(op, F64, F64, [self._load(address), share(number, op)])])
        for total, updated, _, number, op in totals:
            self.lines.append(f"{updated} = freeze {w.type(F64)} {w.compute(op, F64, F64, [total, share(number, op)])}")
        if loop.finite:
            self.lines.append(f"{retested} = freeze {w.type(F64)} {self._finite_test(tested)}")
        self._close(*inner, self.width, bounds[-1][1])
        if loop.finite:
            self._return_unless(self._is_zero(retested))
        self.indices.pop()
        for _, updated, address, _, op in totals:
            self._finish(address, updated, op)
        for opened, (_, stop) in zip(outer[::-1], bounds[-2::-1], strict=True):
            self._close(*opened, 1, stop)
        return "true"

    def _compute_invariants(self) -> list[int]:
        """Compute what does not change along the last axis, and return the rest."""
        varying: dict[int, None] = {}
        for number in self.loop.needed():
            op, _, *args = self.loop.expressions[number]
            if args[0].strides[-1] if op == "load" else op != "constant" and any(arg in varying for arg in args):
                varying[number] = None
            else:
                self._compute(number)
        return list(varying)

    def _enter_vector(self, index: str) -> str | None:
        """Set the innermost index. If vectors overlap, return which lanes were not seen before."""
        w, length = self.w, self.loop.domain[-1]
        if length % self.width == 0:
            self.indices.append(index)
            return None
        start = w.call("i64", "llvm.smin.i64", [("i64", index), ("i64", str(length - self.width))])
        self.indices.append(start)
        if not self.loop.reductions:
            return None
        overlap, lanes = (
            w.splat(w.do(f"sub i64 {index}, {start}"), "i64"),
            ", ".join(f"i64 {i}" for i in range(self.width)),
        )
        return w.do(f"icmp sle {w.of('i64')} {overlap}, <{lanes}>")

    def _finish(self, address: Address, vector: str, op: str) -> None:
        """Fold the lanes of a running total into memory."""
        w, half = self.w, self.width // 2
        while half:
            upper = w.shuffled([(vector, (i + half) % self.width) for i in range(self.width)], "double")
            vector, half = w.compute(op, F64, F64, [vector, upper]), half // 2
        pointer = self._pointer(address)
        stored = w.splat(w.do(f"load double, ptr {pointer}, align 1"), "double")
        self.lines.append(
            f"store double {w.lane(w.compute(op, F64, F64, [stored, vector]), 'double', 0)}, ptr {pointer}, align 1"
        )

    def _compute(self, number: int) -> None:
        op, dtype, *args = self.loop.expressions[number]
        if op == "constant":
            value = self.w.literal(self.loop.constants[number], dtype)
        elif op == "load":
            value = self._load(args[0])
        elif op == "gather":
            value = self._gather(self.values[args[0]], args[1])
        else:
            value = self.w.compute(op, dtype, self.loop.expressions[args[-1]][1], [self.values[arg] for arg in args])
        self.values[number] = value

    # Memory

    def _pointer(self, address: Address, shift: int = 0) -> str:
        buffer, w = address.buffer, self.w
        pointer, element = self.pointers.setdefault(buffer, f"%p{len(self.pointers)}"), _stored_type(buffer.dtype)
        for index, stride in zip(self.indices, address.strides, strict=False):
            if stride:
                key = (pointer, index, stride)
                if key not in self.known:
                    self.known[key] = w.do(
                        f"getelementptr {element}, ptr {pointer}, i64 {w.do(f'mul i64 {index}, {stride}')}"
                    )
                pointer = self.known[key]
        offset = address.offset + shift - self.origins.setdefault(buffer, address.offset)
        return w.do(f"getelementptr {element}, ptr {pointer}, i64 {offset}") if offset else pointer

    def _load(self, address: Address) -> str:
        w, width, element = self.w, self.width, _stored_type(address.buffer.dtype)
        stride = address.strides[-1] if address.strides else 0

        def at(shift: int, kind: str) -> str:
            return w.do(f"load {kind}, ptr {self._pointer(address, shift)}, align 1")

        if stride == 0:
            value = w.splat(at(0, element), element)
        elif stride == 1:
            value = at(0, w.of(element))
        elif abs(stride) <= min(4, width):  # whole vectors between the first lane and the last, then shuffles
            low, high = sorted((0, stride * (width - 1)))
            starts = [min(low + (i * stride - low) // width * width, high + 1 - width) for i in range(width)]
            loaded = {start: at(start, w.of(element)) for start in sorted(set(starts))}
            value = w.shuffled([(loaded[start], i * stride - start) for i, start in enumerate(starts)], element)
        else:
            value = w.vector([at(i * stride, element) for i in range(width)], element)
        return self._as_value(value, address.buffer)

    def _as_value(self, loaded: str, buffer: Buffer) -> str:
        return self.w.do(f"icmp ne {self.w.of('i8')} {loaded}, zeroinitializer") if buffer.dtype == BOOL else loaded

    def _gather(self, index: str, address: Address) -> str:
        w, element, pointer = self.w, _stored_type(address.buffer.dtype), self._pointer(address)
        places = [
            w.do(f"getelementptr {element}, ptr {pointer}, i64 {w.lane(index, 'i64', i)}") for i in range(self.width)
        ]
        return self._as_value(
            w.vector([w.do(f"load {element}, ptr {at}, align 1") for at in places], element), address.buffer
        )

    def _store_all(self) -> None:
        """Stores that between them fill whole rows are interleaved in registers."""
        groups: dict[Any, dict[int, int]] = collections.defaultdict(dict)
        for address, number in self.loop.stores:
            groups[address.buffer, address.strides][address.offset] = number
        for (buffer, strides), by_offset in groups.items():
            for offset in sorted(by_offset):
                if offset in by_offset:
                    row = range(offset, offset + max(strides[-1], 1))
                    row = row if len(row) <= len(by_offset) and all(i in by_offset for i in row) else row[:1]
                    self._store(Address(buffer, offset, strides), [by_offset.pop(i) for i in row])

    def _store(self, address: Address, numbers: list[int]) -> None:
        w, values = self.w, [self.values[number] for number in numbers]
        if address.buffer.dtype == BOOL:
            values = [w.do(f"zext {w.of('i1')} {value} to {w.of('i8')}") for value in values]
        self._write(address, values)

    def _write(self, address: Address, values: list[str]) -> None:
        w, width, element, count = self.w, self.width, _stored_type(address.buffer.dtype), len(values)
        stride = address.strides[-1] if address.strides else 1
        if stride != count:
            writes = [(element, w.lane(values[0], element, i), i * stride) for i in range(width)]
        elif count == 1:
            writes = [(w.of(element), values[0], 0)]
        else:
            order = [(value, lane) for lane in range(width) for value in values]
            writes = [
                (w.of(element), w.shuffled(order[i : i + width], element), i) for i in range(0, len(order), width)
            ]
        for kind, value, shift in writes:
            self.lines.append(f"store {kind} {value}, ptr {self._pointer(address, shift)}, align 1")
