"""Where tangents start and end: a variable's seed, and the Jacobian read from a result."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from udiff.boxes import Array, Shape, overridable
from udiff.tangents import parts, policy
from udiff.tangents.basis import ABSENT, Basis, span
from udiff.tangents.dense import Dense
from udiff.tangents.entries import Entries, as_entries
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import Tangent, from_data, wrap
from udiff.tangents.terms import Terms, sample


def identity(shape: Shape, start: int, basis: Basis, dense_up_to: int) -> Tangent:
    """The seed of a variable whose elements own the columns from `start` on."""
    size = math.prod(shape)
    if size and basis.size <= dense_up_to and policy.SMALL:
        offset = start - basis.runs[0][0]
        return from_data(_eye(basis.size, offset, shape), basis)
    columns = _counting(size) if not start and size <= policy.LARGE else np.arange(start, start + size)
    return wrap(Terms([(1.0, None, columns.reshape((1, *shape)))], basis, shape))


@functools.lru_cache(maxsize=64)
def _eye(directions: int, offset: int, shape: Shape) -> Array:
    eye = np.eye(directions, math.prod(shape), -offset).reshape((directions, *shape))
    eye.flags.writeable = False
    return eye


_counting = functools.lru_cache(maxsize=4)(np.arange)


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
    policy.require_memory(tangent.size, stop - start)
    data = restricted(tangent.stored(), start, stop).data(span(start, stop))
    return parts.full(data, tangent.shape).transpose((*range(1, tangent.ndim + 1), 0))


class Compressed(NamedTuple):
    """A CSR matrix in canonical form whose `values` may be any duck array."""

    values: Array
    indices: Array
    starts: Array
    shape: Shape


def sparse_block(tangent: Tangent, start: int, stop: int) -> Compressed:
    storage = restricted(tangent.stored(), start, stop)
    shape = (storage.size, stop - start)
    if isinstance(storage, Terms) and storage.terms and storage.size:
        values, columns, starts = _compressed_terms(storage)
    else:
        entries = as_entries(storage)
        values, columns, starts = entries.values, entries.cols, entries.starts
        if isinstance(storage, Dense) and type(values) is np.ndarray:
            kept = values != 0
            values, columns, starts = values[kept], columns[kept], np.append(0, np.cumsum(kept))[starts]
        elif type(values) is np.ndarray:
            values = values.copy()
    index_type = np.int32 if max(*shape, columns.size) < 2**31 else np.int64
    return Compressed(
        values, (columns - start if start else columns).astype(index_type), starts.astype(index_type), shape
    )


def _compressed_terms(storage: Terms) -> tuple[Array, Array, Array]:
    """Terms sorted by a typical row leave only a few rows, such as a grid's edges, to mend."""
    terms = sorted(storage.terms, key=lambda term: sample(term[2]))
    values, columns = Terms(terms, storage.basis, storage.shape).table()
    rows, slots = columns.shape
    flat, values = columns.reshape(-1), values.reshape(-1)
    starts = np.arange(0, flat.size + 1, slots)
    descents = flat[1:] <= flat[:-1]
    descents[slots - 1 :: slots] = False
    untidy = columns[:, 0] == ABSENT
    untidy[np.flatnonzero(descents) // slots] = True
    if not untidy.any():
        return values, flat, starts
    which = np.flatnonzero(untidy)
    places = which[:, None] * slots + np.arange(slots)
    sources = (np.argsort(columns[which], axis=1, kind="stable") + places[:, :1]).reshape(-1)
    places, ordered = places.reshape(-1), flat[sources]
    is_new = np.diff(ordered.reshape(-1, slots), axis=1, prepend=ABSENT).reshape(-1) > 0
    flat[places] = ordered
    if is_new.all():
        return mended(values, sources, places, places[:0]), flat, starts
    last_new = places[np.maximum.accumulate(np.where(is_new, np.arange(places.size), 0))]
    present, dropped = ordered != ABSENT, places[~is_new]
    starts[1:] -= np.cumsum(np.bincount(dropped // slots, minlength=rows))
    return mended(values, sources[present], last_new[present], dropped), np.delete(flat, dropped), starts


@overridable
def mended(values: Array, sources: Array, targets: Array, dropped: Array) -> Array:
    """Overwrite each of the sorted `targets` with the sum of its `sources`; delete `dropped`.

    `values` is used up.
    """
    if targets.size:
        firsts = np.flatnonzero(np.diff(targets, prepend=-1))
        moved = values[sources]
        values[targets[firsts]] = moved if firsts.size == targets.size else np.add.reduceat(moved, firsts)
    return np.delete(values, dropped) if dropped.size else values


@overridable
def csr_array(values: Array, indices: Array, starts: Array, shape: Shape) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, indices, starts), shape=shape)
