"""See each operation that the user's code asks of the engine, and the line that asks."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from udiff.array.dispatch import Args, Keywords, watchers
from udiff.boxes import Function

_LIBRARIES = frozenset({"udiff", "numpy", "scipy", "unumpy", "uarray"})


@dataclass(frozen=True)
class Place:
    """One instruction of the user's code. Its source is looked up only when it is shown."""

    code: CodeType
    instruction: int
    line: int

    @property
    def statement(self) -> str:
        return linecache.getline(self.code.co_filename, self.line).strip()

    @property
    def expression(self) -> str:
        """The source of the instruction; empty where Python has none, as for `python -c`."""
        first, last, start, stop = next(itertools.islice(self.code.co_positions(), self.instruction // 2, None))
        if first is None or last is None:
            return self.statement
        lines = [linecache.getline(self.code.co_filename, n).encode() for n in range(first, last + 1)]
        lines[-1] = lines[-1][:stop]  # columns count bytes
        lines[0] = lines[0][start:]
        return " ".join(b" ".join(lines).decode(errors="replace").split())

    def __str__(self) -> str:
        name = os.path.basename(self.code.co_filename)
        is_cell = name.removesuffix(".py").isdigit()  # Jupyter names a cell's file by a hash
        where = f"line {self.line} of {'its cell' if is_cell else name}, in {self.code.co_name}"
        return f"{where}:\n    {self.statement}" if self.statement else where


@dataclass
class Operation:
    """A call that has not run yet."""

    func: Function
    args: Args
    kwargs: Keywords
    place: Place
    run: Function
    """`run()` gives the result. With `run(watched=True)` the calls made on the way are seen too."""


@contextlib.contextmanager
def watching(handle: Callable[[Operation], Any]) -> Iterator[None]:
    """Have `handle` run this thread's operations. What it computes itself is not seen."""
    thread, is_busy = threading.get_ident(), False

    def watcher(proceed: Function, func: Function, args: Args, kwargs: Keywords) -> Any:
        nonlocal is_busy
        if is_busy or threading.get_ident() != thread:
            return proceed(func, args, kwargs)

        def run(watched: bool = False) -> Any:
            nonlocal is_busy
            is_busy = not watched
            try:
                return proceed(func, args, kwargs)
            finally:
                is_busy = True

        is_busy = True
        try:
            return handle(Operation(func, args, kwargs, _callers_place(), run))
        finally:
            is_busy = False

    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.remove(watcher)


def _callers_place() -> Place:
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Place(frame.f_code, frame.f_lasti, frame.f_lineno)


def leaves(item: Any) -> list[Any]:
    """Whatever stands in nested lists and tuples."""
    return [leaf for x in item for leaf in leaves(x)] if isinstance(item, (list, tuple)) else [item]
