"""Which of the user's code a call runs, and whether it touches the outside world."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import pickle
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

# Their code and the standard library's is taken to depend on its arguments alone, but for the parts named below.
_TRUSTED = frozenset("numpy scipy udiff uarray unumpy optree llvmlite psutil".split())
_IMPURE_MODULES = frozenset(
    """random secrets time os posix nt sys io _io uuid socket subprocess importlib contextvars threading concurrent
    multiprocessing asyncio pickle""".split()
)
_IMPURE_NAMES = frozenset(
    """open input print eval exec globals __import__ load loadtxt genfromtxt fromfile memmap loadmat now today
    utcnow""".split()
)
_IMPURE_EVEN_FOR_LIBRARIES = frozenset("random secrets uuid pathlib genericpath socket subprocess".split())


@functools.cache
def is_trusted(module: str) -> bool:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless it is a user's module of the same name
        return (getattr(sys.modules.get(package), "__file__", None) or sys.base_prefix).startswith(sys.base_prefix)
    return package in _TRUSTED or package.startswith("namedtuple_")  # the home of their generated constructors


def is_impure(module: str, name: str) -> bool:
    """Whether a library's function or module has effects, or results that its arguments do not fix."""
    parts = module.split(".")
    return is_trusted(module) and (parts[0] in _IMPURE_MODULES or "random" in (*parts, name) or name in _IMPURE_NAMES)


observations: dict[int, Observation] = {}
"""Those under way, by their thread."""


class Observation:
    def __init__(self) -> None:
        self.lines: dict[types.CodeType, set[int]] = collections.defaultdict(set)
        self.instructions: set[tuple[Any, ...]] = set()
        self.impurity: str | None = None
        self._is_importing = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        before, generator, was_collecting = sys.gettrace(), _global_generator(), gc.isenabled()
        observations[threading.get_ident()] = self
        gc.disable()  # finalisers and callbacks are no part of the call
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(before)
            del observations[threading.get_ident()]
            for code in self.lines:
                _watch_branches(code, None)
            if was_collecting:
                gc.enable()
        if generator is not None and generator != _global_generator():
            self.impurity = "it draws from numpy.random"

    def _on_call(self, frame: types.FrameType, event: str, arg: Any) -> Any:
        module = frame.f_globals.get("__name__") or ""
        if self._is_importing:
            return None
        if module.startswith(("importlib", "_frozen_importlib")):  # an import happens once
            self._is_importing = True
            return self._on_import
        if not is_trusted(module):
            _watch_branches(frame.f_code, frame)
            self.lines[frame.f_code].add(frame.f_lineno)
            return self._on_step
        if module.partition(".")[0] in _IMPURE_EVEN_FOR_LIBRARIES:
            self.impurity = f"it calls {module}.{frame.f_code.co_name}, which cannot be replayed"
        return None

    def _on_import(self, frame: types.FrameType, event: str, arg: Any) -> Any:
        self._is_importing = event != "return"
        return self._on_import

    def _on_step(self, frame: types.FrameType, event: str, arg: Any) -> Any:
        if event == "opcode":
            self.instructions.add((frame.f_code, frame.f_lasti))
        else:
            self.lines[frame.f_code].add(frame.f_lineno)
        return self._on_step


if sys.version_info >= (3, 12):  # where tracing opcodes can crash threads

    @functools.cache
    def _tool() -> int:
        def on_branch(*branch: Any) -> None:
            if observation := observations.get(threading.get_ident()):
                observation.instructions.add(branch)

        tool = next(i for i in (4, 3, 5, 2) if sys.monitoring.get_tool(i) is None)
        sys.monitoring.use_tool_id(tool, "udiff")
        sys.monitoring.register_callback(tool, sys.monitoring.events.BRANCH, on_branch)
        return tool

    def _watch_branches(code: types.CodeType, frame: types.FrameType | None) -> None:
        sys.monitoring.set_local_events(_tool(), code, sys.monitoring.events.BRANCH if frame else 0)

else:

    def _watch_branches(code: types.CodeType, frame: types.FrameType | None) -> None:
        if frame:
            frame.f_trace_opcodes = True


def _global_generator() -> Any:
    """The state behind `numpy.random`'s functions, which SciPy draws from too."""
    if "numpy.random" not in sys.modules:
        return None
    return pickle.dumps(sys.modules["numpy.random"].get_state(legacy=False))
