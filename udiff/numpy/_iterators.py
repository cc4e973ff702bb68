"""NumPy's iterators, for operands that are DiffArrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from udiff.array.building import asarray
from udiff.boxes import find_box, hollow, innermost
from udiff.doors.classes import shell
from udiff.errors import NoRuleError


class Broadcast:
    """`numpy.broadcast`: the shape that arrays have together, and their elements side by side."""

    def __init__(self, *arrays: Any) -> None:
        self._arrays = [asarray(a) for a in arrays]
        self._outline = np.broadcast(*(hollow(a.shape) for a in self._arrays))
        self.reset()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._outline, name)

    def reset(self) -> None:
        self.iters = tuple(np.broadcast_to(a, self.shape).flat for a in self._arrays)

    @property
    def index(self) -> int:
        return self.iters[0].index

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> tuple[Any, ...]:
        return tuple([next(elements) for elements in self.iters])


class ElementIterator:
    """`numpy.nditer`, an element at a time. NumPy's own walks the values, and gives the order."""

    def __init__(self, op: Any, flags: Any = None, op_flags: Any = None, *args: Any, **options: Any) -> None:
        flags, order = set(flags or ()), options.pop("order", "K")
        if args or options or flags - {"multi_index", "c_index", "f_index", "refs_ok", "zerosize_ok"}:
            raise NoRuleError(
                "numpy.nditer goes over DiffArrays one element at a time, with no options but order and "
                "the flags for an index. Use np.ndindex, or operations on whole arrays."
            )
        given = [a if a is None else asarray(a) for a in (op if isinstance(op, (list, tuple)) else [op])]
        layouts = [innermost(a) for a in given if a is not None]
        self._walk = np.nditer(layouts, [*flags, "multi_index"], order=order)  # type: ignore[arg-type]
        shape, dtype = self._walk.shape, np.result_type(*layouts)
        self.operands = tuple(asarray(np.zeros(shape, dtype)).copy() if a is None else a for a in given)
        self._spread: list[Any] = [a if a.shape == shape else np.broadcast_to(a, shape) for a in self.operands]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._walk, name)

    def __getitem__(self, i: int) -> Any:
        return self._spread[i][(*self._walk.multi_index, ...)]

    def __setitem__(self, i: int, value: Any) -> None:
        self[i][...] = value

    @property
    def value(self) -> Any:
        return self[0] if len(self.operands) == 1 else tuple(self[i] for i in range(len(self.operands)))

    def __iter__(self) -> Iterator[Any]:
        return (self.value for _ in self._walk)

    def __enter__(self) -> ElementIterator:
        return self

    def __exit__(self, *error: object) -> None:
        self._walk.close()


def _enumerated(arr: Any) -> Iterator[Any]:
    arr = asarray(arr)
    return zip(np.ndindex(arr.shape), arr.flat, strict=True)


def _serve_boxes(original: Any, for_boxes: Any) -> None:
    def construct(*args: Any, **kwargs: Any) -> Any:
        return (original if find_box((*args, *kwargs.values())) is None else for_boxes)(*args, **kwargs)

    shell(original, construct)


_serve_boxes(np.broadcast, Broadcast)
_serve_boxes(np.nditer, ElementIterator)
_serve_boxes(np.ndenumerate, _enumerated)
