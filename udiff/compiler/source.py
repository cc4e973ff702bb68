"""Python functions written at run time. Objects enter them by generated names, never as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from udiff.boxes import Function

MISS: Any = object()
"""What such a function returns when it does not apply."""


class Source:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS}
        self.lines: list[str] = []
        self._names: dict[int, str] = {}

    def known(self, item: Any) -> str:
        """The name under which the function sees `item`."""
        if id(item) not in self._names:
            self._names[id(item)] = f"k{len(self._names)}"
            self.namespace[self._names[id(item)]] = item
        return self._names[id(item)]

    def has_layout(self, name: str, array: Any) -> str:
        """A condition that the ndarray `name` is laid out as `array` is."""
        shapes = f"{name}.shape == {array.shape} and {name}.strides == {array.strides}"
        return f"{shapes} and {name}.dtype == {self.known(array.dtype)}"

    def do(self, statement: str) -> None:
        self.lines.append(statement)

    def assign(self, expression: str) -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def miss_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return MISS")

    def miss_unless(self, conditions: Sequence[str]) -> None:
        for start in range(0, len(conditions), 64):
            self.miss_if(f"not ({' and '.join(conditions[start : start + 64])})")

    def holds(self, conditions: Iterable[str]) -> bool:
        return all(eval(condition, self.namespace, {}) for condition in conditions)

    def function(self, parameters: list[str], result: str) -> Function:
        """Finish with `return result`. Each temporary is freed after its last use."""
        body, needed = [f"return {result}"], set(_TEMPORARY.findall(result))
        for line in reversed(self.lines):
            if last := set(_TEMPORARY.findall(line)) - needed:
                body.append(f"del {', '.join(last)}")
                needed |= last
            body.append(line)
        exec(f"def run({', '.join(parameters)}):\n " + "\n ".join(reversed(body)), self.namespace)
        return self.namespace.pop("run")


_TEMPORARY = re.compile(r"\bt\d+\b(?!=)")
