"""Chains of elementwise scalings and sums, multiplied out only when their result is needed.

The slopes along a chain are multiplied together first, so a stored tangent, which has many
numbers for each element, is scaled once however long the formula is.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from udiff import blocks, loops
from udiff.boxes import Array, Function, Shape, innermost, quiet
from udiff.tangents import kernels, merging, policy
from udiff.tangents.dense import Dense
from udiff.tangents.kernels import GREATEST_WEIGHT, in_range
from udiff.tangents.merging import Scaled
from udiff.tangents.storage import Storage

Edge = tuple[float, Array, "Chain", Any]
"""`(weight, factor, chain, steep)`; `steep` says where an infinite slope beats a zero tangent."""

WATCHFUL: Any = {"divide": "ignore", "over": "ignore", "under": "raise", "invalid": "ignore"}
_watchful = quiet()
_watchful.run(np.seterr, **WATCHFUL)


def noticing_underflow(sweep: Function) -> tuple[Any, bool]:
    """`sweep()`, and whether it underflowed: common and harmless in a tail, unless a huge slope was still to come."""
    try:
        return _watchful.copy().run(sweep), False
    except FloatingPointError:
        return sweep(), True


class Chain:
    """A sum over `edges` while `depth` is positive, and then the sum of `summands`."""

    __slots__ = ("depth", "edges", "is_finite", "patience", "shape", "summands")
    shape: Shape
    depth: int
    edges: Sequence[Edge]
    summands: Sequence[Scaled]
    is_finite: bool  # whether the summands' factors are known to be
    patience: int  # the depth at which to resolve; it grows with the cost of doing so

    def resolved(self) -> Sequence[Scaled]:
        """One stored tangent, and any broadcast ones that are cheaper to keep as factors."""
        if self.depth:
            sweep = self._swept_in_tiles if self.depth > 2 and math.prod(self.shape) >= loops.SHARED else self._swept
            summands, underflows = noticing_underflow(sweep)
            is_sound = not (underflows and any(map(is_huge, self._multiplicands())))
            if is_sound and all(kernels.all_finite(factor) for _, factor, _ in summands):
                self.resolve_to(_consolidated(summands, self.shape, merging.add), True)
            else:
                self._resolve_carefully()
        return self.summands

    def stored(self) -> Storage:
        summands = self.resolved()
        if len(summands) > 1 or summands[0][1] is not None or summands[0][0] != 1:
            self.resolve_to([(1.0, None, (merging.add if self.is_finite else _add_carefully)(summands, self.shape))])
        return self.summands[0][2]

    def resolve_to(self, summands: Sequence[Scaled], is_finite: bool = False) -> None:
        self.is_finite, self.summands = is_finite, summands
        self.edges, self.depth = (), 0
        self.patience = patience_for(self.shape) if self.shape else policy.MAX_DEPTH + int(summands[0][2].slots) // 16

    def _swept_in_tiles(self) -> list[Scaled]:
        """`_swept` by all threads, a part at a time, so that the products stay in the cache."""
        edges = [edge for edges in self._unresolved().values() for edge in edges]
        factors = [f for _, f, _, _ in edges] + [f for _, _, c, _ in edges if not c.depth for _, f, _ in c.summands]
        if not all(f is None or (loops.is_shareable(f) and f.shape == self.shape) for f in factors):
            return self._swept()
        depths = {child: child.depth for _, _, child, _ in edges} | {self: self.depth}
        outline = self._swept(slice(0))
        whole = [(w, f if f is None else blocks.empty(self.shape), storage) for w, f, storage in outline]

        def fill(tile: slice) -> None:
            for (_, factor, _), (_, part, _) in zip(whole, self._swept(tile), strict=False):
                if factor is not None and part is not None:
                    factor.reshape(-1)[tile] = part

        loops.in_parallel(fill, loops.chunks(math.prod(self.shape)))
        is_undisturbed = all(chain.depth == depth for chain, depth in depths.items())  # by another thread
        return whole if is_undisturbed else self._swept()

    def _swept(self, tile: slice | None = None) -> list[Scaled]:
        """Carry the slopes from this end of the chain down to the stored tangents."""
        pending: dict[Chain, list[kernels.Weighted]] = {self: [(1.0, None)]}
        queue, met = [(0, 0, self)], 0  # ties go in the order met, so that rounding repeats from run to run
        leaves: dict[Storage, list[kernels.Weighted]] = {}
        while queue:
            chain = heapq.heappop(queue)[2]
            slopes = pending.pop(chain)
            weight, factor = in_range(*(slopes[0] if len(slopes) == 1 else kernels.add_weighted(slopes)))
            edges = chain.edges
            if not edges:
                for w, f, storage in chain.summands:
                    slope = (
                        w * weight,
                        factor if f is None else kernels.times(f.reshape(-1)[tile] if tile else f, factor),
                    )
                    leaves.setdefault(storage, []).append(slope)
                continue
            last, product = None, factor
            for w, f, child, _ in edges:
                if f is not last:  # x * x has the same factor twice
                    last, product = f, kernels.times(f.reshape(-1)[tile] if tile and f is not None else f, factor)
                if child in pending:
                    pending[child].append((w * weight, product))
                else:
                    pending[child] = [(w * weight, product)]
                    heapq.heappush(queue, (-child.depth, met := met + 1, child))
        return [(*kernels.add_weighted(slopes), storage) for storage, slopes in leaves.items()]

    def _unresolved(self) -> dict[Chain, Sequence[Edge]]:
        unresolved, stack = {self: self.edges}, [self]
        while stack:
            for _, _, child, _ in unresolved[stack.pop()]:
                if child.depth and child not in unresolved:
                    unresolved[child] = child.edges
                    stack.append(child)
        return unresolved

    def _multiplicands(self) -> Iterator[Array]:
        for edges in self._unresolved().values():
            for _, factor, child, _ in edges:
                yield factor
                if not child.depth:
                    yield from (a for _, f, storage in child.summands for a in (f, *storage.arrays()))

    def _resolve_carefully(self) -> None:
        """Go step by step from the stored end, so that zeros meet infinities in their true order."""
        unresolved = self._unresolved()
        for chain in sorted(unresolved, key=lambda chain: chain.depth):
            if edges := unresolved.pop(chain):
                summands = [item for edge in edges for item in _scale_carefully(edge, chain.shape)]
                chain.resolve_to(_consolidated(summands, chain.shape, _add_carefully))


def is_huge(factor: Array) -> bool:
    """Whether `factor` could make a product that has underflowed matter again."""
    factor = innermost(factor)
    return isinstance(factor, (np.ndarray, np.generic, float)) and np.abs(factor).max(initial=0) > GREATEST_WEIGHT


def patience_for(shape: Shape) -> int:
    affordable = policy.DEFERRED_ELEMENTS // (math.prod(shape) + 1)
    return policy.MAX_DEPTH if affordable > policy.MAX_DEPTH else max(affordable, 4)


def is_large(summands: Sequence[Scaled], shape: Shape) -> bool:
    """Whether multiplying the factors out should be avoided even at some cost."""
    if len(summands) == 1 and summands[0][1] is None:
        return False
    slots = max((storage.slots for _, factor, storage in summands if factor is not None), default=0)
    return slots > policy.WIDE and slots * math.prod(shape) > policy.LARGE


def _consolidated(summands: Sequence[Scaled], shape: Shape, add: Function) -> list[Scaled]:
    """Add up all but the broadcast tangents with many slots, such as the mean's in `x - mean(x)`."""
    size = math.prod(shape)
    factored, rest = [], []
    for weight, factor, storage in summands:
        is_wide = storage.slots > (1 if isinstance(storage, Dense) else policy.WIDE)
        if is_wide and storage.slots * size > policy.SMALL and 4 * math.prod(storage.extent) <= size:
            factored.append((*in_range(weight, np.float64(1) if factor is None else factor), storage))
        else:
            rest.append((weight, factor, storage))
    if factored:
        slots = max(storage.slots for _, _, storage in factored)
        if len(factored) <= slots and all(storage.slots < slots for _, _, storage in rest):
            return [(1.0, None, add(rest, shape)), *factored] if rest else factored
        return [(1.0, None, add([*rest, *factored], shape))]
    return [(1.0, None, add(rest, shape))]


def _guarded(storage: Storage, slope: Array, shape: Shape) -> Storage:
    if kernels.all_finite(slope):
        return storage.broadcast(shape).apply(kernels.times, slope)
    return storage.cancelled().broadcast(shape).apply(kernels.guarded_product, slope)


def _add_carefully(summands: Sequence[Scaled], shape: Shape) -> Storage:
    finite: list[Scaled] = []
    for weight, factor, storage in summands:
        if not kernels.all_finite(factor):
            factor, storage = None, _guarded(storage, factor, shape)
        finite.append((weight, factor, storage))
    return merging.add(finite, shape)


def _scale_carefully(edge: Edge, shape: Shape) -> list[Scaled]:
    weight, factor, child, steep = edge
    if factor is None:
        return [(weight * w, f, storage) for w, f, storage in child.resolved()]
    slope = kernels.weigh(weight, factor)
    if not is_large(child.resolved(), child.shape):
        child.stored()
    if steep is not False and not kernels.all_finite(slope) and len(child.summands) == 1:
        # Zero times a slope steeper than a square root's has no one limit: cbrt(x ** 3) at 0.
        lost = np.isinf(slope) & steep & ~child.stored().moving()
        poison = np.where(lost, np.nan, 0.0)
        scaled = _guarded(child.stored(), slope, shape)
        return [(1.0, None, scaled.apply(np.add, poison))]
    return [
        (w, None, _guarded(storage, slope, shape)) if f is None else (w, kernels.guarded_product(f, slope), storage)
        for w, f, storage in child.summands
    ]
