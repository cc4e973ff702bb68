"""Putting tangents side by side. `None` stands for a constant piece."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from udiff.boxes import Shape
from udiff.tangents import merging, policy
from udiff.tangents.basis import Basis
from udiff.tangents.tangent import Small, Tangent, from_data, wrap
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
    return wrap(merging.concatenate([zeros(shape) if t is None else t.stored() for t, shape in pieces], axis))


def assemble(tangents: Sequence[Any], shape: Shape, size: int) -> Tangent:
    """The tangent of `shape` whose elements, in C order, are the scalar `tangents`."""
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
