"""`einsum`, as diagonals, sums and batched matrix products."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import string
from typing import Any

import numpy as np

from udiff.boxes import Array, Shape, as_array, is_moving, overridable
from udiff.rules.kinds import Step, composite, view

Labelled = tuple[Array, str]


@composite(np.einsum, always=True)
def _einsum(*operands: Any, optimize: Any = False, dtype: Any = None, order: Any = "K", casting: Any = "safe") -> Array:
    subscripts, arrays = _spelled(operands)
    outlines = tuple((tuple([min(n, 1) for n in a.shape]), a.dtype) for a in arrays)
    inputs, output = _parsed(subscripts, outlines, None if dtype is None else np.dtype(dtype), casting)
    if len(arrays) == 1 and set(inputs[0]) == set(output) and dtype is None and output:
        return _rearranged(arrays[0], inputs[0], output)
    if not any(map(is_moving, arrays)):
        return _of_constants(subscripts, *arrays, optimize=optimize, dtype=dtype, order=order, casting=casting)
    common = np.result_type(*(a.dtype for a in arrays)) if dtype is None else dtype
    items = [_distinct(a.astype(common, copy=False), labels) for a, labels in zip(arrays, inputs, strict=True)]
    lengths: dict[str, int] = {}
    for a, labels in items:
        for label, n in zip(labels, a.shape, strict=True):
            if n != 1 and lengths.setdefault(label, n) != n:
                raise ValueError(
                    f"operands could not be broadcast together: {label!r} is {lengths[label]} and {n} long"
                )

    def needed(pair: tuple[int, ...]) -> set[str]:
        return set(output).union(*(labels for i, (_, labels) in enumerate(items) if i not in pair))

    def result_size(pair: tuple[int, ...]) -> int:
        return math.prod(lengths.get(label, 1) for label in needed(pair) & set("".join(items[i][1] for i in pair)))

    while len(items) > 1:
        i, j = min(itertools.combinations(range(len(items)), 2), key=result_size) if len(items) > 2 else (0, 1)
        wanted = needed((i, j))
        second, first = items.pop(j), items.pop(i)
        items.append(_contracted(first, second, wanted))
    result = _ordered(*_summed(items[0], set(output)), output).copy()
    return result if output else result[()]


_of_constants = overridable(np.einsum)


@overridable
def _rearranged(a: Array, labels: str, output: str) -> Array:
    """Diagonals and a transpose: a view, as in NumPy."""
    return np.einsum(f"{labels}->{output}", a) if output else a


@view(_rearranged)
def _rearranging(a: Array, labels: str, output: str) -> Step:
    if len(labels) == len(output):
        return Step(lambda a: a.transpose([labels.index(label) for label in output]))

    def pick(a: Array) -> Array:
        return _rearranged(a, labels, output)

    shape = pick(np.broadcast_to(0, a.shape)).shape
    return Step(pick, lambda tangent: tangent.move(pick, shape))


def _distinct(a: Array, labels: str) -> Labelled:
    once = "".join(dict.fromkeys(labels))
    return (a, labels) if once == labels else (_rearranged(a, labels, once), once)


def _summed(item: Labelled, wanted: set[str]) -> Labelled:
    a, labels = item
    axes = tuple(axis for axis, label in enumerate(labels) if label not in wanted)
    return (np.sum(a, axes), "".join(label for label in labels if label in wanted)) if axes else item


def _contracted(first: Labelled, second: Labelled, wanted: set[str]) -> Labelled:
    (a, left), (b, right) = _summed(first, wanted | set(second[1])), _summed(second, wanted | set(first[1]))
    batch = "".join(label for label in left if label in right and label in wanted)
    inner = "".join(label for label in left if label in right and label not in wanted)
    rows, columns = ("".join(k for k in own if k not in other) for own, other in ((left, right), (right, left)))
    a, b = _ordered(a, left, batch + rows + inner), _ordered(b, right, batch + inner + columns)
    n = len(batch)
    row_shape, column_shape = a.shape[n : n + len(rows)], b.shape[n + len(inner) :]
    if (inner_shape := a.shape[n + len(rows) :]) != b.shape[n : n + len(inner)]:
        inner_shape = np.broadcast_shapes(inner_shape, b.shape[n : n + len(inner)])
        a = np.broadcast_to(a, a.shape[: n + len(rows)] + inner_shape)
        b = np.broadcast_to(b, b.shape[:n] + inner_shape + column_shape)
    a = _shaped(a, (*a.shape[:n], math.prod(row_shape), math.prod(inner_shape)))
    b = _shaped(b, (*b.shape[:n], math.prod(inner_shape), math.prod(column_shape)))
    product = a @ b if inner else a * b
    return _shaped(product, product.shape[:n] + row_shape + column_shape), batch + rows + columns


def _ordered(a: Array, labels: str, output: str) -> Array:
    return a if labels == output else _rearranged(a, labels, output)


def _shaped(a: Array, shape: Shape) -> Array:
    return a if a.shape == shape else a.reshape(shape)


def _spelled(operands: tuple[Any, ...]) -> tuple[str, list[Array]]:
    """The subscripts as a string, also for the form with lists of axis numbers."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), [as_array(a) for a in operands[1:]]
    letters = string.ascii_uppercase + string.ascii_lowercase

    def spell(numbers: Any) -> str:
        return "".join("..." if n is ... else letters[n] for n in numbers)

    subscripts = ",".join(map(spell, operands[1::2])) + ("->" + spell(operands[-1]) if len(operands) % 2 else "")
    return subscripts, [as_array(a) for a in operands[:-1:2]]


@functools.lru_cache(maxsize=256)
def _parsed(subscripts: str, outlines: tuple[Any, ...], dtype: Any, casting: Any) -> tuple[list[str], str]:
    """A label for every axis of the operands and of the result."""
    arrays = [np.ones(*outline) for outline in outlines]
    np.einsum(subscripts, *arrays, dtype=dtype, casting=casting)  # NumPy's checks, on stand-ins that cost nothing
    given, arrow, output = subscripts.partition("->")
    inputs = given.split(",")
    hidden = [a.ndim - len(labels.replace("...", "")) for a, labels in zip(arrays, inputs, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(hidden)]
    if not arrow:
        counts = collections.Counter(label for label in given if label.isalpha())
        output = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    inputs = [labels.replace("...", spare[len(spare) - n :]) for labels, n in zip(inputs, hidden, strict=True)]
    return inputs, output.replace("...", spare)
