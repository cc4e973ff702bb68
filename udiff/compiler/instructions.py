"""LLVM instructions for scalars and vectors, written as text."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from typing import Any

from udiff.compiler import native
from udiff.compiler.graph import BOOL, F32, F64, I64

TYPES = {F64: "double", F32: "float", I64: "i64", BOOL: "i1"}
_SUFFIXES = {F64: "f64", F32: "f32", I64: "i64", BOOL: "i8"}
_FLOAT = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTEGER = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
}
_TESTS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne"}
_INTRINSICS = {"sqrt", "fabs", "floor", "ceil", "rint", "trunc", "copysign"}
_CASTS = {"ff": "fpext", "if": "sitofp", "bf": "uitofp", "fi": "fptosi", "bi": "zext"}
_EXP_IS_ZERO_BELOW = -750.0


class Writer:
    """Writes instructions on `width` elements at a time into `lines`."""

    def __init__(self, width: int, declarations: set[str]) -> None:
        self.width, self.declarations = width, declarations
        self.lines: list[str] = []
        self._names = itertools.count()

    def name(self) -> str:
        return f"%v{next(self._names)}"

    def do(self, instruction: str) -> str:
        name = f"%v{next(self._names)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def of(self, element: str) -> str:
        return element if self.width == 1 else f"<{self.width} x {element}>"

    def type(self, dtype: Any) -> str:
        return TYPES[dtype] if self.width == 1 else self.of(TYPES[dtype])

    def literal(self, value: Any, dtype: Any) -> str:
        text = scalar_literal(value, dtype)
        return text if self.width == 1 else f"splat ({TYPES[dtype]} {text})"

    def call(self, result: str, function: str, args: Sequence[tuple[str, str]]) -> str:
        self.declarations.add(f"declare {result} @{function}({', '.join(kind for kind, _ in args)}) nounwind")
        return self.do(f"call {result} @{function}({', '.join(f'{kind} {name}' for kind, name in args)})")

    def suffix(self, dtype: Any) -> str:
        return _SUFFIXES[dtype] if self.width == 1 else f"v{self.width}{_SUFFIXES[dtype]}"

    def compute(self, op: str, dtype: Any, source: Any, args: Sequence[str]) -> str:
        """`op` with a result of `dtype`; `source` is the type of its last argument."""
        kind = self.type(source)
        if op in _FLOAT and dtype.kind == "f":
            return self.do(f"{_FLOAT[op]} {kind} {args[0]}, {args[1]}")
        if op in _INTEGER:
            return self.do(f"{_INTEGER[op]} {kind} {args[0]}, {args[1]}")
        if op == "negative":
            return self.do(f"fneg {kind} {args[0]}" if dtype.kind == "f" else f"sub {kind} zeroinitializer, {args[0]}")
        if op in _TESTS:
            if source.kind == "f":
                return self.do(f"fcmp {'u' if op == 'not_equal' else 'o'}{_TESTS[op]} {kind} {args[0]}, {args[1]}")
            signed = "" if op in ("equal", "not_equal") else "s"
            return self.do(f"icmp {signed}{_TESTS[op]} {kind} {args[0]}, {args[1]}")
        if op == "where":
            return self.select(args[0], kind, args[1], args[2])
        if op in ("maximum", "minimum"):  # a NaN on either side wins
            wins = self.compute("greater" if op == "maximum" else "less", BOOL, source, args)
            is_nan = self.compute("not_equal", BOOL, source, [args[0], args[0]])
            return self.select(self.compute("bitwise_or", BOOL, BOOL, [wins, is_nan]), kind, *args)
        if op == "cast":
            if dtype == BOOL:
                return self.compute("not_equal", BOOL, source, [args[0], "zeroinitializer"])
            how = "fptrunc" if (source, dtype) == (F64, F32) else _CASTS[source.kind + dtype.kind]
            return self.do(f"{how} {kind} {args[0]} to {self.type(dtype)}")
        if op in _INTRINSICS:
            return self.call(kind, f"llvm.{op}.{self.suffix(dtype)}", [(kind, arg) for arg in args])
        if dtype == F32:  # in double precision, so one set of functions serves
            wide = [self.compute("cast", F64, F32, [arg]) for arg in args]
            return self.compute("cast", F32, F64, [self.compute(op, F64, F64, wide)])
        if op == "exp" and self.width > 1:  # the library is slow in the far tail, where bell curves mostly are
            vanishes = self.compute("less", BOOL, F64, [args[0], self.literal(_EXP_IS_ZERO_BELOW, F64)])
            result = self._library("exp", [self.select(vanishes, kind, "zeroinitializer", args[0])])
            return self.select(vanishes, kind, "zeroinitializer", result)
        return self._library("pow" if op == "power" else op.replace("arc", "a"), args)

    def select(self, condition: str, kind: str, x: str, y: str) -> str:
        return self.do(f"select {self.of('i1')} {condition}, {kind} {x}, {kind} {y}")

    def _library(self, function: str, args: Sequence[str]) -> str:
        kind = self.type(F64)
        if self.width == 1:
            return self.call(kind, function, [(kind, arg) for arg in args])
        cpu = native.target()
        name = f"_ZGV{cpu.vector_abi}N{self.width}{'v' * len(args)}_{function}"
        if self.width == cpu.lanes and native.has_vector_function(name):
            return self.call(kind, name, [(kind, arg) for arg in args])
        lanes = [[("double", self.lane(arg, "double", i)) for arg in args] for i in range(self.width)]
        return self.vector([self.call("double", function, lane) for lane in lanes], "double")

    def lane(self, vector: str, element: str, i: int) -> str:
        return self.do(f"extractelement {self.of(element)} {vector}, i32 {i}") if self.width > 1 else vector

    def vector(self, lanes: Sequence[str], element: str) -> str:
        result = "poison"
        for i, lane in enumerate(lanes):
            result = self.do(f"insertelement {self.of(element)} {result}, {element} {lane}, i32 {i}")
        return result

    def splat(self, scalar: str, element: str) -> str:
        if self.width == 1:
            return scalar
        return self.shuffled([(self.vector([scalar], element), 0)] * self.width, element)

    def shuffled(self, picks: Sequence[tuple[str, int]], element: str) -> str:
        """The vector whose lanes are these lanes of other vectors."""
        kind, width = self.of(element), self.width
        first, *others = dict.fromkeys(source for source, _ in picks)
        result, mask = first, [lane if source == first else 0 for source, lane in picks]
        for other in others or [first]:
            mask = [width + lane if source == other else kept for (source, lane), kept in zip(picks, mask, strict=True)]
            lanes = ", ".join(f"i32 {i}" for i in mask)
            result = self.do(f"shufflevector {kind} {result}, {kind} {other}, {self.of('i32')} <{lanes}>")
            mask = list(range(width))
        return result


def scalar_literal(value: Any, dtype: Any) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", value).hex()
    return str(int(value)) if dtype.kind == "i" else "true" if value else "false"
