"""Operations and their rules as text. Each formula is Python, and the tests evaluate it against the engine."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from udiff.boxes import Function
from udiff.rules.creation import converted
from udiff.rules.kinds import name_of, named
from udiff.tangents.kernels import finite_product, guarded_product

# One term for each argument, to be added up. `ans` is the result, `a` and `b` the arguments.
TERMS: dict[Any, tuple[str, ...]] = {
    np.add: ("{da}", "{db}"),
    np.subtract: ("{da}", "-{db}"),
    np.multiply: ("{da} * {b}", "{a} * {db}"),
    np.divide: ("{da} / {b}", "-{ans} * {db} / {b}"),
    np.power: ("{b} * {a}**({b} - 1) * {da}", "{ans} * log({a}) * {db}"),
    np.matmul: ("{da} @ {b}", "{a} @ {db}"),
    np.remainder: ("{da}", "-floor({a} / {b}) * {db}"),
    np.hypot: ("{a} / {ans} * {da}", "{b} / {ans} * {db}"),
    np.arctan2: ("{b} / ({a}**2 + {b}**2) * {da}", "-{a} / ({a}**2 + {b}**2) * {db}"),
    np.logaddexp: ("exp({a} - {ans}) * {da}", "exp({b} - {ans}) * {db}"),
    np.maximum: ("heaviside({a} - {b}, 0.5) * {da}", "heaviside({b} - {a}, 0.5) * {db}"),
    np.minimum: ("heaviside({b} - {a}, 0.5) * {da}", "heaviside({a} - {b}, 0.5) * {db}"),
    np.negative: ("-{da}",),
    np.positive: ("{da}",),
    np.absolute: ("sign({a}) * {da}",),
    np.square: ("2 * {a} * {da}",),
    np.sqrt: ("{da} / (2 * {ans})",),
    np.cbrt: ("{da} / (3 * {ans}**2)",),
    np.reciprocal: ("-{ans}**2 * {da}",),
    np.exp: ("{ans} * {da}",),
    np.exp2: ("log(2) * {ans} * {da}",),
    np.expm1: ("exp({a}) * {da}",),
    np.log: ("{da} / {a}",),
    np.log2: ("{da} / ({a} * log(2))",),
    np.log10: ("{da} / ({a} * log(10))",),
    np.log1p: ("{da} / (1 + {a})",),
    np.sin: ("cos({a}) * {da}",),
    np.cos: ("-sin({a}) * {da}",),
    np.tan: ("(1 + {ans}**2) * {da}",),
    np.arcsin: ("{da} / sqrt(1 - {a}**2)",),
    np.arccos: ("-{da} / sqrt(1 - {a}**2)",),
    np.arctan: ("{da} / (1 + {a}**2)",),
    np.sinh: ("cosh({a}) * {da}",),
    np.cosh: ("sinh({a}) * {da}",),
    np.tanh: ("{da} / cosh({a})**2",),
    np.arcsinh: ("{da} / sqrt({a}**2 + 1)",),
    np.arccosh: ("{da} / sqrt({a}**2 - 1)",),
    np.arctanh: ("{da} / (1 - {a}**2)",),
    np.linalg.inv: ("-{ans} @ {da} @ {ans}",),
    **{
        func: (f"{func.__name__}({{da}}, {{b}})", f"{func.__name__}({{a}}, {{db}})")
        for func in named("dot inner outer cross kron convolve")
    },
}

# These hold for vectors and single matrices.
MATRIX_TERMS: dict[Any, tuple[str, ...]] = {
    np.linalg.solve: ("-solve({a}, {da} @ {ans})", "solve({a}, {db})"),
    np.linalg.det: ("{ans} * trace(solve({a}, {da}))",),
    np.linalg.norm: ("sum({a} * {da}) / {ans}",),
    np.prod: ("{ans} * sum({da} / {a})",),
    np.max: ("mean({da}[{a} == {ans}])",),
    np.min: ("mean({da}[{a} == {ans}])",),
}

# The tangent takes the same call, at these positions.
LINEAR: dict[Any, tuple[int, ...]] = {
    **dict.fromkeys(
        named("""array asarray copy reshape ravel transpose squeeze expand_dims broadcast_to flip roll tile repeat take
        concatenate stack hstack vstack column_stack diag diagonal trace sum mean cumsum diff deg2rad rad2deg"""),
        (0,),
    ),
    np.where: (1, 2),
    operator.getitem: (0,),
    operator.setitem: (0, 2),
}
LINEAR_KEYWORDS = frozenset({"axis", "axes", "keepdims", "shape", "shift", "dtype"})

_SYMBOLS: dict[Any, str] = dict(
    zip(
        named("add subtract multiply divide power matmul remainder floor_divide")
        + named("less less_equal greater greater_equal equal not_equal"),
        "+ - * / ** @ % // < <= > >= == !=".split(),
        strict=True,
    )
)


ALIASES: dict[Any, Any] = {finite_product: np.multiply, guarded_product: np.multiply}
"""The engine's own functions, which show when a transform runs inside the function."""


def short_name(func: Function) -> str:
    if func is converted:
        return "astype"
    return name_of(func).removeprefix("numpy.").removeprefix("linalg.").removeprefix("scipy.").removeprefix("special.")


def call_text(func: Function, args: list[str], keywords: dict[str, str]) -> str:
    if func is operator.getitem:
        return f"{args[0]}[{args[1]}]"
    if func is operator.setitem:
        return f"{args[0]} with [{args[1]}] = {args[2]}"
    if func in _SYMBOLS and not keywords:
        return f"{_atom(args[0])} {_SYMBOLS[func]} {_atom(args[1])}"
    if func is np.negative and not keywords:
        return f"-{_atom(args[0])}"
    return f"{short_name(func)}({', '.join(args + [f'{name}={x}' for name, x in keywords.items()])})"


def summed(terms: tuple[str, ...], ans: str, args: list[str], tangents: list[str | None]) -> str:
    """The terms of the arguments that have a tangent, added up."""
    names = {"ans": ans, "a": _atom(args[0]), "b": _atom(args[-1]), "da": tangents[0], "db": tangents[-1]}
    text = " + ".join(term.format(**names) for term, tangent in zip(terms, tangents, strict=True) if tangent)
    if args[-1].isdigit():  # x ** 3 has the slope 3 * x**2
        lowered = int(args[-1]) - 1
        text = text.replace(f"**({args[-1]} - 1)", "" if lowered == 1 else f"**{_atom(str(lowered))}")
    return text.replace("+ -", "- ")


def _atom(text: str) -> str:
    return f"({text})" if text.startswith("-") else text
