"""`scipy.special`. Its ufuncs take DiffArrays as they are; these are twins of the functions that are not ufuncs."""

import math
from typing import Any

import numpy as np
import scipy.special
from numpy.lib.array_utils import normalize_axis_tuple

from udiff.boxes import Array, as_array, is_complex, value_of
from udiff.doors.custom import primitive
from udiff.rules.equivalents import evaluated
from udiff.scipy._mirror import mirror, twin

__getattr__ = mirror(__name__)

_logsumexp, _softmax, _log_softmax = map(
    primitive, (scipy.special.logsumexp, scipy.special.softmax, scipy.special.log_softmax)
)


class _Rows:
    """The axes that are summed over, as one last axis."""

    def __init__(self, shape: tuple[int, ...], axis: Any) -> None:
        summed = range(len(shape)) if axis is None or not shape else normalize_axis_tuple(axis, len(shape))
        kept = [i for i in range(len(shape)) if i not in summed]
        self.shape, self.order = shape, [*kept, *summed]
        self.row_shape = (*(shape[i] for i in kept), math.prod(shape[i] for i in summed))

    def of(self, a: Array) -> Array:
        return np.broadcast_to(a, self.shape).transpose(self.order).reshape(self.row_shape)

    def restored(self, rows: Array) -> Array:
        return rows.reshape([self.shape[i] for i in self.order]).transpose(np.argsort(self.order).tolist())


def _shifted(a: Array, counts: Array = True) -> tuple[Array, Array]:
    """The largest entry that counts in each row, and the row less that.

    The largest becomes a constant 0, so that no derivative is ever found as 1 - p for p near 1.
    """
    position = np.argmax(np.where(counts, np.real(value_of(a)), -np.inf), axis=-1, keepdims=True)
    top = np.take_along_axis(a, position, axis=-1)
    is_empty = np.real(value_of(top)) == -np.inf
    top = np.where(is_empty, 0.0, top)
    return top, np.where(position == np.arange(a.shape[-1]), 0.0, a - top)


@twin(scipy.special.logsumexp)
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    """With derivatives in `a` and `b`. Where every term is -inf, the derivative is zero."""

    def expression(ans: Any, a: Array, axis: Any, b: Array, *options: Any) -> Any:
        rows = _Rows(a.shape if b is None else np.broadcast_shapes(a.shape, b.shape), axis)
        if 0 in rows.shape:
            return (None, None) if return_sign else None
        if b is None:
            top, exponents = _shifted(rows.of(a))
            total = np.sum(np.exp(exponents), axis=-1)
        else:
            top, exponents = _shifted(rows.of(a), value_of(rows.of(b)) != 0)
            # Only a term of weight zero can overflow, and it must not spoil the others.
            limit = math.log(np.finfo(np.result_type(exponents.dtype, np.float32)).max) - 1
            exponents = np.where(np.real(value_of(exponents)) > limit, limit, exponents)
            total = np.sum(rows.of(b) * np.exp(exponents), axis=-1)
        if is_complex(total):
            logarithm = top[..., 0] + np.log(total)
            return (np.real(logarithm), np.exp(1j * np.imag(logarithm))) if return_sign else logarithm
        logarithm = top[..., 0] + np.log(np.abs(total))
        return (logarithm, None) if return_sign else logarithm

    return evaluated(_logsumexp, expression, as_array(a), axis, b if b is None else as_array(b), keepdims, return_sign)


@twin(scipy.special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    """With derivatives that keep their relative accuracy in the tails."""

    def expression(ans: Array, x: Array, axis: Any) -> Array:
        rows = _Rows(x.shape, axis)
        terms = np.exp(_shifted(rows.of(x))[1])
        return rows.restored(terms / np.sum(terms, axis=-1, keepdims=True))

    return evaluated(_softmax, expression, as_array(x), axis)


@twin(scipy.special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    """With derivatives that keep their relative accuracy in the tails."""

    def expression(ans: Array, x: Array, axis: Any) -> Array:
        rows = _Rows(x.shape, axis)
        exponents = _shifted(rows.of(x))[1]
        return rows.restored(exponents - np.log(np.sum(np.exp(exponents), axis=-1, keepdims=True)))

    return evaluated(_log_softmax, expression, as_array(x), axis)
