"""Copies of the matrices in steps that are put off. The turns of a loop share one, and all are counted."""

import weakref
from typing import Any

import numpy as np

from udiff.boxes import Array, frozen

_WORTH_COUNTING = 1 << 14
_latest: weakref.WeakValueDictionary[tuple[Any, ...], Array] = weakref.WeakValueDictionary()
_sizes: dict[int, int] = {}


def held(matrix: Array) -> Array:
    """`frozen(matrix)`, which is the last copy if the matrix has not changed since."""
    if type(matrix) is not np.ndarray or matrix.size < _WORTH_COUNTING:
        return frozen(matrix)
    place = matrix.ctypes.data, matrix.shape, matrix.strides, matrix.dtype
    if (copy := _latest.get(place)) is None or not np.array_equal(copy, matrix):
        copy = _latest[place] = counted(frozen(matrix))
    return copy


def counted(copy: Any) -> Any:
    """A new dense or sparse matrix, which counts for as long as it lives."""
    if copy.size >= _WORTH_COUNTING:
        _sizes[id(copy)] = copy.size
        weakref.finalize(copy, _sizes.pop, id(copy)).atexit = False
    return copy


def exceed(limit: int) -> bool:
    """Whether the copies hold more than `limit` numbers. The largest is free: one matrix of data may have any size."""
    sizes = _sizes.copy().values()
    return sum(sizes) - max(sizes, default=0) > limit
