"""`explain`: the evaluation trace of a forward pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff.array import levels
from udiff.array.dispatch import split
from udiff.array.seeds import Seed
from udiff.array.state import Carrier
from udiff.boxes import Function, quiet, value_of
from udiff.errors import NoRuleError
from udiff.teaching import display
from udiff.teaching.arguments import inputs_of
from udiff.teaching.graph import Graph, Node
from udiff.teaching.pictures import LISTED, Sketch, brief
from udiff.teaching.recording import Entry, Recorder
from udiff.teaching.watching import watching
from udiff.transforms.forward import Argnums, flatten, is_list_of_numbers, run, seeded

_COLUMNS = 4  # of tangents
_WIDEST, _UNBROKEN = 48, 24  # characters in a cell, and on one line of a narrow page


def explain(
    f: Function,
    *args: Any,
    argnums: Argnums | None = None,
    tangents: Sequence[Any] | None = None,
    max_rows: int | None = 30,
    **kwargs: Any,
) -> Trace:
    """Run `f(*args, **kwargs)` once, and return a row for each operation on the way.

    Parameters
    ----------
    argnums
        The positions of the arguments to differentiate in. By default those that hold floats,
        or those that hold integers if none does.
    tangents
        A direction for each of those arguments, as for `jvp`. By default there is a column of
        partial derivatives for each argument.
    max_rows
        A longer trace keeps only its first and last rows. None keeps all.
    """
    if max_rows is not None and max_rows < 3:
        raise ValueError(f"max_rows must be at least 3, or None for all rows, not {max_rows}.")
    inputs = inputs_of(f, args, kwargs, argnums, "explain")
    directions = None
    if tangents is not None:
        directions = flatten(tuple(tangents), is_list_of_numbers).leaves if isinstance(tangents, (tuple, list)) else []
        if len(directions) != len(inputs.leaves):
            raise TypeError(f"tangents must be a tuple with one direction for each of {', '.join(inputs.names)}.")
    recorder = Recorder(inputs.names, max_rows)
    outputs: set[str] = set()

    def recorded(leaves: list[Any]) -> Any:
        recorder.level = levels.current.frame
        for name, leaf in zip(inputs.names, leaves, strict=True):
            recorder.add(leaf, Entry(name, rule="input"))
        with watching(recorder.handle):
            result = inputs.call(leaves)
        outputs.update(recorder.name_of(x) for x in flatten(result).leaves if isinstance(x, Carrier))
        return result

    done = run(recorded, *seeded(inputs.leaves, directions), has_aux=False)
    columns = done.seeds[:1] if directions else done.seeds
    rows = [_row(entry, columns, recorder.level, entry.name in outputs) for entry in (*recorder.head, *recorder.tail)]
    headings = ["tangent"] if directions else [f"d/d{name}" for name in inputs.names]
    return Trace(rows, recorder.count - len(rows), len(recorder.head), headings, done.values())


@dataclass(repr=False)
class Row:
    """One array of a trace.

    Attributes
    ----------
    name
        An argument's name, `v1`, `v2`, ... for results, or `c1`, `c2`, ... for constant arrays.
    source
        The expression in the user's code.
    operation
        The call, in terms of earlier rows.
    value
        The result.
    rule
        The tangent's formula, in which `dv1` is the tangent of `v1`; or else the kind of rule.
    tangents
        The derivative in each input, or the one along `tangents=`. It is an array of shape
        `value.shape + input.shape`, or a `Sketch` with a sparse `.matrix` if it is large.
    """

    name: str
    source: str
    operation: str
    value: Any
    rule: str
    tangents: list[Any]
    parents: list[str]
    is_output: bool

    @property
    def definition(self) -> str:
        return f"{self.name} = {self.operation}" if self.operation else self.name

    def __repr__(self) -> str:
        return f"<Row {self.definition}>"


def _row(entry: Entry, columns: list[Seed], level: int, is_output: bool) -> Row:
    value = value_of(entry.array)
    is_float = value.dtype.kind in "fc" and isinstance(value, (np.ndarray, np.generic))
    tangents = [quiet().run(_tangent, entry.array, seed, level) if is_float else "" for seed in columns]
    source = entry.place.expression if entry.place else ""
    return Row(entry.name, source, entry.operation, value, entry.rule, tangents, entry.parents, is_output)


def _tangent(array: Any, seed: Seed, level: int) -> Any:
    def layers(part: Any) -> tuple[Any, Any]:
        value, tangent = split(part, level)
        return value_of(value), tangent and tangent.map(value_of)  # without an outer transform's derivatives

    width = math.prod(seed.input_shape)
    try:
        if width == 1 or array.size == 1 or array.size * width <= LISTED:
            return np.array(seed.dense(*layers(array)))[()]
        if split(array, level)[1] is None:
            return Sketch(seed.sparse(value_of(array), None), array.size)
        return Sketch.of(array, width, lambda part: seed.sparse(*layers(part)))
    except NoRuleError:
        return "not holomorphic"


def _tangent_text(tangent: Any) -> str:
    if isinstance(tangent, Sketch):
        return tangent.summary if tangent.matrix.nnz or not tangent.is_whole else "0"
    return tangent if isinstance(tangent, str) else brief(tangent)


def _clipped(text: str, most: int = _WIDEST) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


@dataclass(repr=False)
class Trace:
    """What `explain` returns. It prints as a table, in a terminal and in Jupyter.

    Attributes
    ----------
    rows
        The inputs, then the results in the order in which they were computed.
    omitted
        How many rows were left out of the middle.
    value
        What the function returned.
    """

    rows: list[Row]
    omitted: int
    _gap_at: int
    _headings: list[str]
    value: Any

    def _cells(self) -> list[list[str]]:
        cells = [["source", "operation", "value", "rule", *self._headings[:_COLUMNS]]]
        for row in self.rows:
            texts = [_clipped(row.source, 40), _clipped(row.definition), brief(row.value), _clipped(row.rule, 64)]
            cells.append(texts + [_tangent_text(tangent) for tangent in row.tangents[:_COLUMNS]])
        return cells

    def _notes(self) -> tuple[str, str]:
        """What is left out of the middle, and off the right edge."""
        hidden = len(self._headings) - _COLUMNS
        return (
            f"... {self.omitted:,} more rows; max_rows=None shows all" if self.omitted else "",
            f"... {hidden} more columns of derivatives; argnums= picks the inputs" if hidden > 0 else "",
        )

    def __repr__(self) -> str:
        cells, (middle, edge) = self._cells(), self._notes()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        lines.insert(2 + self._gap_at, middle)
        return "\n".join(filter(None, [*lines, edge]))

    def _repr_html_(self) -> str:
        headings, *cells = self._cells()
        lines = [display.row([*headings[:4], *map(display.code, headings[4:])], "th")]
        for row, texts in zip(self.rows, cells, strict=True):
            marked = [display.code(text, wraps=len(text) > _UNBROKEN) for text in texts]
            for i, tangent in enumerate(row.tangents[:_COLUMNS], 4):
                if isinstance(tangent, Sketch) and tangent.matrix.nnz:
                    marked[i] = f"{tangent.image(40)} {marked[i]}"
            lines.append(display.row([f"<b>{cell}</b>" for cell in marked] if row.is_output else marked))
        middle, edge = (
            note and f'<tr><td colspan="{len(headings)}" style="{display.CELL};{display.FAINT}">{note}</td></tr>'
            for note in self._notes()
        )
        lines.insert(1 + self._gap_at, middle)
        return display.table([*lines, edge])

    def graph(self) -> Graph:
        """The computation as a picture, which Jupyter shows and `.save(path)` writes as SVG."""
        nodes, shown, gap = [], {row.name for row in self.rows}, "\0"
        for row in self.rows:
            facts = [row.rule] if row.operation and row.rule else []
            facts.append(f"value: {brief(row.value)}")
            if row.rule:
                tangents = zip(self._headings[:_COLUMNS], row.tangents, strict=False)
                facts += [f"{heading}: {_tangent_text(tangent)}" for heading, tangent in tangents]
            kind = (
                "output" if row.is_output else "input" if row.rule == "input" else "step" if row.parents else "constant"
            )
            parents = [name if name in shown else gap for name in row.parents]
            nodes.append(Node(row.name, _clipped(row.definition), list(map(_clipped, facts)), parents, kind))
        if self.omitted:
            used = {name for node in nodes for name in node.parents}
            loose = [node.key for node in nodes[: self._gap_at] if node.key not in used]
            nodes.insert(self._gap_at, Node(gap, f"{self.omitted:,} more rows", [], loose, "constant"))
        return Graph(nodes)
