"""From what a traced function returned to the statements that compute it."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.array.state import Carrier
from udiff.boxes import as_array, find_box, value_of
from udiff.compiler.arguments import flattened
from udiff.compiler.graph import BOOL, NATIVE, TINY, Call, Graph, Node, Operand, reachable, strides_of
from udiff.compiler.optimise import finite_tests, optimised
from udiff.compiler.program import Program
from udiff.compiler.schedule import scheduled
from udiff.compiler.source import Source
from udiff.compiler.tracer import Product, Trace, Tracer, UntraceableError
from udiff.tangents import kernels

_PYTHONS = (bool, int, float, complex)
_PLAIN = (*_PYTHONS, type(None), str, bytes, np.generic)


def settled(result: Any, trace: Trace) -> Any:
    """`result` with tracers and plain values for leaves. This records pending writes, so the trace must be open."""
    leaves, structure = flattened(result)
    if trace.products > len({id(leaf) for leaf in leaves if isinstance(leaf, Product)}):
        raise UntraceableError("it computes with a sparse Jacobian")
    return structure.unflatten([_unboxed(leaf, trace) for leaf in leaves])


def expression_for(result: Any, eager: Any, trace: Trace, source: Source, inputs: dict[Node, str]) -> str:
    """Write the statements that compute `result`, and return the expression for it, typed as `eager` is."""
    (leaves, structure), (models, expected) = flattened(result), flattened(eager)
    if structure != expected or not all(map(_agree, leaves, models)):
        raise UntraceableError("its result depends on the types of its arguments")
    computed = iter(
        _computed([leaf.node for leaf in leaves if isinstance(leaf, (Tracer, Product))], trace, source, inputs)
    )

    def spelled(leaf: Any, model: Any) -> str:
        if isinstance(leaf, Product) or (isinstance(leaf, Tracer) and isinstance(leaf.example, np.ndarray)):
            return next(computed)
        if isinstance(leaf, Tracer):
            return next(computed) + (".item()" if type(model) in _PYTHONS else "[()]")
        return source.known(leaf) if isinstance(leaf, _PLAIN) else f"{source.known(leaf)}.copy()"

    items = "".join(f"{spelled(*pair)}, " for pair in zip(leaves, models, strict=True))
    if structure.is_leaf():
        return items.removesuffix(", ")
    is_flat_tuple = type(result) is tuple and all(child.is_leaf() for child in structure.children())
    return f"({items})" if is_flat_tuple else f"{source.known(structure.unflatten)}([{items}])"


def _computed(outputs: list[Node], trace: Trace, source: Source, inputs: dict[Node, str]) -> list[str]:
    g = trace.graph
    roots = [*outputs, *filter(None, [trace.guard]), *trace.checked]
    live = set(reachable(roots))
    derivatives = [node for node in trace.derivatives if trace.assumes_finite and node.base in live]
    nodes = optimised(g, roots + derivatives + g.assumed_finite)
    outputs, others = nodes[: len(outputs)], nodes[len(outputs) : len(roots)] + _finite_tests(g, nodes[len(roots) :])
    arrays = {i: _as_computed(g, node) for i, node in enumerate(outputs) if node.op != "call"}
    calls = [node for node in outputs if node.op == "call"]
    program = Program(scheduled(g, [node for node, _ in arrays.values()], others + calls), source, inputs)
    spelled = {i: program.output(node, position) + back for position, (i, (node, back)) in enumerate(arrays.items())}
    return [spelled.get(i) or program.products[node] for i, node in enumerate(outputs)]


def _finite_tests(g: Graph, derivatives: list[Node]) -> list[Node]:
    tests = finite_tests(g, [node for node in derivatives if node.dtype in NATIVE])
    for node in derivatives:
        if node.dtype not in NATIVE:
            call = g.add("call", (node,), (), None, Call(kernels.all_finite, (Operand(0, False),), {}))
            tests.append(g.add("guard", (g.add("result", (call,), (), BOOL, ()),), (), BOOL))
    return tests


def _as_computed(g: Graph, node: Node) -> tuple[Node, str]:
    """A large transposed result is stored as it was computed, and transposed by the code returned."""
    if node.op == "view" and node.size > TINY and (strides := strides_of(node.detail, range(len(node.shape)))):
        axes = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
        if axes != sorted(axes) and 0 not in strides:
            return g.move(node, lambda labels: labels.transpose(axes)), f".transpose({np.argsort(axes).tolist()})"
    return node, ""


def _agree(traced: Any, eager: Any) -> bool:
    traced = traced.example if isinstance(traced, (Tracer, Product)) else traced
    if hasattr(traced, "toarray") or hasattr(eager, "toarray"):
        return type(traced) is type(eager) and traced.shape == eager.shape and traced.dtype == eager.dtype
    a, b = np.asarray(traced), np.asarray(value_of(eager))
    if a.dtype.kind not in "fc" or a.shape != b.shape or a.dtype != b.dtype:
        return a.dtype == b.dtype and np.array_equal(a, b)
    # Derivatives that cancel to noise differ with their storage, so this looks only for gross differences.
    both = np.isfinite(a) & np.isfinite(b)
    return bool(np.abs(a[both] - b[both]).max(initial=0) <= 1e-3 * max(np.abs(b[both]).max(initial=0), 1))


def _unboxed(leaf: Any, trace: Trace) -> Any:
    if isinstance(leaf, Product):
        return leaf
    if find_box((leaf,)) is not None:
        leaf = as_array(leaf)  # plain NumPy makes an array of objects from traced scalars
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
