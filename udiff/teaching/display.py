"""A DiffArray in Jupyter: its value, and a heat map of each Jacobian."""

from __future__ import annotations

import html
import itertools
import math
from typing import Any

import numpy as np

from udiff.array import DiffArray, Variable
from udiff.errors import NoRuleError, TooLargeError, UnknownDerivativeError
from udiff.teaching.pictures import NEGATIVE, POSITIVE, UNDEFINED, Sketch, largest_finite, number

_VARIABLES = 6
_PRINTED = 16
CELL = "text-align:left;vertical-align:middle;padding:3px 10px"
FAINT = "opacity:0.7"


def code(text: str, wraps: bool = False) -> str:
    """`text` as it is, in any theme, and safe from HTML and from the MathJax that Jupyter runs on it."""
    flow = (
        "display:inline-block;min-width:16ch;white-space:normal;overflow-wrap:anywhere" if wraps else "white-space:pre"
    )
    style = f"font-family:monospace;color:inherit;background:none;padding:0;{flow}"
    return f'<code style="{style}">{html.escape(text)}</code>'


def table(rows: list[str]) -> str:
    style = "border-collapse:collapse;table-layout:auto;width:auto;margin:0"
    return f'<div style="overflow-x:auto"><table style="{style}">{"".join(rows)}</table></div>'


def row(cells: list[str], tag: str = "td") -> str:
    return "<tr>" + "".join(f'<{tag} style="{CELL}">{cell}</{tag}>' for cell in cells) + "</tr>"


def array_html(array: DiffArray) -> str | None:
    """None for a lazy or traced value, which a display must not compute."""
    value = array._value()
    if not isinstance(value, (np.ndarray, np.generic)):
        return None
    facts = f"{value.dtype}, shape {value.shape}"
    title = f"<b>DiffArray</b> {code(str(array.var.name))}" if array.var else "<b>DiffArray</b>"
    rows = [row([title, code(_printed(value)), f'<span style="{FAINT}">{facts}</span>'])]
    variables = list(array.diffs)
    for variable in itertools.islice(variables, _VARIABLES):
        rows.append(row([code(f"∂/∂{variable.name}"), *_jacobian_cells(array, variable)]))
    if len(variables) > _VARIABLES:
        rows.append(row(["", f"and {len(variables) - _VARIABLES} more variables", ""]))
    return table(rows)


def _printed(value: Any) -> str:
    return np.array2string(np.asarray(value), precision=4, threshold=_PRINTED, separator=", ", max_line_width=60)


def _jacobian_cells(array: DiffArray, variable: Variable) -> list[str]:
    shape = variable.seed.input_shape
    try:
        sketch = Sketch.of(array, math.prod(shape), lambda part: part.diffs.sparse(variable))
    except UnknownDerivativeError:
        return [f'<span style="{FAINT}">not computed: raise the variable\'s order</span>', ""]
    except (NoRuleError, TooLargeError) as error:
        return [f'<span style="{FAINT}">{html.escape(str(error))}</span>', ""]
    size = array.size * math.prod(shape)
    if size <= _PRINTED:
        numbers = code(_printed(sketch.matrix.toarray().reshape(array.shape + shape)))
        return [numbers, sketch.image(72) if size > 1 else ""]
    if variable.tangent is not None:  # one direction: the derivative looks like the value
        along = sketch.matrix.toarray().reshape(array.shape) if sketch.is_whole else None
        if along is not None:
            return [code(_printed(along)), f'<span style="{FAINT}">along its tangent</span>']
    caption = f'<span style="{FAINT}">{sketch.summary}</span><br>{_legend(sketch.matrix.data)}'
    beside = "display:inline-block;vertical-align:middle;margin-left:12px"
    return [f'{sketch.image(128)}<span style="{beside}">{caption}</span>', ""]


def _legend(values: np.ndarray) -> str:
    largest = number(largest_finite(values), 3)
    if values.dtype.kind == "c":
        keys = [(POSITIVE, f"modulus {largest}")]
    else:
        keys = [(NEGATIVE, f"-{largest}")] * bool((values < 0).any())
        keys += [(POSITIVE, f"+{largest}")] * bool((values > 0).any())
    keys += [(UNDEFINED, "inf or NaN")] * (not np.isfinite(values).all())
    return " ".join(f'<span style="color:rgb{colour}">■</span> {text}' for colour, text in keys)
