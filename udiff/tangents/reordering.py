"""Costly linear steps, put off in case all that follows ends in one number.

A matrix product, a running sum or a Fourier transform costs its full price once for every direction.
The gradient of a loss needs none of those intermediate tangents: multiplying the same steps from the
other end costs one direction's worth. Anything else that needs the numbers runs the steps as they
were asked for.
"""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, Shape, find_box, frozen, innermost, is_complex, quiet
from udiff.tangents import copies, kernels, parts, policy
from udiff.tangents.basis import EMPTY, Basis, union
from udiff.tangents.chain import is_huge, noticing_underflow, patience_for
from udiff.tangents.kernels import Weighted, in_range
from udiff.tangents.postponed import Postponed
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import REALS, Deferred, Slope, Tangent, total, wrap

_CALL = 5000  # the overhead of a step, in elements
_NODE = 500  # its memory, likewise
_GRADIENT_ALLOWANCE = 8  # times the usual memory
_MOST_PENDING = 3  # weights that wait to be added up; equal ones cost nothing
_REAL, _IMAG = map(operator.attrgetter, ("real", "imag"))

Step = tuple[Sequence[Tangent], Function, Function | None, Sequence[Weighted]]
"""`(inputs, push, pull, slopes)`."""


class Reorderable(Tangent):
    """`push(*inputs)`. `pull(weights)` gives the weights on each input that have the same weighted sum.

    Only the real part of that sum counts, so a step need not be linear over the complex numbers.
    Without a `pull`, the result is the sum of the inputs times their `slopes`.
    """

    __slots__ = ("basis", "depth", "done", "is_real", "is_reorderable", "picks", "shape", "spent", "step", "widest")
    is_real: bool

    def __init__(self, step: Step, shape: Shape) -> None:
        inputs, _, _, slopes = step
        self.step: Step | None = step
        basis, is_real, depth, widest = None, True, 0, math.prod(shape)
        for t in inputs:
            if type(t) is Reorderable:
                own = t.basis
                if t.depth > depth:
                    depth = t.depth
                if t.widest > widest:
                    widest = t.widest
            else:
                own = t.basis_in_use()
            basis = own if basis is None or basis is own else union((basis, own))
            is_real = is_real and t.is_real
        for _, factor in slopes:
            is_real = is_real and (factor is None or not is_complex(factor))
        self.shape, self.is_real, self.is_reorderable = shape, is_real, True
        self.basis: Basis = basis or EMPTY
        self.depth: int = depth + 1
        self.widest: int = widest
        self.done: Tangent | None = None
        self.picks = False  # a step that only picks is cheaper pushed, once its input is known
        self.spent = 0  # how often it has served, each time at the price of one direction

    def basis_in_use(self) -> Basis:
        return self.basis

    def performed(self) -> Tangent:
        if self.step is not None:
            quiet().run(self._perform, may_reorder=True)
        assert self.done is not None
        return self.done

    def chain(self) -> Deferred:
        return self.performed().chain()

    def stored(self) -> Storage:
        return self.performed().stored()

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self.stored(),)

    # More steps

    def _then(self, push: Function, pull: Function, shape: Shape, picks: bool = False) -> Tangent:
        result = following(((self,), push, lambda w: (pull(w),), ()), shape)
        if picks and type(result) is Reorderable:
            result.picks = True
        return result

    def scale(self, slope: Slope, shape: Shape) -> Tangent:
        return following(((self,), lambda t: t.scale(slope, shape), None, (_weighted(slope),)), shape)

    def combine(self, slope: Slope, other: Tangent, other_slope: Slope, shape: Shape) -> Tangent:
        slopes = _weighted(slope), _weighted(other_slope)
        return following(((self, other), lambda a, b: a.combine(slope, b, other_slope, shape), None, slopes), shape)

    def keep(self, mask: Array) -> Tangent:
        mask, shape = frozen(mask), np.broadcast_shapes(self.shape, mask.shape)
        return self._then(lambda t: t.keep(mask), lambda w: kernels.selected(w, mask), shape)

    def conj(self) -> Tangent:
        return self if self.is_real else self._then(lambda t: t.conj(), np.conjugate, self.shape)

    @property
    def real(self) -> Tangent:
        return self if self.is_real else following(((self,), _REAL, lambda w: (w,), ()), self.shape, True)

    @property
    def imag(self) -> Tangent:
        return following(((self,), _IMAG, lambda w: (w * -1j,), ()), self.shape, True)

    def index(self, key: Any, shape: Shape) -> Tangent:
        entries = key if type(key) is tuple else (key,)
        if find_box(entries) is not None or not self._can_spare(shape):
            return self.performed().index(key, shape)
        if not parts.is_basic(entries):
            return self.move(lambda positions: positions[key], shape)
        return self._then(lambda t: t.index(key, shape), lambda w: _placed(w, key, self.shape), shape, True)

    def move(self, rearrange: Function, shape: Shape) -> Tangent:
        if not self._can_spare(shape):
            return self.performed().move(rearrange, shape)
        sources = rearrange(np.arange(self.size).reshape(self.shape)).reshape(-1)
        return self._then(
            lambda t: t.reshape(-1)[sources].reshape(shape),
            lambda w: kernels.scatter(w.reshape(-1), sources, self.size).reshape(self.shape),
            shape,
            True,
        )

    def _can_spare(self, shape: Shape) -> bool:
        """Whether to put off picking a part. Each pick will cost the whole, which a loop over parts cannot afford."""
        self.spent += 4 * math.prod(shape) < self.size
        return self.is_reorderable and not self._is_due

    def _reshaped(self, shape: Shape) -> Tangent:
        return self._then(lambda t: t.reshape(shape), lambda w: w.reshape(self.shape), shape, True)

    def transpose(self, axes: Sequence[int]) -> Tangent:
        order = [axis % self.ndim for axis in axes]
        back, shape = tuple(map(order.index, range(self.ndim))), tuple(self.shape[axis] for axis in order)
        return self._then(lambda t: t.transpose(order), lambda w: w.transpose(back), shape, True)

    def _summed(self, axes: tuple[int, ...], shape: Shape) -> Tangent:
        kept = parts.collapsed(self.shape, axes)
        return self._then(
            lambda t: t._summed(axes, shape), lambda w: kernels.expand(w.reshape(kept), self.shape), shape
        )

    def scatter(self, index: Array, size: int) -> Tangent:
        if not size:
            return super().scatter(index, size)
        index = np.array(index).reshape(self.shape)
        return self._then(
            lambda t: t.scatter(index, size), lambda w: kernels.selected(w[index.clip(0)], index >= 0), (size,)
        )

    def product(self, other: Array, on_left: bool, is_finite: bool) -> Tangent:
        return product(self, other, on_left, is_finite)

    # Carrying them out

    @property
    def _is_due(self) -> bool:
        """Whether putting this off has cost as much as carrying it out would."""
        return self.spent > 1 + self.basis.size * self.widest // (self.widest + _CALL)

    @property
    def _is_too_deep(self) -> bool:
        # Each step holds as many numbers as one direction has. A gradient is sure to be repaid for more.
        affordable, directions = policy.DEFERRED_ELEMENTS // (self.widest + _NODE), self.basis.size
        if self.depth <= affordable and self.depth <= directions:
            return False
        most = max(affordable, min(directions, _GRADIENT_ALLOWANCE * affordable)) if policy.seeks_gradient() else 0
        return self.depth > max(most, 2 * patience_for(self.shape))

    def _waiting(self, past_numbers: bool) -> Iterator[Reorderable]:
        """The steps that lead here and are still to do, earliest first."""
        found, stack = {self: self.depth}, [self]
        while stack:
            result = stack.pop()
            if (step := result.step) is not None and (past_numbers or result.size != 1):
                new = {t: t.depth for t in step[0] if type(t) is Reorderable and t.step and t not in found}
                found.update(new)
                stack += new
        stack = sorted(found, key=found.__getitem__, reverse=True)
        found.clear()
        while stack:
            yield stack.pop()  # a tangent is freed once the steps that use it are done

    def _perform(self, may_reorder: bool) -> None:
        for result in self._waiting(past_numbers=not may_reorder):
            if (step := result.step) is None:
                continue
            if not may_reorder or result.size != 1:
                result._finish(step[1](*[t.performed() for t in step[0]]))
            elif (tangent := result._from_the_end()) is not None:
                result._finish(tangent)
            else:
                result._perform(may_reorder=False)

    def _finish(self, tangent: Tangent) -> None:
        self.done = tangent.performed()
        self.step, self.depth, self.is_reorderable = None, 0, False

    def _from_the_end(self) -> Tangent | None:
        """This one element's tangent, or None if an inf, a NaN or an underflow makes the order matter."""
        real = self._weighted_sum(np.ones(self.shape))
        if real is None or self.is_real:
            return real
        imag = self._weighted_sum(np.full(self.shape, -1j))
        return imag and real + imag * 1j

    def _weighted_sum(self, weights: Array) -> Tangent | None:
        (ends, slopes), underflows = noticing_underflow(lambda: self._pulled(weights))
        if underflows and any(map(is_huge, [*(f for _, f in slopes), *(a for t in ends for a in t.numbers())])):
            return None
        sums = []
        for tangent, (weight, on_end) in ends.items():
            if not kernels.all_finite(on_end):
                return None
            summed = tangent.performed().scale((weight, on_end, False), tangent.shape).sum()
            sums.append(summed if tangent.is_real else summed.real)
        tangent = total(sums)
        return tangent.reshape(self.shape) if tangent.all_finite() else None

    def _pulled(self, weights: Array) -> tuple[dict[Tangent, Weighted], list[Weighted]]:
        """The weights on the known tangents that this is made of, and the slopes met on the way."""
        pending: dict[Tangent, list[Weighted]] = {self: [(1.0, weights)]}
        slopes_met: list[Weighted] = []
        queue, met = [(0, 0, self)], 0
        while queue:
            result = heapq.heappop(queue)[2]
            if (step := result.step) is None:
                continue
            inputs, _, pull, slopes = step
            if (result.spent and result._is_due) or (result.picks and not inputs[0].is_reorderable):
                result._perform(may_reorder=False)
                continue
            result.spent += 1
            slopes_met += slopes
            weight, weights = in_range(*kernels.add_weighted(pending.pop(result)))
            if pull is None:
                pulled = [(weight * w, weights if f is None else kernels.times(weights, f)) for w, f in slopes]
            else:
                pulled = [(weight, part) for part in pull(weights)]
            for tangent, (weight, weights) in zip(inputs, pulled):  # noqa: B905
                if weights.shape != tangent.shape:
                    weights = folded(weights, tangent.shape)
                if weights.dtype.kind == "c" and tangent.is_real:
                    weights = np.real(weights)
                if tangent in pending:
                    pending[tangent].append((weight, weights))
                    if len(pending[tangent]) > _MOST_PENDING:
                        pending[tangent] = [kernels.add_weighted(pending[tangent])]
                else:
                    pending[tangent] = [(weight, weights)]
                    if type(tangent) is Reorderable:
                        heapq.heappush(queue, (-tangent.depth, met := met + 1, tangent))
        return {tangent: kernels.add_weighted(items) for tangent, items in pending.items()}, slopes_met


def following(step: Step, shape: Shape, is_real: bool | None = None) -> Tangent:
    """The result of `step`, which is put off if one of its inputs is."""
    inputs, is_put_off = step[0], False
    for t in inputs:
        if isinstance(t, Postponed):
            inputs = [t.computed() if isinstance(t, Postponed) else t for t in inputs]
            return following((inputs, *step[1:]), shape, is_real)
        is_put_off = is_put_off or t.is_reorderable
    if not is_put_off:
        return step[1](*[t.performed() for t in inputs])
    result = Reorderable(step, shape)
    if is_real is not None:
        result.is_real = is_real
    return result.performed() if result._is_too_deep else result


def is_costly(tangent: Tangent, size: int) -> bool:
    """Whether a dense result of `size` elements in the directions of `tangent` is worth putting off."""
    if size <= 1:
        return False
    directions = tangent.basis_in_use().size
    return directions >= policy.FEWEST_PUT_OFF and directions * size > 4 * policy.SMALL


def _started(tangent: Tangent) -> Tangent:
    return Reorderable(((tangent.performed(),), lambda t: t, None, ((1.0, None),)), tangent.shape)


def reorderable(tangent: Tangent, result: Array, size: int = 0) -> Tangent:
    """For a rule whose `result` has a dense tangent: the steps that it takes from here are put off if costly.

    `size` stands in for the size of `result` where that says too little.
    """
    if tangent.is_reorderable or not isinstance(innermost(result), (np.ndarray, np.generic)):
        return tangent
    return _started(tangent) if is_costly(tangent, size or result.size) else tangent


def once_wide(tangent: Any, value: Array) -> Any:
    """A tangent that has filled up on the way to a gradient, as under repeated stencils, goes no further."""
    if type(tangent) is not Deferred or tangent.depth:
        return tangent
    _, factor, storage = tangent.summands[-1]
    is_wide = factor is None and storage.slots > policy.NARROW
    return reorderable(tangent, value) if is_wide and policy.seeks_gradient() else tangent


def linear_step(tangent: Tangent, push: Function, pull: Function, result: Array) -> Tangent:
    """`push(tangent)`, the tangent of `result`. `pull` is the transposed map, on an array shaped like `result`."""
    tangent = reorderable(tangent, result)
    step = (tangent,), push, lambda w: (pull(w),), ((1.0, result),)
    return _within_memory(following(step, result.shape, not is_complex(result)))


def _within_memory(result: Tangent) -> Tangent:
    """Carry out the steps that lead to `result` once they hold too many matrices."""
    limit = policy.DEFERRED_ELEMENTS * (_GRADIENT_ALLOWANCE if policy.seeks_gradient() else 1)
    return result.performed() if result.is_reorderable and copies.exceed(limit) else result


def _weighted(slope: Slope) -> Weighted:
    weight, factor, _ = slope if type(slope) is tuple else (1.0, slope, False)
    return in_range(float(weight) * float(factor), None) if type(factor) in REALS else in_range(float(weight), factor)


def _placed(weights: Array, key: Any, shape: Shape) -> Array:
    """Zeros of `shape`, with `weights` at a basic index."""
    if not isinstance(weights, (np.ndarray, np.generic)):
        positions = np.arange(math.prod(shape)).reshape(shape)[key]
        return kernels.scatter(weights.reshape(-1), positions.reshape(-1), math.prod(shape)).reshape(shape)
    whole = np.zeros(shape, weights.dtype)
    whole[key] = weights
    return whole


def folded(weights: Array, shape: Shape) -> Array:
    """Weights on a broadcast array, summed back to its own `shape`."""
    if weights.shape == shape:
        return weights
    own = (1,) * (weights.ndim - len(shape)) + shape
    return kernels.total(weights, tuple(axis for axis, n in enumerate(own) if n != weights.shape[axis])).reshape(shape)


def product(tangent: Tangent, other: Array, on_left: bool, is_finite: bool, is_kept: bool = False) -> Tangent:
    """`Tangent.product`, put off if it is large. `is_kept` says that nobody will write into `other`."""
    if not tangent.is_reorderable:
        inner = tangent.shape[-2 if on_left and len(tangent.shape) > 1 else -1]
        size = other.size * tangent.size // (inner or 1) ** 2
        if policy.seeks_gradient():  # the wait is sure to pay, so count the work and not only the result
            size *= max(1, inner // policy.NARROW)
        if (inner < policy.NARROW and policy.SMALL) or not is_costly(tangent, size):
            return tangent.performed().product(other, on_left, is_finite)
    if not is_finite:
        return tangent.performed().product(other, on_left, is_finite)
    other, own = other if is_kept else copies.held(other), tangent.shape
    left, right = (other.shape, own) if on_left else (own, other.shape)
    rows, columns = left if len(left) > 1 else (1, *left), right if len(right) > 1 else (*right, 1)
    batch = np.broadcast_shapes(rows[:-2], columns[:-2])

    def pull(weights: Array) -> list[Array]:
        weights = weights.reshape((*batch, rows[-2], columns[-1]))
        matrix = other.reshape(rows if on_left else columns).swapaxes(-1, -2)
        pulled = kernels.matmul(matrix, weights) if on_left else kernels.matmul(weights, matrix)
        return [folded(pulled, columns if on_left else rows).reshape(own)]

    tangent = tangent if tangent.is_reorderable else _started(tangent)
    step = (tangent,), lambda t: t.product(other, on_left, True), pull, ((1.0, other),)
    return _within_memory(following(step, (*batch, *left[-2:-1], *right[1:][-1:])))
