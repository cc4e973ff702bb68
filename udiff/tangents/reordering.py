"""Large matrix products, put off in case all that follows ends in one sum.

A product costs its full price once for every direction. The gradient of a loss needs none of those
intermediate tangents: multiplying the same matrices from the other end costs one direction's worth.
Anything else that needs the numbers runs the steps as they were asked for.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape, find_box, frozen
from udiff.tangents import kernels, parts, policy
from udiff.tangents.chain import patience_for
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import REALS, Deferred, Slope, Small, Tangent, total

_NARROW = 8  # a product over a shorter axis, or in fewer directions, is cheap enough


class Reorderable(Tangent):
    """`push(*inputs)`. `pull(weights)` gives the weights on the inputs that have the same weighted sum."""

    __slots__ = ("depth", "done", "is_reorderable", "shape", "step")

    def __init__(self, inputs: Sequence[Tangent], push: Function, pull: Function, shape: Shape) -> None:
        self.step: tuple[Sequence[Tangent], Function, Function] | None = (inputs, push, pull)
        self.shape = shape
        self.depth: int = 1 + max(t.depth if type(t) is Reorderable else 0 for t in inputs)
        self.done: Tangent | None = None
        self.is_reorderable = True

    def performed(self) -> Tangent:
        if (step := self.step) is not None:
            self.done = step[1](*[t.performed() for t in step[0]])
            self.step, self.depth, self.is_reorderable = None, 0, False
        assert self.done is not None
        return self.done

    def chain(self) -> Deferred:
        return self.performed().chain()

    def stored(self) -> Storage:
        return self.performed().stored()

    def scale(self, slope: Slope, shape: Shape) -> Tangent:
        return _then([self], lambda t: t.scale(slope, shape), lambda w: [_scaled(w, slope, self.shape)], shape)

    def combine(self, slope: Slope, other: Tangent, other_slope: Slope, shape: Shape) -> Tangent:
        return _then(
            [self, other],
            lambda a, b: a.combine(slope, b, other_slope, shape),
            lambda w: [_scaled(w, slope, self.shape), _scaled(w, other_slope, other.shape)],
            shape,
        )

    def keep(self, mask: Array) -> Tangent:
        mask, shape = frozen(mask), np.broadcast_shapes(self.shape, mask.shape)
        return _then([self], lambda t: t.keep(mask), lambda w: [_folded(np.where(mask, w, 0.0), self.shape)], shape)

    def index(self, key: Any, shape: Shape) -> Tangent:
        if self.done or not shape or find_box((key,)) is not None:
            return self.performed().index(key, shape)
        return self.move(lambda positions: positions[key], shape)

    def move(self, rearrange: Function, shape: Shape) -> Tangent:
        if self.done or 8 * math.prod(shape) * math.prod(shape) < self.size:  # as in a loop over small parts
            return self.performed().move(rearrange, shape)
        sources = rearrange(np.arange(self.size).reshape(self.shape)).reshape(-1)
        return _then(
            [self],
            lambda t: t.reshape(-1)[sources].reshape(shape),
            lambda w: [kernels.scatter(w.reshape(-1), sources, self.size).reshape(self.shape)],
            shape,
        )

    def _reshaped(self, shape: Shape) -> Tangent:
        return _then([self], lambda t: t.reshape(shape), lambda w: [w.reshape(self.shape)], shape)

    def transpose(self, axes: Sequence[int]) -> Tangent:
        order = [axis % self.ndim for axis in axes]
        back, shape = tuple(np.argsort(order).tolist()), tuple(self.shape[axis] for axis in order)
        return _then([self], lambda t: t.transpose(order), lambda w: [w.transpose(back)], shape)

    def _summed(self, axes: tuple[int, ...], shape: Shape) -> Tangent:
        kept = parts.collapsed(self.shape, axes)
        return _then(
            [self], lambda t: t._summed(axes, shape), lambda w: [kernels.expand(w.reshape(kept), self.shape)], shape
        )

    def product(self, other: Array, on_left: bool, is_finite: bool) -> Tangent:
        return product(self, other, on_left, is_finite)

    def _from_the_end(self) -> Tangent | None:
        """This one element's tangent, or None if an inf or a NaN makes the order matter."""
        pending: dict[Tangent, Array] = {self: np.ones(self.shape)}
        queue, met, sums = [(0, 0, self)], 0, []
        while queue:
            result = heapq.heappop(queue)[2]
            if (step := result.step) is None:
                continue
            for tangent, weights in zip(step[0], step[2](pending.pop(result)), strict=True):
                if tangent not in pending and type(tangent) is Reorderable:
                    heapq.heappush(queue, (-tangent.depth, met := met + 1, tangent))
                pending[tangent] = pending[tangent] + weights if tangent in pending else weights
        for tangent, weights in pending.items():
            if not kernels.all_finite(weights):
                return None
            sums.append(tangent.performed().scale(weights, tangent.shape).sum())
        tangent = total(sums)
        return tangent.reshape(self.shape) if tangent.all_finite() else None


def _then(inputs: Sequence[Tangent], push: Function, pull: Function, shape: Shape) -> Tangent:
    if not any(t.is_reorderable for t in inputs):
        return push(*[t.performed() for t in inputs])
    step = Reorderable(inputs, push, pull, shape)
    if step.size == 1 and (result := step._from_the_end()) is not None:
        return result
    return step.performed() if step.size <= 1 or step.depth > 2 * patience_for(shape) else step


def _scaled(weights: Array, slope: Slope, shape: Shape) -> Array:
    weight, factor, _ = slope if type(slope) is tuple else (1.0, slope, False)
    if type(factor) in REALS:
        return _folded(kernels.weigh(weight * factor, weights), shape)
    return _folded(kernels.weigh(weight, kernels.times(weights, factor)), shape)


def _folded(weights: Array, shape: Shape) -> Array:
    """Weights on a broadcast array, summed back to its own `shape`."""
    if weights.shape == shape:
        return weights
    own = (1,) * (weights.ndim - len(shape)) + shape
    return kernels.total(weights, tuple(axis for axis, n in enumerate(own) if n != weights.shape[axis])).reshape(shape)


def product(tangent: Tangent, other: Array, on_left: bool, is_finite: bool, is_kept: bool = False) -> Tangent:
    """`Tangent.product`, put off if it is large. `is_kept` says that nobody will write into `other`."""
    if not tangent.is_reorderable:
        inner = tangent.shape[-2 if on_left and len(tangent.shape) > 1 else -1]
        if inner < _NARROW and policy.SMALL:
            return (tangent if type(tangent) is Small else tangent.performed()).product(other, on_left, is_finite)
        tangent = tangent.performed()
        if not _is_costly(tangent, other.size * tangent.size // max(inner, 1) ** 2):
            return tangent.product(other, on_left, is_finite)
    if not is_finite:
        return tangent.performed().product(other, on_left, is_finite)
    other, own = other if is_kept else frozen(other), tangent.shape
    left, right = (other.shape, own) if on_left else (own, other.shape)
    rows, columns = left if len(left) > 1 else (1, *left), right if len(right) > 1 else (*right, 1)
    batch = np.broadcast_shapes(rows[:-2], columns[:-2])

    def pull(weights: Array) -> list[Array]:
        weights = weights.reshape((*batch, rows[-2], columns[-1]))
        matrix = other.reshape(rows if on_left else columns).swapaxes(-1, -2)
        pulled = kernels.matmul(matrix, weights) if on_left else kernels.matmul(weights, matrix)
        return [_folded(pulled, columns if on_left else rows).reshape(own)]

    def push(tangent: Tangent) -> Tangent:
        return tangent.product(other, on_left, True)

    shape = (*batch, *left[-2:-1], *right[1:][-1:])
    return _then([tangent], push, pull, shape) if tangent.is_reorderable else Reorderable([tangent], push, pull, shape)


def _is_costly(tangent: Tangent, size: int) -> bool:
    """Whether a product of `size` elements has many directions."""
    if size <= 1:
        return False
    directions = (tangent.basis if type(tangent) is Small else tangent.basis_in_use()).size
    return directions >= _NARROW and directions * size > 4 * policy.SMALL
