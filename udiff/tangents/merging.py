"""Operations on several storages, and the choice of storage for their result."""

import math
from collections.abc import Sequence

import numpy as np

from udiff.boxes import Array, Shape, frozen, innermost, is_moving
from udiff.devices import beside, is_lazy
from udiff.tangents import kernels, parts, policy
from udiff.tangents.basis import Basis, basis_of, union
from udiff.tangents.dense import Dense, right_product
from udiff.tangents.entries import Entries, as_entries
from udiff.tangents.storage import Storage
from udiff.tangents.terms import Terms, as_terms, joined, merged, zeros

Scaled = tuple[float, Array, Storage]
"""`(weight, factor, storage)`, their product. The factor is None for 1."""


def is_zero(storage: Storage) -> bool:
    return not storage.basis.size or 0 in storage.shape


def settled(storage: Storage) -> Storage:
    """The same tangent in the storage that now suits it."""
    if isinstance(storage, Dense) or is_zero(storage):
        return storage
    if storage.slots >= policy.DENSE_FILL * storage.basis.size:
        return Dense(storage.data(storage.basis), storage.basis, storage.shape)
    if isinstance(storage, Terms) and len(storage.terms) > policy.MAX_TERMS:
        storage = as_entries(storage)
    return as_terms(storage) if storage.size == 1 else storage


def as_dense(storage: Storage) -> Dense:
    """Dense along the columns in use, with every axis expanded."""
    basis = storage.basis
    if not isinstance(storage, Dense) and basis.size > policy.FEW_DIRECTIONS:
        columns = storage.columns()
        if columns.size < basis.size:
            basis = basis_of(columns)
    return Dense(parts.full(storage.data(basis), storage.shape), basis, storage.shape)


def add(items: Sequence[Scaled], shape: Shape) -> Storage:
    """The sum of scaled storages whose factors are finite."""
    items = [item for item in items if item[2].basis.size]
    if not items or 0 in shape:
        return zeros(shape)
    if len(items) == 1 and items[0][0] == 1 and items[0][1] is None:
        return items[0][2].broadcast(shape)
    basis = union([item[2].basis for item in items])
    dense = [item for item in items if type(item[2]) is Dense]
    sparse = [item for item in items if type(item[2]) is not Dense]
    if dense:
        dense_basis = union(storage.basis for _, _, storage in dense)
        # Many small variables of their own stay apart: their union would be mostly zeros.
        if sum(storage.slots for _, _, storage in dense) < policy.DENSE_FILL * dense_basis.size:
            sparse += dense
        elif not sparse:
            return _add_dense(dense, basis, shape)
        elif dense_basis.size < policy.DENSE_FILL * basis.size:
            sparse.append((1.0, None, _add_dense(dense, dense_basis, shape)))
        else:
            return _add_dense([*dense, (1.0, None, add(sparse, shape))], basis, shape)
    terms, irregular = [], []
    lifted = {id(f): parts.as_part(f, len(shape)) for _, f, _ in sparse if f is not None}  # shared factors stay so
    for weight, factor, storage in sparse:
        if isinstance(storage, Entries):
            factor = kernels.weigh(weight, factor)
            irregular.append(storage.broadcast(shape).apply(kernels.times, factor))
        else:
            terms += as_terms(storage.broadcast(shape)).scaled(weight, lifted.get(id(factor)))
    total: Storage = Terms(merged(terms) if len(sparse) > 1 else terms, basis, shape)
    if irregular:
        triplets = zip(*(storage.triplets() for storage in (*irregular, total)), strict=True)
        rows, columns, values = map(np.concatenate, triplets)
        total = Entries.gathered(rows, columns, values, basis, shape)
    return settled(total)


def _add_dense(items: Sequence[Scaled], basis: Basis, shape: Shape) -> Dense:
    summands: list[kernels.Weighted] = []
    outer: list[tuple[Array, Array]] = []
    for weight, factor, storage in items:
        data = parts.lifted(storage.data(basis), len(shape))
        if factor is None:
            summands.append((weight, data))
            continue
        if type(factor) is np.ndarray and factor.size > data.size // basis.size:
            policy.require_memory(factor.size, basis.size)
        if data.size == basis.size > 1 and factor.shape == shape != () and _is_bare(factor) and _is_bare(data):
            outer.append((kernels.weigh(weight, data.reshape(-1)), factor))
        else:
            summands.append((weight, kernels.times(data, parts.as_part(factor, len(shape)))))
    if outer:  # scalars times arrays add up in one matrix product
        directions, factors = zip(*outer, strict=True)
        product = kernels.matmul(np.stack(directions, axis=1), np.stack(factors).reshape(len(outer), -1))
        summands.append((1.0, product.reshape((basis.size, *shape))))
    return Dense(kernels.weigh(*kernels.add_weighted(summands)), basis, shape)


def _is_bare(x: Array) -> bool:
    """Whether `x` is an ndarray or a tracer of one, with no derivatives of its own."""
    return isinstance(innermost(x), np.ndarray) and not is_moving(x)


def concatenate(pieces: Sequence[Storage], axis: int) -> Storage:
    first = pieces[0].shape
    shape = (*first[:axis], sum(piece.shape[axis] for piece in pieces), *first[axis + 1 :])
    pieces = [piece for piece in pieces if piece.shape[axis]]
    if all(map(is_zero, pieces)):
        return zeros(shape)
    if len(pieces) == 1:
        return pieces[0]
    basis, size = union(piece.basis for piece in pieces), math.prod(shape)
    slots = [piece.slots for piece in pieces]
    stored = sum(count * piece.size for count, piece in zip(slots, pieces, strict=True))
    all_dense = all(isinstance(piece, Dense) or is_zero(piece) for piece in pieces)
    is_cheap = basis.size <= policy.FEW_DIRECTIONS or basis.size * size <= policy.SMALL
    if stored >= policy.DENSE_FILL * basis.size * size or (all_dense and is_cheap):
        policy.require_memory(size, basis.size, *pieces)
        filled = [parts.full(piece.data(basis), piece.shape) for piece in pieces]
        if (lazy := next(filter(is_lazy, filled), None)) is not None:
            filled = [beside(part, lazy) for part in filled]  # Dask would expand the zeros of a constant
        return Dense(np.concatenate(filled, axis=axis + 1), basis, shape)
    is_regular = max(slots) * size <= 4 * stored + policy.SMALL and max(slots) <= policy.MAX_TERMS
    if is_regular and not any(isinstance(piece, Entries) for piece in pieces):
        return joined([as_terms(piece) for piece in pieces], axis, basis)
    positions, start, triplets = np.arange(size).reshape(shape), 0, []
    for piece in pieces:
        rows, columns, values = piece.triplets()
        stop = start + piece.shape[axis]
        triplets.append((positions[(*(parts.ALL,) * axis, slice(start, stop))].reshape(-1)[rows], columns, values))
        start = stop
    rows, columns, values = map(np.concatenate, zip(*triplets, strict=True))
    return Entries.gathered(rows, columns, values, basis, shape)


def prefers_dense_product(storage: Storage) -> bool:
    return isinstance(storage, Dense) or storage.basis.size <= policy.BLAS_ADVANTAGE * storage.slots


def sparse_product(storage: Storage, matrix: Array) -> Storage:
    """`storage @ matrix` for a finite matrix; both have two axes or more."""
    batch = np.broadcast_shapes(storage.shape[:-2], matrix.shape[:-2])
    (rows, inner), columns = storage.shape[-2:], matrix.shape[-1]
    shape = (*batch, rows, columns)
    storage = storage.broadcast((*batch, rows, inner))
    results: list[Scaled] = []
    if isinstance(storage, Terms):
        # Where the columns do not change along the contracted axis, BLAS does the work.
        level = [term for term in storage.terms if term[1] is not None and term[2].shape[-1] == 1]
        products = [(w, right_product(kernels.expand(v, (*v.shape[:-1], inner)), matrix), c) for w, v, c in level]
        results.append((1.0, None, Terms(products, storage.basis, shape)))
        rest = [term for term in storage.terms if not any(term is other for other in level)]
        storage = Terms(rest, storage.basis, storage.shape)
        if any(v is not None and v.shape[-2] > 1 for _, v, _ in rest):  # each slot is about to become `inner` slots
            policy.require_memory(math.prod(shape), inner * storage.slots, storage)
    spread = storage.reshape((*batch, rows, inner, 1)).broadcast((*batch, rows, inner, columns))
    factor = frozen(matrix)[..., None, :, :]
    if isinstance(spread, Terms):
        spread = Terms(spread.scaled(1.0, factor), spread.basis, spread.shape)
    else:
        spread = spread.apply(kernels.times, factor)
    results.append((1.0, None, spread.sum((len(batch) + 1,)).reshape(shape)))
    return add(results, shape)
