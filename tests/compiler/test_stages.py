"""Tracing, optimising, scheduling and emitting, each by itself."""

import llvmlite.binding as llvm
import numpy

from udiff.compiler import native
from udiff.compiler.emit import emitted
from udiff.compiler.expressions import Address, Buffer, Loop
from udiff.compiler.graph import F64, Graph, reachable
from udiff.compiler.optimise import optimised
from udiff.compiler.outline import outlined
from udiff.compiler.schedule import scheduled
from udiff.compiler.tracer import Trace, Tracer


def traced(f, shape):
    trace = Trace(careful=False)
    result = f(Tracer(trace, trace.graph.add("input", (), shape, F64, 0), numpy.ones(shape)))
    return trace, result.node


def test_tracing_drops_repeated_and_dead_work():
    trace, node = traced(lambda x: [numpy.cos(x), numpy.sin(x) + numpy.sin(x)][1], (3,))
    assert [n.op for n in reachable([node])] == ["input", "sin", "add"]
    assert trace.guard is None


def test_tracing_guards_a_branch_and_calls_what_does_not_lower():
    trace, node = traced(lambda x: numpy.fft.fft(x) if x[0] > 0 else x, (3,))
    assert node.args[0].detail.func is numpy.fft.fft
    assert "greater" in [n.op for n in reachable([trace.guard])]


def test_views_compose():
    g = Graph()
    x = g.add("input", (), (30, 40), F64, 0)
    assert g.move(g.move(x, numpy.transpose), numpy.transpose) is x
    assert g.part(g.part(x, 0, 2, 30), 0, 3, 28) is g.part(x, 0, 5, 30)


def test_optimising_moves_slices_to_the_inputs():
    trace, node = traced(lambda x: (x * x)[1:] - (x * x)[:-1], (1000,))
    nodes = reachable(optimised(trace.graph, [node]))
    assert {n.base.op for n in nodes if n.op == "view"} == {"input"}


def test_a_chain_with_its_gather_and_sum_is_one_loop():
    rows = numpy.arange(500) % 37
    trace, node = traced(lambda x: numpy.exp((x[rows] ** 2).sum(axis=1)) * 2, (37, 3))
    (loop,) = scheduled(trace.graph, [node], []).steps
    assert loop.domain == (500,) and len(loop.stores) == 1


def test_a_small_array_becomes_scalars():
    trace, node = traced(lambda x: (x @ x.T)[0, 1], (4, 4))
    (loop,) = scheduled(trace.graph, [node], []).steps
    assert not loop.domain
    assert [loop.expressions[i][0] for i in loop.needed()].count("multiply") == 4


def sine_loop(domain, turns=1):
    loop, strides = Loop(domain), (1,) * len(domain)
    x = loop.add(("load", F64, Address(Buffer(domain, F64), 0, strides)))
    for _ in range(turns):
        x = loop.apply("add", F64, (x, loop.apply("sin", F64, (x,))))
    loop.stores.append((Address(Buffer(domain, F64), 0, strides), x))
    return loop


def test_the_turns_of_a_long_loop_share_their_code():
    texts = [emitted(piece, set())[0] for piece in outlined(sine_loop((), 5000))]
    assert len(texts) > 20 and len(set(texts)) <= 4


def test_emitted_code_compiles_for_arm(monkeypatch):
    monkeypatch.setattr(native, "target", lambda: native.Target("generic", "", 2, "n"))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    declarations = set()
    text, _ = emitted(sine_loop((101,)), declarations)
    module = llvm.parse_assembly("\n".join([*declarations, "attributes #0 = { nounwind }", "define i1 @f" + text]))
    module.verify()
    assembly = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine().emit_assembly(module)
    assert "fadd" in assembly and ".2d" in assembly
