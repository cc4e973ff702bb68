"""A Jacobian in blocks of columns, with one run of the function for each."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from udiff.array import levels
from udiff.array.seeds import PartSeed, Seed
from udiff.array.state import wrap
from udiff.boxes import Array, Function, find_box, innermost, quiet
from udiff.devices import admitted, fetched, is_lazy
from udiff.errors import TooLargeError
from udiff.tangents import policy, reorderable
from udiff.transforms.forward import Pass, flatten, released, run
from udiff.transforms.workers import spread, worker_count

MOST_WORK = 10**11
"""Automatic blocks are refused if a tangent would have more entries than this over all of them."""


class Plan(NamedTuple):
    """How the caller asked for a Jacobian to be computed."""

    chunk_size: int | None = None
    executor: Any = None
    progress: bool = False


def planned(chunk_size: int | None, executor: Any, progress: bool) -> Plan | None:
    """None if everything is left to udiff."""
    if chunk_size is None and executor is None and not progress:
        return None
    if chunk_size is not None and (not hasattr(chunk_size, "__index__") or operator.index(chunk_size) < 1):
        raise ValueError(f"chunk_size must be a positive integer or None, not {chunk_size!r}.")
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            f"executor must be a running concurrent.futures.Executor, not {executor!r}. "
            "Pass ProcessPoolExecutor() or a Dask cluster's client.get_executor()."
        )
    if executor is not None and hasattr(executor, "get_executor"):  # a Dask client's own futures are of another kind
        executor = executor.get_executor()
    return Plan(chunk_size and operator.index(chunk_size), executor, progress)


class Stopped(NamedTuple):
    """The size of the tangent that a pass had no room for."""

    rows: int
    columns: int
    fits: bool  # whether it was only over the budget


def attempt(
    f: Function, values: list[Array], seeds: list[Seed], has_aux: bool, sparse: bool, allowed: int, scalar: bool
) -> Pass | Stopped:
    """`run`, unless the pass should be split. A sparse result never is, since dense blocks would cost more."""
    try:
        return run(f, values, seeds, has_aux, sparse, 0 if sparse else allowed, scalar)
    except policy.Overflow as overflow:
        if overflow.budget[3] is not policy.current.budget:
            raise  # it is for a transform around this one
        return Stopped(overflow.rows, overflow.columns, True)
    except TooLargeError as error:
        can_split = allowed and not sparse and sum(math.prod(seed.input_shape) for seed in seeds) > 1
        if not can_split or not hasattr(error, "shape"):
            raise
        rows, columns = error.shape
        return Stopped(rows, columns, False)


def with_steps_put_off(f: Function) -> Function:
    """For a gradient whose tangents grew too large: multiplied from the end, it may need no blocks."""

    def put_off(x: Any) -> Any:
        value, tangent, level = x._own_state()
        return wrap(value, tangent and reorderable(tangent, value, policy.WORKING), level)

    return lambda arrays: f(list(map(put_off, arrays)))


class Block(NamedTuple):
    """What one pass gave. It is plain data, so that it can come back from another process."""

    elements: range  # of all the arguments, flattened and laid end to end
    value: Any
    aux: Any
    jacobians: list[list[Array]]  # by result, then by argument


@dataclass
class Job:
    """A function of a list of arrays, and the point at which to differentiate it."""

    f: Function
    values: list[Array]
    has_aux: bool
    sparse: bool
    scalar: bool

    @property
    def size(self) -> int:
        return sum(value.size for value in self.values)

    def block(self, elements: range, allowed: int = 0, is_dense: bool = False) -> Block | Stopped:
        """The derivatives in `elements`, from one pass."""
        seeds: list[Seed] = []
        is_dense, offset = is_dense or len(elements) <= policy.FEW_DIRECTIONS, 0
        for value in self.values:
            own = range(max(elements.start - offset, 0), min(elements.stop - offset, value.size))
            seeds.append(PartSeed(value, seeds[-1].stop if seeds else 0, own, is_dense))
            offset += value.size
        done = attempt(self.f, self.values, seeds, self.has_aux, self.sparse, allowed, self.scalar)
        if not isinstance(done, Pass):
            return done
        read = Seed.sparse if self.sparse else Seed.dense
        jacobians = [[quiet().run(read, seed, *output) for seed in seeds] for output in done.outputs]
        return Block(elements, done.values(), done.aux if not elements.start else None, jacobians)

    def blocks(self, elements: range, allowed: int, stopped: Stopped | None = None) -> Iterator[Block]:
        """The derivatives in `elements`, from as many passes as keep the tangents to `allowed` entries."""
        width, is_dense = len(elements), False
        while True:
            if stopped is not None:
                width, is_dense = _narrowed(width, stopped, len(elements)), True
            block = self.block(elements[:width], allowed, is_dense)
            if isinstance(block, Stopped):
                stopped = block
                continue
            yield block
            if not (elements := elements[width:]):
                return
            size = sum(y.size for y in flatten(block.value).leaves) * len(elements)
            if stopped is not None and stopped.fits and max(stopped.rows * stopped.columns, allowed) < 2 * size:
                # Blocks would save little memory beside a result this large, and they cost time.
                width, allowed, is_dense = len(elements), 2 * size, False
            stopped = None


def _narrowed(width: int, stopped: Stopped, remaining: int) -> int:
    rows = stopped.rows
    if rows * remaining > MOST_WORK:
        raise TooLargeError(
            f"A step of this function has a dense {rows:,} x {remaining:,} derivative, which would take hours "
            "even in blocks. Keep the function sparse, ask for one direction with jvp, or insist with chunk_size=."
        )
    least = policy.FEW_DIRECTIONS if stopped.fits and width > policy.FEW_DIRECTIONS else 1
    return max(min(policy.BLOCK // rows, width // 2), least)


def in_blocks(job: Job, how: Any, rebuild: Function) -> tuple[Any, Any, Any]:
    """The value, aux and Jacobians, by a `Plan` or after a single pass was `Stopped`."""
    plan, stopped = (how, None) if isinstance(how, Plan) else (Plan(), how)
    # Derivatives of an outer transform, and jit's tracers, cannot leave their thread.
    executor = None if levels.current.frame or find_box(job.values) is not None else plan.executor
    size, allowed = job.size, 0 if plan.chunk_size else policy.WORKING
    width = plan.chunk_size or max(size if executor is None else -(-size // worker_count(executor)), 1)
    shares = [range(size)[start : start + width] for start in range(0, max(size, 1), width)]
    if executor is None:
        blocks = (block for share in shares for block in job.blocks(share, allowed, stopped))
    else:
        blocks = spread(executor, lambda share: job.blocks(share, allowed), shares)
    with contextlib.closing(blocks), _bar(size, plan.progress) as count:
        first, table = _collected(job, blocks, count)
    outputs = flatten(first.value)
    rows = [
        rebuild([_joined([block[i][j] for block in table], y, x, job.sparse) for j, x in enumerate(job.values)])
        for i, y in enumerate(outputs.leaves)
    ]
    return first.value, first.aux, outputs.rebuild(rows)


@contextlib.contextmanager
def _bar(total: int, is_shown: bool) -> Iterator[Function]:
    if not is_shown:
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="column") as bar:
        yield bar.update


def _collected(job: Job, blocks: Iterable[Block], count: Function) -> tuple[Block, list[Any]]:
    """The first block, and the Jacobians of all in order. Only one copy of the value is kept."""
    first, table = None, {}
    for block in blocks:
        if first is not None:
            _require_agreement(first.value, block.value)
        elif not job.sparse:
            policy.require_room(sum(y.size for y in flatten(block.value).leaves if not is_lazy(y)), job.size)
        if first is None or not block.elements.start:
            first = block
        table[block.elements.start] = block.jacobians
        count(len(block.elements))
    assert first is not None
    return first, [table[start] for start in sorted(table)]


def _require_agreement(first: Any, second: Any) -> None:
    trees = flatten(first), flatten(second)
    layouts = [tree.rebuild([str((y.shape, y.dtype)) for y in tree.leaves]) for tree in trees]
    if layouts[0] != layouts[1] or not all(map(_agree, trees[0].leaves, trees[1].leaves)):
        raise ValueError(
            "This Jacobian is computed in blocks of columns, but the function gave different values from one "
            "block to the next. Draw random numbers outside it or from a fixed seed, and let it change no "
            "state; or compute it in one pass with chunk_size=x.size."
        )


def _agree(a: Array, b: Array) -> bool:
    """Equal but for rounding, since another machine's BLAS may add in another order."""
    if is_lazy(innermost(a)):
        return True
    a, b = (fetched(admitted(innermost(y))) for y in (a, b))
    if a.dtype.kind not in "fc":
        return np.array_equal(a, b)
    scale = np.abs(a).max(initial=0, where=np.isfinite(a))
    return quiet().run(np.allclose, a, b, 0, np.finfo(a.dtype).eps ** 0.75 * scale, True)


def _joined(pieces: list[Array], y: Array, x: Array, sparse: bool) -> Any:
    pieces = [piece for piece in pieces if piece.shape[-1]] or pieces[:1]
    if sparse:
        import scipy.sparse

        return scipy.sparse.hstack(pieces, format="csr")
    return released(np.concatenate(pieces, axis=-1).reshape(y.shape + x.shape), True)
