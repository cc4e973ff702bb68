"""One trace of a function, compiled into a Python function that returns MISS where it does not apply."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as error_state  # type: ignore[attr-defined]

from udiff.array.state import Carrier, wrap
from udiff.boxes import Function, quiet
from udiff.compiler.arguments import as_buffer, fits, flattened, is_input
from udiff.compiler.graph import Node
from udiff.compiler.observing import Observation
from udiff.compiler.results import expression_for, settled
from udiff.compiler.snapshot import Snapshot
from udiff.compiler.source import Source
from udiff.compiler.tracer import Trace, Tracer, UntraceableError, only_warns
from udiff.doors.backend import DiffArrayBackend
from udiff.doors.custom import Custom
from udiff.rules import kinds


class Rehearsal:
    """An ordinary call of the function, watched to learn what it reads and whether it has effects.

    If it cannot be compiled, `result` is the answer, and nothing has happened twice.
    """

    def __init__(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.leaves, self.structure = flattened((args, kwargs))
        self.source, self.observation = Source(), Observation()
        custom_rules = [rule.push for rule in kinds.rules.values() if isinstance(rule, Custom)]
        self.roots = [function, *(leaf for leaf in self.leaves if not is_input(leaf)), *custom_rules]
        before = Snapshot(self.roots, self.source)
        contents = [leaf.tobytes() if type(leaf) is np.ndarray else None for leaf in self.leaves]
        with self.observation.running():
            self.result = function(*args, **kwargs)
        self.refusal = self.observation.impurity
        if not self.source.holds(before.conditions.values()):
            self.refusal = "it changes the state that it reads"
        is_same = (old is None or leaf.tobytes() == old for leaf, old in zip(self.leaves, contents, strict=True))
        if not all(is_same) or not self._is_intact((args, kwargs), self.leaves):
            self.refusal = _WRITES

    def _is_intact(self, arguments: Any, leaves: list[Any]) -> bool:
        now, structure = flattened(arguments)
        return structure == self.structure and all(a is b for a, b in zip(now, leaves, strict=True))

    def compiled(self) -> Function:
        """The program, which takes the leaves of the arguments."""
        source, leaves = self.source, self.leaves
        snapshot = Snapshot(self.roots, source, self.observation.lines)
        if refusal := self.refusal or snapshot.refusal:
            raise UntraceableError(refusal)
        trace, inputs, result = self._traced(snapshot, careful=False)
        if trace.assumes_finite and trace.saw_non_finite:
            trace, inputs, result = self._traced(snapshot, careful=True)
        if not source.holds(snapshot.conditions.values()):
            raise UntraceableError("it changes the state that it reads")
        parameters, known = [f"a{i}" for i in range(len(leaves))], source.known
        source.miss_unless([fits(name, leaf, source) for name, leaf in zip(parameters, leaves, strict=True)])
        source.miss_unless([f"({known(error_state.get)}() is {known(error_state.get())} or {known(only_warns)}())"])
        source.miss_unless([f"{known(kinds.version)}[0] == {kinds.version[0]}", *snapshot.conditions.values()])
        names = {node: as_buffer(parameters[node.detail], leaves[node.detail], source) for node in inputs}
        return source.function(parameters, quiet().run(expression_for, result, self.result, trace, source, names))

    def _traced(self, snapshot: Snapshot, careful: bool) -> tuple[Trace, list[Node], Any]:
        trace, observation, inputs, boxed = Trace(careful, snapshot.seen), Observation(), [], list(self.leaves)
        if not only_warns():
            trace.refuse_raising()
        for position, leaf in enumerate(self.leaves):
            if is_input(leaf):
                example = np.float64(leaf) if type(leaf) is float else leaf
                inputs.append(trace.graph.add("input", (), example.shape, example.dtype, position))
                boxed[position] = wrap(Tracer(trace, inputs[-1], example, is_weak=type(leaf) is float))
        states = [(x, x._state) for x in boxed if isinstance(x, Carrier)]
        args, kwargs = arguments = self.structure.unflatten(boxed)
        try:
            with DiffArrayBackend(), np.errstate(all="ignore"):  # it has warned once
                with observation.running():
                    result = self.function(*args, **kwargs)
                result = settled(result, trace)
        except Exception as error:
            raise UntraceableError(f"tracing it raised {type(error).__name__}: {error}") from None
        finally:
            trace.is_open = False
        if trace.failure:
            raise UntraceableError(trace.failure)
        if not self._is_intact(arguments, boxed) or any((x._state or x._read()) is not state for x, state in states):
            raise UntraceableError(_WRITES)
        if (observation.lines, observation.instructions) != (self.observation.lines, self.observation.instructions):
            raise UntraceableError("the path that it takes depends on the types of its arguments")
        return trace, inputs, result


_WRITES = "it writes to its arguments"
