"""Where tangents start and end: a variable's seed, and the Jacobian read from a result."""

import functools
import math

import numpy as np

from udiff.boxes import Array, Shape
from udiff.tangents import parts, policy
from udiff.tangents.basis import Basis, span
from udiff.tangents.dense import Dense
from udiff.tangents.entries import Entries
from udiff.tangents.kernels import counting, finished
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import Small, Tangent, wrap
from udiff.tangents.terms import Terms


def identity(shape: Shape, start: int, basis: Basis, dense_up_to: int) -> Tangent:
    """The seed of a variable whose elements own the columns from `start` on."""
    size = math.prod(shape)
    if size and basis.size <= dense_up_to and basis.size * size <= policy.SMALL:
        return _dense_identity(shape, start, basis)
    columns = _cached_counting(0, size) if not start and size <= policy.LARGE else counting(start, start + size)
    return wrap(Terms([(1.0, None, columns.reshape((1, *shape)))], basis, shape))


@functools.lru_cache(maxsize=64)
def _dense_identity(shape: Shape, start: int, basis: Basis) -> Tangent:
    """Kept between calls, together with the elements that have been read from it."""
    eye = np.eye(basis.size, math.prod(shape), basis.runs[0][0] - start).reshape((basis.size, *shape))
    eye.flags.writeable = False
    return Small(eye, basis, shape)


_cached_counting = functools.lru_cache(maxsize=4)(counting)


def restricted(storage: Storage, start: int, stop: int) -> Storage:
    """Only the columns from `start` to `stop`."""
    runs = storage.basis.runs
    if not runs or (start <= runs[0][0] and runs[-1][1] <= stop):
        return storage
    if isinstance(storage, Dense):
        first, last = np.searchsorted(storage.basis.columns, [start, stop]).tolist()
        if last > first:
            inside = tuple((max(a, start), min(b, stop)) for a, b in runs if a < stop and b > start)
            return Dense(storage.part[first:last], Basis(inside), storage.shape)
        return Terms((), span(0, 0), storage.shape)
    rows, columns, values = storage.triplets()
    kept = np.flatnonzero((start <= columns) & (columns < stop))
    return Entries.gathered(rows[kept], columns[kept], values[kept], span(start, stop), storage.shape)


def dense_block(tangent: Tangent, start: int, stop: int) -> Array:
    """The derivatives along the columns from `start` to `stop`, as a last axis."""
    if type(tangent) is Small and tangent.basis.runs == ((start, stop),):
        data = tangent.data
    else:
        storage = tangent.stored()
        policy.require_memory(tangent.size, stop - start, storage)
        data = parts.full(restricted(storage, start, stop).data(span(start, stop)), tangent.shape)
    data = data if type(data) is np.ndarray else finished(data)
    return data.transpose((*range(1, len(tangent.shape) + 1), 0)) if tangent.shape else data
