"""A tangent as a CSR matrix in canonical form: sorted in each row, with no repeats."""

import copy
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from udiff import loops
from udiff.blocks import empty
from udiff.boxes import Array, Shape, overridable
from udiff.tangents import kernels, policy
from udiff.tangents.basis import ABSENT
from udiff.tangents.dense import Dense
from udiff.tangents.entries import as_entries
from udiff.tangents.jacobians import restricted
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import Pieces, Tangent
from udiff.tangents.terms import Terms, merged, sample, single_slots

Block = tuple[Shape, Sequence[kernels.Weighted]]
"""Arrays that broadcast to one shape, to be stacked along a new last axis and flattened."""

_MOST_FIELDS = 8
_FEW_SHARE = 1 / 256  # so few dropped entries are cut out in place


class Compressed(NamedTuple):
    """The values may be any duck array."""

    values: Array
    indices: Array
    starts: Array
    shape: Shape


class _Layout:
    """The rows of a matrix so far, and which of them are not yet canonical."""

    def __init__(self, rows: int, index_type: Any) -> None:
        self.values: list[Block] = []
        self.columns: list[Block] = []
        self.starts = np.zeros(rows + 1, index_type)
        self.untidy: list[Array] = []
        self.row = 0

    def add(self, storage: Storage) -> None:
        if isinstance(storage, Terms) and storage.size > loops.LARGE and 1 < storage.shape[0] <= _MOST_FIELDS:
            for i in range(storage.shape[0]):  # as the fields of a PDE, each has a pattern of its own
                self.add(storage.index((i,), storage.shape[1:]))
            return
        first, offset = self.row, int(self.starts[self.row])
        self.row += storage.size
        ends = self.starts[first + 1 : self.row + 1]
        if isinstance(storage, Terms) and storage.size and 0 < storage.slots <= policy.MAX_TERMS:
            self._add_terms(storage, first, offset, ends)
            return
        entries = as_entries(storage)
        values, columns, starts = entries.values, entries.cols, entries.starts
        if isinstance(storage, Dense) and type(values) is np.ndarray:
            kept = values != 0
            values, columns, starts = values[kept], columns[kept], np.append(0, np.cumsum(kept))[starts]
        self.values.append((columns.shape, [(1.0, values)]))
        self.columns.append((columns.shape, [(1, columns)]))
        ends[:] = starts[1:] + offset

    def _add_terms(self, storage: Terms, first: int, offset: int, ends: Array) -> None:
        """Terms sorted by a typical row leave only a few rows, such as a grid's edges, to mend."""
        shape, lanes = storage.shape, [storage]
        if len(shape) > 1 and shape[-1] <= loops.SHORT_AXIS:  # each component has an order of its own
            shape = shape[:-1]
            lanes = [storage.index((..., i), shape) for i in range(storage.shape[-1])]  # type: ignore[misc]
        lane_terms = [sorted(merged(single_slots(lane.terms)), key=lambda term: sample(term[2])) for lane in lanes]
        width, end = sum(map(len, lane_terms)), offset
        policy.require_memory(math.prod(shape), width)
        for i, terms in enumerate(lane_terms):
            end += len(terms)
            ends[i :: len(lanes)] = np.arange(end, end + width * math.prod(shape), width, ends.dtype)
            untidy = np.zeros(shape, bool)
            for before, (_, _, columns) in zip([ABSENT, *(c[0] for _, _, c in terms)], terms, strict=False):
                untidy |= columns[0] <= before
            self.untidy.append(first + i + len(lanes) * np.flatnonzero(untidy))
        self.values.append((shape, [(w, v if v is None else v[0]) for terms in lane_terms for w, v, _ in terms]))
        self.columns.append((shape, [(1, c[0]) for terms in lane_terms for _, _, c in terms]))


def sparse_block(tangent: Tangent, start: int, stop: int) -> Compressed:
    """The derivatives along the columns from `start` to `stop`, with a row for each element."""
    tangent = tangent.performed()
    pieces = [restricted(t.stored(), start, stop) for t in (tangent.pieces if type(tangent) is Pieces else [tangent])]
    count = sum(piece.slots * piece.size for piece in pieces)
    index_type = np.int32 if max(tangent.size, stop, count) < 2**31 - 2**8 else np.int64
    layout = _Layout(tangent.size, index_type)
    for piece in pieces:
        layout.add(piece)
    arrays = [a for _, block in layout.values for _, a in block if a is not None]
    values = kernels.finished(interleaved(layout.values, np.result_type(float, *(a.dtype for a in arrays))))
    columns, starts = interleaved(layout.columns, index_type), layout.starts
    if layout.untidy and (untidy := np.sort(np.concatenate(layout.untidy))).size:
        values, columns = _tidied(values, columns, starts, untidy)
    return Compressed(values, columns - start if start else columns, starts, (tangent.size, stop - start))


def interleaved(blocks: Sequence[Block], dtype: Any) -> Array:
    """The blocks end to end, as a new array."""
    arrays = [a for _, block in blocks for _, a in block if a is not None]
    if not all(isinstance(a, (np.ndarray, np.generic)) for a in arrays):
        stacks = [
            np.stack([kernels.expand(kernels.weigh(*item), shape) for item in block], -1) for shape, block in blocks
        ]
        return np.concatenate([stack.reshape(-1) for stack in stacks])
    sizes = [math.prod(shape) * len(block) for shape, block in blocks]
    result, start = empty((sum(sizes),), dtype), 0
    for size, (shape, block) in zip(sizes, blocks, strict=True):
        table = result[start : start + size].reshape((*shape, len(block)))
        start += size
        for i, (weight, array) in enumerate(block):
            table[..., i] = kernels.weigh(weight, array)
    return result


def _tidied(values: Array, columns: Array, starts: Array, rows: Array) -> tuple[Array, Array]:
    """Sort these rows, add up their repeats and drop their padding. `starts` is updated in place."""
    counts = starts[rows + 1] - starts[rows]
    owners = np.repeat(np.arange(rows.size), counts)
    places = np.arange(owners.size) + (starts[rows + 1] - np.cumsum(counts))[owners]
    keys = owners * (int(columns[places].max()) + 2) + columns[places]
    order = np.argsort(keys, kind="stable")
    sources, keys = places[order], keys[order]
    columns[places] = ordered = columns[sources]
    present = ordered != ABSENT
    is_new = present & np.append(True, keys[1:] != keys[:-1])
    if is_new.all():
        return mended(values, sources, places, places[:0]), columns
    last_new, dropped = np.maximum.accumulate(np.where(is_new, places, 0)), places[~is_new]
    lost = np.append(0, np.cumsum(np.bincount(owners[~is_new], minlength=rows.size)))
    starts -= np.repeat(lost, np.diff(rows, prepend=-1, append=starts.size - 1))
    if dropped.size < _FEW_SHARE * columns.size:
        return mended(values, sources[present], last_new[present], dropped), _without(columns, dropped)
    origins, is_kept, is_repeat = np.arange(columns.size), np.ones(columns.size, bool), present & ~is_new
    origins[places], is_kept[dropped] = sources, False
    kept, repeats = np.flatnonzero(is_kept), np.flatnonzero(is_repeat)
    result = kernels.getitem(values, (origins[kept],))
    if repeats.size:
        result = result + kernels.scatter(values[sources[repeats]], np.searchsorted(kept, last_new[repeats]), kept.size)
    return result, columns[kept]


def _without(array: Array, dropped: Array) -> Array:
    if dropped.size > policy.WIDE:
        return np.delete(array, dropped)
    edges = [-1, *dropped.tolist(), array.size]
    return np.concatenate([array[after + 1 : before] for after, before in itertools.pairwise(edges)])


@overridable
def mended(values: Array, sources: Array, targets: Array, dropped: Array) -> Array:
    """Overwrite each of the sorted `targets` with the sum of its `sources`; delete `dropped`.

    `values` is used up.
    """
    moved = values[sources]
    if dropped.size:
        values[targets] = 0
        np.add.at(values, targets, moved)
        return _without(values, dropped)
    values[targets] = moved
    return values


@overridable
def csr_array(values: Array, indices: Array, starts: Array, shape: Shape) -> Any:
    matrix = copy.copy(_empty_matrix(shape))  # the constructor would check again what is known
    # jit passes the same read-only pattern to every call.
    matrix.data, matrix.indices, matrix.indptr = (
        values,
        *(a if a.flags.writeable else a.copy() for a in (indices, starts)),
    )
    return matrix


@functools.lru_cache(maxsize=8)
def _empty_matrix(shape: Shape) -> Any:
    import scipy.sparse

    matrix = scipy.sparse.csr_array(shape)
    matrix.has_canonical_format = True
    return matrix
