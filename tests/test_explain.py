import operator
import re
import threading
from xml.etree import ElementTree

import numpy
import pytest

import udiff
import udiff.numpy as np
from tests.cases import CASES
from tests.cases.point import X
from tests.harness import packed
from udiff.array.dispatch import watchers
from udiff.rules.equivalents import with_value
from udiff.teaching import formulas

A = numpy.array([[0.3, 0.8, 0.55], [0.6, 0.2, 0.45], [0.35, 0.7, 0.9]])
B = numpy.array([[0.75, 0.25, 0.5], [0.4, 0.65, 0.85], [0.625, 0.375, 0.125]])


def textbook(x, y):
    return np.log(x) + x * y - np.sin(y)


def formulas_hold(f, *args, **options):
    """Evaluate the text of each rule, compare it with the tangent that the engine gave, and list those rows."""
    directions = [numpy.cos(7.0 * numpy.asarray(x)) for x in args]
    count = len(options.get("argnums", args))
    trace = udiff.explain(f, *args, tangents=directions[:count], max_rows=None, **options)
    names, checked = vars(numpy.linalg) | vars(numpy), []
    for row in trace.rows:
        names |= {row.name: row.value, f"d{row.name}": row.tangents[0]}
        if row.rule.startswith(f"d{row.name} = ") and "..., " not in row.rule:
            formula = row.rule.partition(" = ")[2]
            if write := re.fullmatch(r"(.*) with (\[.*\]) = (.*)", formula):
                exec(f"claimed = array({write[1]}); claimed{write[2]} = {write[3]}", names)
            else:
                exec(f"claimed = {formula}", names)
            numpy.testing.assert_allclose(row.tangents[0], names["claimed"], rtol=1e-11, atol=1e-13, err_msg=row.rule)
            checked.append(row)
    return checked


def test_rows_of_a_textbook_example():
    trace = udiff.explain(textbook, 2.0, 5.0)
    assert [(row.source, row.definition, row.rule) for row in trace.rows[1:4]] == [
        ("", "y", "input"),
        ("np.log(x)", "v1 = log(x)", "dv1 = dx / x"),
        ("x * y", "v2 = x * y", "dv2 = dx * y + x * dy"),
    ]
    assert trace.value == trace.rows[-1].value == textbook(2.0, 5.0)
    assert trace.rows[-1].tangents == list(udiff.grad(textbook, (0, 1))(2.0, 5.0))
    assert str(trace).splitlines()[-1].split()[-2:] == ["5.5", "1.716"]
    assert not watchers


@pytest.mark.parametrize("func", formulas.TERMS | formulas.MATRIX_TERMS, ids=formulas.short_name)
def test_each_formula_is_the_engines(func):
    a, b = (A[0], B[0]) if func is numpy.convolve else (A + 1 if func is numpy.arccosh else A, B)
    if len((formulas.TERMS | formulas.MATRIX_TERMS)[func]) == 1:
        assert len(formulas_hold(lambda x: func(x), a)) == 1
        return
    assert len(formulas_hold(lambda x, y: func(x, y), a, b)) == 1
    assert len(formulas_hold(lambda x: func(x, b), a)) == len(formulas_hold(lambda y: func(a, y), b)) == 1


@pytest.mark.parametrize("func", formulas.LINEAR, ids=formulas.short_name)
def test_each_linear_formula_is_the_engines(func):
    def write(x):
        x[1:, 0] = 2.0
        return x

    calls = {
        **dict.fromkeys(["concatenate", "stack", "hstack", "vstack", "column_stack"], lambda x: func([x, B, x])),
        **dict.fromkeys(["roll", "tile", "repeat", "take", "expand_dims"], lambda x: func(x, 2)),
        "array": lambda x: np.array(x),
        "asarray": lambda x: np.asarray([x, B]),
        "squeeze": lambda x: func(x[None]),
        "reshape": lambda x: func(x, (9,)),
        "broadcast_to": lambda x: func(x, (2, 3, 3)),
        "where": lambda x: func(x > 0.5, 1.0, x),
        "getitem": lambda x: x[::-1, [0, 2]],
        "setitem": write,
    }
    row = formulas_hold(calls.get(func.__name__, func), A)[-1]
    assert func in (operator.getitem, operator.setitem) or row.operation.startswith(func.__name__)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x**2 + x**1 + x**0 + x**-2 + x**0.5 + 2**x + (-2) * x - (-1) / x,
        lambda x: np.sum(x, initial=2.0) + np.sum(x, 0, None, None, False, 2.0) + np.diff(x, prepend=1.0),
        lambda x: np.linalg.norm(x, 1) + np.max(x, axis=0) + np.linalg.det(np.stack([x, x @ x, x.T])),
        lambda x: np.abs(x + 1j * x.T) + np.max(x * 0 + np.mean(x)),
        lambda x: with_value(x * x, A**2),
        lambda x: udiff.derivative(lambda t: np.sin(t * t))(x),
    ],
)
def test_no_formula_is_shown_where_it_does_not_hold(f):
    assert formulas_hold(f, A)


def test_a_custom_rule_is_not_shown_as_the_built_in_formula():
    udiff.register_diff(numpy.sin, lambda x: 7 * x[1])
    _, row = udiff.explain(lambda x: np.sin(x), 1.0).rows
    assert (row.rule, row.tangents) == ("custom rule of sin", [7.0])


def test_every_case_can_be_explained():
    for name, case in list(CASES.items())[::5]:
        f = packed(case, np)
        trace = udiff.explain(f, X, max_rows=9)
        numpy.testing.assert_allclose(trace.value, udiff.value_and_jacobian(f)(X)[0], rtol=1e-12, err_msg=name)
        assert trace._repr_html_() and ElementTree.fromstring(trace.graph().svg) is not None


def test_writes_views_and_copies_keep_their_history():
    def f(u):
        out = np.zeros(2)
        view = out[1:]
        out[1] = u[0] * u[1]
        total = u.copy()
        total += view
        return total

    rows = formulas_hold(f, [2.0, 3.0])
    assert rows[-1].operation == "u + v7"
    assert "v7 = v2 after the write v6" in str(udiff.explain(f, [2.0, 3.0]))


def test_which_arguments_move():
    def names(*args, **options):
        return [row.name for row in udiff.explain(lambda p, n, v1=1: 0.0, *args, **options).rows]

    assert names(2.0, 3) == names(2, 3, argnums=0) == names(2.0, "text", v1=4.0) == ["p"]
    assert names(2, 3) == names([1.0, 2], 3.0) == ["p", "n"]
    assert names({"a": 1.0, "b": (2.0, 3.0)}, None) == ["p['a']", "p['b'][0]", "p['b'][1]"]
    assert [row.name for row in udiff.explain(lambda v1: v1 * 2, 1.0).rows] == ["v1", "v2"]
    with pytest.raises(TypeError, match="needs a point"):
        udiff.explain(np.sin)
    with pytest.raises(TypeError, match="one direction for each of x, y"):
        udiff.explain(textbook, 1.0, 2.0, tangents=1.0)


def test_long_traces_and_large_arrays_are_abridged():
    def f(x):
        for _ in range(50):
            x = np.sin(x)
        return x - x.mean()

    trace = udiff.explain(f, numpy.linspace(0, 1, 100_000), max_rows=6)
    assert (len(trace.rows), trace.omitted) == (6, 47)
    assert "47 more rows" in str(trace) and "100,000 x 100,000" in str(trace) and len(str(trace)) < 1500
    assert "47 more rows" in trace.graph().svg and len(trace._repr_html_()) < 20_000


def test_other_threads_are_not_recorded():
    def f(x):
        thread = threading.Thread(target=udiff.grad(numpy.cos), args=(1.0,))
        thread.start()
        thread.join()
        return np.sin(x)

    assert [row.definition for row in udiff.explain(f, 1.0).rows] == ["x", "v1 = sin(x)"]


def test_an_error_leaves_no_watcher():
    with pytest.raises(udiff.DroppedDerivativeError):
        udiff.explain(float, 1.0)
    assert not watchers


def test_source_and_names_are_escaped(tmp_path):
    trace = udiff.explain(lambda p: p["<b>&"] * len("é<i>"), {"<b>&": 2.0})
    assert trace.rows[-1].source == 'p["<b>&"] * len("é<i>")'
    assert "&lt;i&gt;" in trace._repr_html_() and not re.search("<i>|<b>&", trace._repr_html_())
    trace.graph().save(tmp_path / "graph.svg")
    assert "p['<b>&']" in ElementTree.parse(tmp_path / "graph.svg").getroot().itertext()


def test_the_graph_has_an_arrow_for_each_use_and_no_overlap():
    picture = ElementTree.fromstring(udiff.explain(textbook, 2.0, 5.0).graph().svg)
    boxes = [[float(box.get(k)) for k in ("x", "y", "width")] for box in picture.findall("{*}rect")]
    assert len(boxes) == 7
    assert sum(path.get("d").endswith("z") for path in picture.findall("{*}path")) == 8
    assert all(a is b or a[1] != b[1] or a[0] + a[2] < b[0] or b[0] + b[2] < a[0] for a in boxes for b in boxes)
