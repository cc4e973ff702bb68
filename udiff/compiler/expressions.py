"""The body of a loop: scalar expressions, each computed once, with constants folded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from udiff.boxes import Array, Shape
from udiff.compiler.graph import F64


@dataclass(eq=False)
class Buffer:
    """Memory in C order that loops read or write."""

    shape: Shape
    dtype: Any
    constant: Array = None
    is_array: bool = False  # whether Python sees it; otherwise it lies in the workspace
    is_read: bool = False


class Address(NamedTuple):
    """`buffer.flat[offset + strides . index]` at a loop's `index`."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]


Expression = tuple[Any, ...]
"""`(op, dtype, *arguments)`. The arguments are earlier expressions' numbers, except in
`("constant", dtype, bytes)`, `("load", dtype, address)` and `("gather", dtype, index, address)`."""


@dataclass(eq=False)
class Loop:
    """A nest of loops over `domain`; straight-line code if that is empty."""

    domain: Shape
    expressions: list[Expression] = field(default_factory=list)
    stores: list[tuple[Address, int]] = field(default_factory=list)
    reductions: list[tuple[Address, int, str]] = field(default_factory=list)
    guards: list[int] = field(default_factory=list)
    finite: list[int] = field(default_factory=list)  # guards that these are
    constants: dict[int, Any] = field(default_factory=dict)
    _numbers: dict[Expression, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A tangent that is zero by structure. Unlike a value of 0.0, it may be dropped from a sum.
        self.nothing = len(self.expressions)
        self.expressions.append(("constant", F64, np.float64(0).tobytes()))
        self.constants[self.nothing] = np.float64(0)

    @property
    def can_fail(self) -> bool:
        return bool(self.guards or self.finite)

    def add(self, expression: Expression) -> int:
        number = self._numbers.get(expression)
        if number is None:
            number = self._numbers[expression] = len(self.expressions)
            self.expressions.append(expression)
        return number

    def constant(self, value: Any) -> int:
        number = self.add(("constant", value.dtype, value.tobytes()))
        self.constants[number] = value
        return number

    def apply(self, op: str, dtype: Any, args: tuple[int, ...]) -> int:
        constants = self.constants
        if op == "positive":
            return args[0]
        if args[0] in constants or args[-1] in constants:
            if (simpler := self._folded(op, dtype, args)) is not None:
                return simpler
        if op == "finite_product":
            op = "multiply"
        if op in ("add", "multiply") and args[0] > args[1]:
            args = args[::-1]
        return self.add((op, dtype, *args))

    def _folded(self, op: str, dtype: Any, args: tuple[int, ...]) -> int | None:
        values: list[Any] = [self.constants.get(arg) for arg in args]
        if op == "where":
            return None if values[0] is None else args[1 if values[0] else 2]
        if op in ("multiply", "finite_product"):
            for i in (0, 1):
                if values[i] == 1:
                    return args[1 - i]
                if dtype == F64 and (args[i] == self.nothing or (values[i] == 0 and op == "finite_product")):
                    return self.nothing
        if op in ("add", "subtract") and args[1] == self.nothing:
            return args[0]
        if op in ("add", "subtract") and args[0] == self.nothing:
            return args[1] if op == "add" else self.apply("negative", dtype, args[1:])
        if any(value is None for value in values):
            return None
        with np.errstate(all="ignore"):
            func = dtype.type if op == "cast" else np.multiply if op == "finite_product" else getattr(np, op)
            return self.constant(func(*values))

    def needed(self) -> list[int]:
        """The numbers of the expressions that some result depends on."""
        live = {x for _, x in self.stores} | {x for _, x, _ in self.reductions} | {*self.guards, *self.finite}
        for number in range(len(self.expressions) - 1, -1, -1):
            if number in live and (expression := self.expressions[number])[0] not in ("constant", "load"):
                live.update(expression[2:3] if expression[0] == "gather" else expression[2:])
        return sorted(live)
