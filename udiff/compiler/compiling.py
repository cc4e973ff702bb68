"""One trace of a function, compiled into a Python function that returns MISS where it does not apply."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import optree

from udiff.array.state import Carrier, wrap
from udiff.boxes import Box, Function, find_box, frozen, innermost, quiet, value_of
from udiff.compiler.graph import BOOL, NATIVE, TINY, Call, Graph, Node, Operand, reachable, strides_of
from udiff.compiler.optimise import finite_tests, optimised
from udiff.compiler.program import Program
from udiff.compiler.schedule import scheduled
from udiff.compiler.snapshot import Lines, Snapshot, recording
from udiff.compiler.source import Source
from udiff.compiler.tracer import Product, Trace, Tracer, UntraceableError
from udiff.doors.backend import DiffArrayBackend
from udiff.doors.custom import Custom
from udiff.rules import kinds
from udiff.tangents import kernels

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)


def is_input(leaf: Any) -> bool:
    """Arrays and floats are inputs. Anything else is static: another value means another trace."""
    if type(leaf) is np.ndarray:
        return leaf.dtype.kind in "fciub" and leaf.size > 0
    return type(leaf) is float or isinstance(leaf, np.inexact)


class AlreadyRunError(UntraceableError):
    """Tracing had effects, so it counts as the call and `result` is its answer."""

    def __init__(self, reason: str, result: Any) -> None:
        super().__init__(reason)
        self.result = optree.tree_map(_example, result)


def _example(leaf: Any) -> Any:
    if isinstance(leaf, Product):
        return leaf.example
    return frozen(innermost(leaf)) if isinstance(leaf, Box) else leaf


def compile_call(function: Function, leaves: list[Any], structure: Any) -> Function:
    """Trace `function(*args, **kwargs)`, whose arguments are `structure.unflatten(leaves)`.

    The result takes such leaves.
    """
    source = Source()
    trace, inputs, result, snapshot = _soundly_traced(function, leaves, structure, source)
    parameters = [f"a{i}" for i in range(len(leaves))]
    source.miss_unless([_fits(name, leaf, source) for name, leaf in zip(parameters, leaves, strict=True)])
    source.miss_unless([f"{source.known(kinds.version)}[0] == {kinds.version[0]}", *snapshot.conditions.values()])
    names = {node: _as_buffer(parameters[node.detail], leaves[node.detail], source) for node in inputs}
    program = source.function(parameters, _program(trace, result, source, names))
    if snapshot.tests_types:  # a traced argument is no ndarray or float, so it may have taken another branch
        args, kwargs = structure.unflatten(leaves)
        if not _agree(program(*leaves), quiet().run(function, *args, **kwargs)):
            raise UntraceableError("its result depends on the types of its arguments")
    return program


def _agree(compiled: Any, eager: Any) -> bool:
    (ours, structure), (theirs, expected) = optree.tree_flatten(compiled), optree.tree_flatten(eager)
    return structure == expected and all(map(_is_close, ours, theirs))


def _is_close(a: Any, b: Any) -> bool:
    if hasattr(a, "toarray") or hasattr(b, "toarray"):
        return type(a) is type(b) and a.shape == b.shape and abs(a - b).max() <= 1e-6 * abs(b).max()
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.kind not in "fc" or a.shape != b.shape or a.dtype != b.dtype:
        return a.dtype == b.dtype and np.array_equal(a, b)
    precision = np.finfo(a.dtype).eps ** 0.5
    return np.allclose(a, b, precision, precision * np.abs(b[np.isfinite(b)]).max(initial=0), equal_nan=True)


def _soundly_traced(function: Function, leaves: list[Any], structure: Any, source: Source) -> tuple[Any, ...]:
    """A trace that changed nothing, with a snapshot of all that it read."""
    custom_rules = [rule.push for rule in kinds.rules.values() if isinstance(rule, Custom)]
    roots = [function, *(leaf for leaf in leaves if not is_input(leaf))]
    snapshot = Snapshot(roots + custom_rules, source)
    # What cannot be compared may lie on lines that do not run. That takes a slower trace to find out.
    lines: Lines | None = {} if snapshot.refusal else None
    careful = False
    for _ in range(3):
        trace, before = Trace(careful), snapshot
        with contextlib.nullcontext() if lines is None else recording(lines):
            inputs, result = _traced(function, trace, leaves, structure)
        if not source.holds(before.conditions.values()):
            raise AlreadyRunError("it changes the state that it reads", result)
        if lines is not None and (snapshot := Snapshot(roots + custom_rules, source, lines)).refusal:
            raise AlreadyRunError(snapshot.refusal, result)
        careful = trace.assumes_finite and trace.saw_non_finite
        if not careful and snapshot.conditions.keys() <= before.conditions.keys():
            return trace, inputs, result, snapshot
        careful = careful or trace.careful
    raise UntraceableError("it takes another path each time")


def _fits(name: str, leaf: Any, source: Source) -> str:
    """A condition that the argument `name` is described as `leaf` is."""
    kind = f"type({name}) is {source.known(type(leaf))}"
    if not is_input(leaf):
        is_equal = f" or {kind} and {name} == {source.known(leaf)}" if isinstance(leaf, _PLAIN) else ""
        return f"({name} is {source.known(leaf)}{is_equal})"
    return f"{kind} and {source.has_layout(name, leaf)}" if type(leaf) is np.ndarray else kind


def _as_buffer(name: str, leaf: Any, source: Source) -> str:
    if type(leaf) is np.ndarray and leaf.flags.c_contiguous:
        return name
    return source.assign(
        f"{source.known(np.array)}({name}, order='C')" if np.ndim(leaf) else f"{source.known(np.array)}({name})"
    )


def _traced(function: Function, trace: Trace, leaves: list[Any], structure: Any) -> tuple[list[Node], Any]:
    inputs, boxed = [], list(leaves)
    for position, leaf in enumerate(leaves):
        if is_input(leaf):
            example = np.float64(leaf) if type(leaf) is float else leaf
            inputs.append(trace.graph.add("input", (), example.shape, example.dtype, position))
            boxed[position] = wrap(Tracer(trace, inputs[-1], example, is_weak=type(leaf) is float))
    states = [x._state if isinstance(x, Carrier) else None for x in boxed]
    args, kwargs = arguments = structure.unflatten(boxed)
    try:
        with DiffArrayBackend():
            result = function(*args, **kwargs)
    except Exception as error:
        raise UntraceableError(f"tracing it raised {type(error).__name__}: {error}") from None
    finally:
        trace.is_open = False
    after, structure_after = optree.tree_flatten(arguments, none_is_leaf=True)
    is_intact = structure_after == structure and all(
        a is b and (state is None or (a._state or a._read()) is state)
        for a, b, state in zip(after, boxed, states, strict=True)
    )
    if not is_intact:
        raise UntraceableError("it writes to its arguments")
    if trace.failure:
        raise UntraceableError(trace.failure)
    return inputs, result


def _program(trace: Trace, result: Any, source: Source, names: dict[Node, str]) -> str:
    """Write the statements that compute `result`, and return the expression for it."""
    g = trace.graph
    leaves, structure = optree.tree_flatten(result, none_is_leaf=True)
    leaves = [_unboxed(leaf, trace) for leaf in leaves]
    traced = [leaf for leaf in leaves if isinstance(leaf, (Tracer, Product))]
    roots = [*(leaf.node for leaf in traced), *filter(None, [trace.guard]), *trace.shaped_by_data]
    live = set(reachable(roots))
    assumed = g.assumed_finite + (trace.derivatives if trace.assumes_finite else [])
    derivatives = [node for node in assumed if node.base in live]
    nodes = optimised(g, roots + derivatives)
    others = nodes[len(traced) : len(roots)]
    others += _finite_tests(g, nodes[len(roots) :])
    orders = [_memory_order(node) for node in nodes[: len(traced)]]
    arrays = {
        i: g.move(nodes[i], lambda x, axes=axes: x.transpose(axes)) if axes else nodes[i]
        for i, axes in enumerate(orders)
        if nodes[i].op != "call"
    }
    schedule = scheduled(
        g, list(arrays.values()), others + [node for node in nodes[: len(traced)] if node.op == "call"]
    )
    program = Program(schedule, source, names)
    expressions, positions = [], {i: position for position, i in enumerate(arrays)}
    count = 0
    for leaf in leaves:
        if isinstance(leaf, Product):
            expressions.append(program.products[nodes[count]])
        elif isinstance(leaf, Tracer):
            array = program.output(arrays[count], positions[count])
            array += f".transpose{tuple(np.argsort(orders[count]).tolist())}" if orders[count] else ""
            expressions.append(
                array if isinstance(leaf.example, np.ndarray) else array + (".item()" if leaf.is_weak else "[()]")
            )
        else:
            expressions.append(source.known(leaf) if isinstance(leaf, _PLAIN) else f"{source.known(leaf)}.copy()")
        count += isinstance(leaf, (Tracer, Product))
    if structure.is_leaf():
        return expressions[0]
    is_flat_tuple = type(result) is tuple and structure.num_children == structure.num_nodes - 1 == len(leaves)
    return (
        f"({', '.join(expressions)},)"
        if is_flat_tuple and leaves
        else f"{source.known(structure.unflatten)}([{', '.join(expressions)}])"
    )


def _finite_tests(g: Graph, derivatives: list[Node]) -> list[Node]:
    tests = finite_tests(g, [node for node in derivatives if node.dtype in NATIVE])
    for node in derivatives:
        if node.dtype not in NATIVE:
            call = g.add("call", (node,), (), None, Call(kernels.all_finite, (Operand(0, False),), {}))
            tests.append(g.add("guard", (g.add("result", (call,), (), BOOL, ()),), (), BOOL))
    return tests


def _memory_order(node: Node) -> tuple[int, ...]:
    """A large transposed result is laid out as it was computed."""
    if node.op == "view" and node.size > TINY and (strides := strides_of(node.detail, range(len(node.shape)))):
        axes = tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))
        return () if list(axes) == sorted(axes) or 0 in strides else axes
    return ()


def _unboxed(leaf: Any, trace: Trace) -> Any:
    if isinstance(leaf, Product):
        return leaf
    if find_box((leaf,)) is not None:
        if type(leaf) is np.ndarray:
            raise UntraceableError("it returns an array of objects")
        if isinstance(leaf, Carrier) and leaf._has_derivative():
            raise UntraceableError("it returns a DiffArray with derivatives")
        leaf = value_of(leaf)
    if isinstance(leaf, Tracer) and leaf.trace is not trace:
        raise UntraceableError("it returns an array from another trace")
    if isinstance(leaf, (Tracer, *_PLAIN)):
        return leaf
    if type(leaf) is np.ndarray or type(leaf).__module__.startswith("scipy.sparse"):
        return leaf.copy()
    raise UntraceableError(f"it returns a {type(leaf).__name__}")
