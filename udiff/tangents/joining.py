"""Putting tangents side by side. `None` stands for a constant piece."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape
from udiff.tangents import merging, policy
from udiff.tangents.basis import Basis, union
from udiff.tangents.entries import Entries
from udiff.tangents.reordering import following
from udiff.tangents.tangent import Few, Pieces, Small, Tangent, from_data, wrap, zero
from udiff.tangents.terms import zeros


def _shared_basis(tangents: Sequence[Any], size: int) -> Basis | None:
    """The basis of pieces that can be joined as plain arrays, for a result of `size` elements."""
    basis = None
    for tangent in tangents:
        if tangent is not None:
            if type(tangent) is not Small or (tangent.basis is not basis and basis is not None):
                return None
            basis = tangent.basis
    return basis if basis is not None and basis.size * size <= policy.LARGE else None


def concatenate(tangents: Sequence[Any], shapes: Sequence[Shape], axis: int, size: int) -> Tangent:
    """Join pieces of `shapes` along `axis` into a tangent of `size` elements."""
    pieces = zip(tangents, shapes, strict=True)
    if basis := _shared_basis(tangents, size):
        blocks = [np.zeros((basis.size, *shape)) if t is None else t.data for t, shape in pieces]
        return from_data(np.concatenate(blocks, axis=axis + 1), basis)
    if any(t and t.is_reorderable for t in tangents):
        edges = [0, *itertools.accumulate(shape[axis] for shape in shapes)]
        return _put_off(
            tangents,
            lambda known: concatenate(known, shapes, axis, size),
            lambda weights, i: weights[(*(slice(None),) * axis, slice(edges[i], edges[i + 1]))],
            (*shapes[0][:axis], edges[-1], *shapes[0][axis + 1 :]),
        )
    if axis == 0 and size > policy.SMALL and sum(len(getattr(t, "pieces", [t])) for t in tangents) <= policy.WIDE:
        rows = sum(shape[0] for shape in shapes)
        return Pieces([t or zero(shape) for t, shape in pieces], (rows, *shapes[0][1:]))
    return wrap(merging.concatenate([zeros(shape) if t is None else t.stored() for t, shape in pieces], axis))


def _put_off(tangents: Sequence[Any], join: Function, part: Function, shape: Shape) -> Tangent:
    """`join(tangents)`. `part(weights, i)` is the share of the i-th piece."""
    moving, count = [i for i, t in enumerate(tangents) if t is not None], len(tangents)

    def push(*pieces: Tangent) -> Tangent:
        return join(list(map(dict(zip(moving, pieces, strict=True)).get, range(count))))

    return following(([tangents[i] for i in moving], push, lambda w: [part(w, i) for i in moving], ()), shape)


def assemble(tangents: Sequence[Any], shape: Shape, size: int) -> Tangent:
    """The tangent of `shape` whose elements, in C order, are the scalar `tangents`."""
    if (tangent := _from_entries(tangents, shape, size)) is not None:
        return tangent
    if any(t and t.is_reorderable for t in tangents):
        return _put_off(tangents, lambda known: assemble(known, shape, size), lambda w, i: w.reshape(-1)[i], shape)
    tangents = [t.general() if type(t) is Few else t and t.performed() for t in tangents]
    if basis := _shared_basis(tangents, size):
        nothing = np.zeros(basis.size)
        rows = [nothing if t is None else t.data for t in tangents]
        for row in rows:
            if type(row) is not np.ndarray:
                return from_data(np.stack(rows, axis=1).reshape((basis.size, *shape)), basis)
        data = np.array(rows, order="F").T
        return from_data(data if len(shape) == 1 else data.reshape((basis.size, *shape)), basis)
    pieces = [zeros((1,)) if t is None else t.stored().reshape((1,)) for t in tangents]
    return wrap(merging.concatenate(pieces, 0).reshape(shape))


def _from_entries(tangents: Sequence[Any], shape: Shape, size: int) -> Tangent | None:
    """`assemble`, if every tangent is a `Few`."""
    basis = None
    for tangent in tangents:
        if type(tangent) is Few:
            if tangent.basis is not basis:
                basis = tangent.basis if basis is None else union((basis, tangent.basis))
        elif tangent is not None:
            return None
    assert basis is not None
    if basis.size * size > policy.SMALL or len(basis.runs) != 1:
        rows = np.repeat(np.arange(size), [len(t.entries) if t else 0 for t in tangents])
        columns = np.array([column for t in tangents if t for column in t.entries], np.intp)
        values = np.array([entry for t in tangents if t for entry in t.entries.values()], float)
        return wrap(merging.settled(Entries.gathered(rows, columns, values, basis, shape)))
    return Small(_laid_out(tangents, range(size), size, basis).reshape((basis.size, *shape)), basis, shape)


def _laid_out(tangents: Sequence[Any], starts: Iterable[int], size: int, basis: Basis) -> Array:
    """`Few` and `Small` tangents, flattened and put at `starts`, with a row for each column of one run."""
    data = np.zeros((basis.size, size))
    cells, first = data.data, basis.runs[0][0]
    for tangent, start in zip(tangents, starts):  # noqa: B905
        if type(tangent) is Few:
            for column, entry in tangent.entries.items():
                cells[column - first, start] = entry
        elif tangent is not None:
            data[:, start : start + tangent.size] = tangent.data.reshape(basis.size, tangent.size)
    return data


def small_selection(tangents: Sequence[Any], starts: Sequence[int], size: int, sources: Array) -> Tangent | None:
    """The elements at `sources` among `size` in pieces that begin at `starts`, if all are small, real and alike."""
    basis = None
    for tangent in tangents:
        if tangent is not None:
            is_real = type(tangent) is Small and type(tangent.data) is np.ndarray and tangent.data.dtype == float
            if not (is_real or type(tangent) is Few) or (tangent.basis is not basis and basis is not None):
                return None
            basis = tangent.basis
    if basis is None or len(basis.runs) != 1 or basis.size * size > policy.SMALL:
        return None
    return from_data(_laid_out(tangents, starts, size, basis).take(sources, 1), basis)
