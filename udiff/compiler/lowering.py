"""NumPy's functions as nodes of a graph. A function or a use of it that is not here is called as it is.

A lowering gets the graph, the result on the traced example, and the call's own arguments with nodes
for arrays. It returns None to decline.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from udiff.boxes import Array, Function
from udiff.compiler.graph import BOOL, F64, NATIVE, Graph, Node
from udiff.compiler.layout import SHORT
from udiff.rules.kinds import named
from udiff.tangents import kernels
from udiff.tangents.parts import collapsed

lowerings: dict[Any, Function] = {}

ARITHMETIC = {"add", "subtract", "multiply", "negative", "positive"}
FLOATING = set(
    """divide sqrt fabs floor ceil rint trunc copysign power exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin
    arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh cbrt hypot""".split()
)
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
LOGIC = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_BLAS_FROM = 2048  # multiplications


def lowers(*funcs: Any) -> Function:
    def register(lowering: Function) -> Function:
        lowerings.update(dict.fromkeys(funcs, lowering))
        return lowering

    return register


def node_of(g: Graph, x: Any, dtype: Any) -> Node:
    return g.cast(x, dtype) if isinstance(x, Node) else g.constant(x, dtype)


def _common_type(*operands: Any) -> Any:
    return np.result_type(*(x.dtype if isinstance(x, Node) else np.asarray(x) if np.ndim(x) else x for x in operands))


def _direct(op: str, kinds: str) -> Function:
    def lowering(g: Graph, ans: Array, *args: Any) -> Node | None:
        return g.map(op, *[node_of(g, x, ans.dtype) for x in args]) if ans.dtype.kind in kinds else None

    return lowering


def _comparison(op: str) -> Function:
    def lowering(g: Graph, ans: Array, x: Any, y: Any) -> Node | None:
        dtype = _common_type(x, y)
        return g.map(op, node_of(g, x, dtype), node_of(g, y, dtype), dtype=BOOL) if dtype in NATIVE - {BOOL} else None

    return lowering


for _name in ARITHMETIC | FLOATING:
    lowerings[getattr(np, _name)] = _direct(_name, "fi" if _name in ARITHMETIC else "f")
for _name in COMPARISONS:
    lowerings[getattr(np, _name)] = _comparison(_name)
for _name, _op in LOGIC.items():
    lowerings[getattr(np, f"logical_{_name}")] = lowerings[getattr(np, _op)] = _direct(_op, "b")
lowerings[np.absolute], lowerings[np.conjugate] = _direct("fabs", "f"), _direct("positive", "fi")
lowerings[kernels.finite_product] = _direct("finite_product", "f")


def _formula(*funcs: Any) -> Function:
    """Register `formula(g, *nodes)` for a function of floats."""

    def register(formula: Function) -> Function:
        def lowering(g: Graph, ans: Array, *args: Any) -> Node | None:
            dtype = _common_type(*args)
            return formula(g, *[node_of(g, x, dtype) for x in args]) if dtype.kind == "f" and dtype in NATIVE else None

        lowers(*funcs)(lowering)
        return formula

    return register


def _test(g: Graph, op: str, x: Node, y: Node | float) -> Node:
    return g.map(op, x, node_of(g, y, x.dtype), dtype=BOOL)


@_formula(np.square)
def _square(g: Graph, x: Node) -> Node:
    return g.map("multiply", x, x)


@_formula(np.reciprocal)
def _reciprocal(g: Graph, x: Node) -> Node:
    return g.map("divide", g.constant(1, x.dtype), x)


@_formula(np.power)
def _power(g: Graph, x: Node, y: Node) -> Node:
    """Small whole powers by multiplying, which stays within 3 ulp."""
    if y.op != "constant" or y.shape or y.detail not in (-3, -2, -1, 1, 2, 3, 4, 5, 6):
        return g.map("power", x, y)
    count = int(abs(y.detail))
    factor = x if y.detail > 0 else _reciprocal(g, x)
    factors = [_square(g, factor)] * (count // 2) + [factor] * (count % 2)
    return functools.reduce(functools.partial(g.map, "multiply"), factors)


@_formula(np.isnan)
def _isnan(g: Graph, x: Node) -> Node:
    return _test(g, "not_equal", x, x)


@_formula(np.isinf)
def _isinf(g: Graph, x: Node) -> Node:
    return _test(g, "equal", g.map("fabs", x), math.inf)


@_formula(np.isfinite)
def _isfinite(g: Graph, x: Node) -> Node:
    return _test(g, "less", g.map("fabs", x), math.inf)


@_formula(np.sign)
def _sign(g: Graph, x: Node) -> Node:
    rest = g.map("where", _test(g, "less", x, 0), g.constant(-1, x.dtype), g.map("fabs", x))
    return g.map("where", _test(g, "greater", x, 0), g.constant(1, x.dtype), rest)


@_formula(np.maximum)
def _maximum(g: Graph, x: Node, y: Node) -> Node:
    return g.map("maximum", x, y)


@_formula(np.minimum)
def _minimum(g: Graph, x: Node, y: Node) -> Node:
    return g.map("minimum", x, y)


@lowers(np.logical_not, np.invert)
def _not(g: Graph, ans: Array, x: Node) -> Node | None:
    return g.map("bitwise_xor", g.cast(x, BOOL), g.constant(True)) if ans.dtype == BOOL else None


@lowers(np.where)
def _where(g: Graph, ans: Array, condition: Any, x: Any, y: Any) -> Node:
    return g.map("where", node_of(g, condition, BOOL), node_of(g, x, ans.dtype), node_of(g, y, ans.dtype))


@lowers(np.logaddexp)
def _logaddexp(g: Graph, ans: Array, x: Any, y: Any) -> Node:
    x, y = node_of(g, x, ans.dtype), node_of(g, y, ans.dtype)
    is_tied = g.map("equal", x, y, dtype=BOOL)  # also between infinities
    gap = g.map("where", is_tied, g.constant(0, ans.dtype), g.map("fabs", g.map("subtract", x, y)))
    return g.map("add", g.map("maximum", x, y), g.map("log1p", g.map("exp", g.map("negative", gap))))


@lowers(np.astype)
def _astype(g: Graph, ans: Array, x: Node, *how: Any, **more: Any) -> Node | None:
    return g.cast(x, ans.dtype) if not (x.dtype.kind == "f" and ans.dtype.kind == "i") else None


@lowers(np.copy, np.real)
def _same(g: Graph, ans: Array, x: Node, *how: Any, **more: Any) -> Node:
    return x


# Rearranging


def _moving(func: Function) -> Function:
    def lowering(g: Graph, ans: Array, a: Any, *args: Any, **kwargs: Any) -> Node | None:
        if not isinstance(a, Node) or _has_node((*args, *kwargs.values())):
            return None
        return g.move(a, lambda labels: func(labels, *args, **kwargs))

    return lowering


def _has_node(items: Any) -> bool:
    return any(isinstance(x, Node) or (isinstance(x, (tuple, list)) and _has_node(x)) for x in items)


def getitem(a: Array, key: Any) -> Array:
    return a[key]


for _func in (
    getitem,
    sliding_window_view,
    *named("""broadcast_to delete diagonal expand_dims flip matrix_transpose moveaxis repeat squeeze swapaxes take
    take_along_axis tile transpose"""),
):
    lowerings[_func] = _moving(_func)


@lowers(np.reshape)
def _reshape(g: Graph, ans: Array, a: Node, shape: Any) -> Node:
    return g.reshape(a, ans.shape)


@lowers(np.roll)
def _roll(g: Graph, ans: Array, a: Node, shift: Any, axis: Any = None) -> Node | None:
    if not isinstance(shift, int) or not (isinstance(axis, int) or (axis is None and ans.ndim == 1)):
        return _moving(np.roll)(g, ans, a, shift, axis)
    axis = (axis or 0) % ans.ndim
    length = a.shape[axis]
    cut = length - shift % length
    return g.concatenate([g.part(a, axis, cut, length), g.part(a, axis, 0, cut)], axis) if cut < length else a


@lowers(np.concatenate)
def _concatenate(g: Graph, ans: Array, arrays: Any, axis: Any = 0, dtype: Any = None, casting: Any = None) -> Node:
    pieces = [node_of(g, x, ans.dtype) for x in arrays]
    return g.concatenate([g.reshape(x, (x.size,)) for x in pieces] if axis is None else pieces, (axis or 0) % ans.ndim)


@lowers(np.stack)
def _stack(g: Graph, ans: Array, arrays: Any, axis: int = 0) -> Node:
    axis %= ans.ndim
    return g.concatenate([g.reshape(node_of(g, x, ans.dtype), collapsed(ans.shape, (axis,))) for x in arrays], axis)


@lowers(kernels.scatter)
def _scatter(g: Graph, ans: Array, values: Node, index: Any, size: int) -> Node | None:
    """Where few values land on each row, gathering them is faster and fuses."""
    if isinstance(index, Node):
        return None
    order = np.argsort(index, kind="stable")[np.count_nonzero(index < 0) :]
    rows = index[order]
    ranks = np.arange(rows.size) - np.searchsorted(rows, rows)
    rounds = int(ranks.max(initial=0)) + 1
    if rounds > SHORT or rounds * size > 4 * rows.size + 4096:
        return None
    sources = np.full((rounds, size), index.size)
    sources[ranks, rows] = order
    padded = g.concatenate([g.cast(values, ans.dtype), g.constant(np.zeros((1, *values.shape[1:])), ans.dtype)], 0)
    return _folded(g, "add", [g.move(padded, lambda labels, row=row: labels[row]) for row in sources])


# Reductions and products


def _folded(g: Graph, op: str, items: list[Node]) -> Node:
    return functools.reduce(functools.partial(g.map, op), items)


def reduced(g: Graph, op: str, a: Node, axes: tuple[int, ...]) -> Node:
    """Short axes are written out, and the others summed in double precision."""
    for axis in axes:
        if 1 < a.shape[axis] <= SHORT:
            a = _folded(g, op, [g.part(a, axis, i, i + 1) for i in range(a.shape[axis])])
    axes = tuple(axis for axis in axes if a.shape[axis] > 1)
    if not axes:
        return a
    return g.cast(g.add("reduce", (g.cast(a, F64),), collapsed(a.shape, axes), F64, (op, axes)), a.dtype)


def _axes(a: Node, axis: Any) -> tuple[int, ...]:
    return tuple(range(len(a.shape))) if axis is None or not a.shape else normalize_axis_tuple(axis, len(a.shape))


def _reduction(op: str) -> Function:
    def lowering(g: Graph, ans: Array, a: Node, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
        if ans.dtype.kind != "f" and not (op == "add" and a.dtype == BOOL and ans.dtype != BOOL):
            return None
        total = reduced(g, op, g.cast(a, ans.dtype if ans.dtype.kind == "f" else F64), _axes(a, axis))
        return g.reshape(g.cast(total, ans.dtype), ans.shape)

    return lowering


for _func, _op in {np.sum: "add", np.prod: "multiply", np.max: "maximum", np.min: "minimum"}.items():
    lowerings[_func] = _reduction(_op)
lowerings[np.amax], lowerings[np.amin] = lowerings[np.max], lowerings[np.min]


@lowers(np.mean)
def _mean(g: Graph, ans: Array, a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return g.map("divide", lowerings[np.sum](g, ans, a, axis), g.constant(a.size // ans.size, ans.dtype))


@lowers(np.linalg.norm)
def _norm(g: Graph, ans: Array, x: Node, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node | None:
    if not (ord in (None, "fro") or (ord == 2 and len(_axes(x, axis)) == 1)) or x.dtype != ans.dtype:
        return None
    return g.map("sqrt", lowerings[np.sum](g, ans, g.map("multiply", x, x), axis))


@lowers(np.var)
def _var(g: Graph, ans: Array, a: Node, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Node | None:
    axes, count = _axes(a, axis), a.size // ans.size
    if a.dtype != ans.dtype or isinstance(ddof, Node) or ddof >= count:
        return None
    deviations = g.map("subtract", a, g.map("divide", reduced(g, "add", a, axes), g.constant(count, a.dtype)))
    squares = lowerings[np.sum](g, ans, g.map("multiply", deviations, deviations), axis)
    return g.map("divide", squares, g.constant(count - ddof, a.dtype))


@lowers(np.std)
def _std(g: Graph, ans: Array, a: Node, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Node | None:
    variance = _var(g, ans, a, axis, ddof=ddof)
    return variance and g.map("sqrt", variance)


@lowers(np.any)
def _any(g: Graph, ans: Array, a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    count = reduced(g, "add", g.cast(g.cast(a, BOOL), F64), _axes(a, axis))
    return g.reshape(_test(g, "greater", count, 0), ans.shape)


@lowers(np.all)
def _all(g: Graph, ans: Array, a: Node, axis: Any = None, *, keepdims: bool = False) -> Node | None:
    return _not(g, ans, _any(g, ans, _not(g, ans, a), axis))


@lowers(np.cumsum)
def _cumsum(g: Graph, ans: Array, a: Node, axis: Any = None) -> Node | None:
    a, axis = g.reshape(g.cast(a, ans.dtype), ans.shape), (axis or 0) % ans.ndim
    if a.shape[axis] > SHORT or ans.dtype.kind != "f":
        return None
    layers = (g.part(a, axis, i, i + 1) for i in range(a.shape[axis]))
    return g.concatenate(list(itertools.accumulate(layers, functools.partial(g.map, "add"))), axis)


def _product(multiply: str) -> Function:
    def lowering(g: Graph, ans: Array, a: Any, b: Any) -> Node | None:
        if ans.dtype.kind != "f":
            return None
        shapes = [x.shape if isinstance(x, Node) else np.shape(x) for x in (a, b)]
        inner, width = shapes[0][-1], shapes[1][-1] if len(shapes[1]) > 1 else 1
        height = shapes[0][-2] if len(shapes[0]) > 1 else 1
        is_narrow = inner <= 4 and min(width, height) <= 4
        if ans.size * inner >= _BLAS_FROM and not is_narrow and width * height > 1:
            return None
        a, b = node_of(g, a, ans.dtype), node_of(g, b, ans.dtype)
        a = g.reshape(a, (*a.shape[:-2], height, inner, 1))
        b = g.reshape(b, (*b.shape[:-2], 1, inner, width))
        if inner > SHORT:
            products = g.map(multiply, a, b)
            return g.reshape(reduced(g, "add", products, (len(products.shape) - 2,)), ans.shape)
        layers = [[g.move(x, lambda labels, k=k: labels[..., k, :]) for x in (a, b)] for k in range(inner)]
        return g.reshape(_folded(g, "add", [g.map(multiply, *pair) for pair in layers]), ans.shape)

    return lowering


lowerings[np.matmul], lowerings[kernels.finite_matmul] = _product("multiply"), _product("finite_product")


@lowers(np.cross)
def _cross(g: Graph, ans: Array, a: Any, b: Any) -> Node | None:
    a, b = node_of(g, a, ans.dtype), node_of(g, b, ans.dtype)
    if a.shape[-1] != 3 or b.shape[-1] != 3 or ans.dtype.kind != "f":
        return None
    ahead, behind = ([g.move(v, lambda labels, k=k: labels[..., k]) for v in (a, b)] for k in ([1, 2, 0], [2, 0, 1]))
    return g.map("subtract", g.map("multiply", ahead[0], behind[1]), g.map("multiply", behind[0], ahead[1]))
