"""NumPy's own loops on large ndarrays, arranged to run faster. The results are the same."""

import collections
import contextvars
import functools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from udiff import blocks
from udiff.boxes import Array, Function

SHORT = 64
"""Up to this many elements, only the cost of a call matters."""
SEVERAL_PASSES = 256
"""Past this many, a few quick passes beat one slow function."""
LARGE = 2048
"""Below this many elements, arranging costs more than it saves."""
SHORT_AXIS = 4
"""NumPy spends more time starting a loop this short than running it."""
SHARED = 400_000
"""From this many elements on, even a sum is worth sharing among threads."""
COSTLY = 100_000
"""From this many on, powers and trigonometric functions are."""
_CHUNK = 1 << 16
_COSTLY_UFUNCS = frozenset(
    {np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arctanh}
)

ndarray, FLOAT = np.ndarray, np.dtype(float)


@functools.cache
def thread_count() -> int:
    import psutil

    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("UDIFF_THREADS", min(cores, 8))))


@functools.cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_count(), "udiff")


def in_parallel(work: Function, jobs: Sequence[Any]) -> None:
    """Run `work(job)` for each job. The caller takes jobs too, so it never waits for a busy pool.

    It starts from the front and its helpers from the back, so that each finds its last results in its own cache.
    """
    # The pool holds a helper until one of its threads wakes, so a helper must reach the arrays only through this.
    remaining = collections.deque(functools.partial(work, job) for job in jobs)

    def drain(take: Function) -> None:
        while True:
            try:
                job = take()
            except IndexError:
                return
            job()

    count = min(thread_count(), len(jobs)) - 1
    helpers = [_pool().submit(contextvars.copy_context().run, drain, remaining.pop) for _ in range(count)]
    try:
        drain(remaining.popleft)
    finally:
        remaining.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def chunks(size: int) -> list[slice]:
    """Slices that fit in a cache, and come out even among the threads."""
    count = math.ceil(size / (_CHUNK * thread_count())) * thread_count()
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


def is_shareable(x: Array, is_costly: bool = False) -> bool:
    least = COSTLY if is_costly else SHARED
    return type(x) is ndarray and x.size >= least and x.dtype is FLOAT and x.flags.c_contiguous


def shared(ufunc: Any, *operands: Array) -> Array:
    """`ufunc` on numbers and shareable arrays of one size, by all threads."""
    arrays = [x for x in operands if type(x) is ndarray]
    result = blocks.empty(max((x.shape for x in arrays), key=len))
    out, flat = result.reshape(-1), [x.reshape(-1) if type(x) is ndarray else x for x in operands]
    try:
        with np.errstate(all="raise", under="ignore" if np.geterr()["under"] == "ignore" else "raise"):
            in_parallel(lambda c: ufunc(*[x[c] if type(x) is ndarray else x for x in flat], out[c]), chunks(out.size))
    except FloatingPointError:  # the warning is to come once, and from the caller's thread
        return ufunc(*operands, result)
    return result


def unary(ufunc: Any, x: Array) -> Array:
    """`ufunc(x)`, for one with a float result."""
    return shared(ufunc, x) if type(ufunc) is np.ufunc and is_shareable(x, ufunc in _COSTLY_UFUNCS) else ufunc(x)


def power(x: Array, y: Any) -> Array:
    """`x ** y`."""
    is_costly = type(y) in (int, float) and y not in (-1, 0, 0.5, 1, 2)  # the operator has shortcuts for these
    return shared(np.power, x, y) if is_costly and is_shareable(x, True) else x**y


def copy(x: Array) -> Array:
    """`x.copy(order="K")` for an ndarray, by all threads if that pays."""
    return shared(np.positive, x) if x.size >= SHARED and is_shareable(x) else blocks.copy(x)


def shared_formula(formula: Function, *arrays: Array) -> Array:
    """An elementwise formula with a float result on shareable arrays, by all threads and in cache."""
    result = blocks.empty(arrays[0].shape)
    out, flat = result.reshape(-1), [x.reshape(-1) for x in arrays]
    in_parallel(lambda c: np.copyto(out[c], formula(*[x[c] for x in flat])), chunks(out.size))
    return result


def binary(ufunc: Any, x: Array, y: Array, any_layout: bool = False) -> Array:
    """`ufunc(x, y)` for ndarrays or numbers. With `any_layout`, a short last axis goes outermost."""
    if type(x) is not ndarray or type(y) is not ndarray:
        array, number = (x, y) if type(x) is ndarray else (y, x)
        is_shared = array.size >= SHARED and isinstance(number, (int, float)) and is_shareable(array)
        return shared(ufunc, x, y) if is_shared else ufunc(x, y)
    left, right = x.shape, y.shape
    if x.size >= SHARED and left == right and is_shareable(x) and is_shareable(y):
        return shared(ufunc, x, y)
    if not (left and right) or left[-1] > SHORT_AXIS or right[-1] > SHORT_AXIS or left[-1] == right[-1] == 1:
        return ufunc(x, y)
    if x.size * y.size < LARGE or x.dtype is not FLOAT or y.dtype is not FLOAT:
        return ufunc(x, y)
    if left == right and x.strides == y.strides and x.flags.forc:
        return ufunc(x, y)
    if any_layout and left[:-1] == right[:-1] and x.flags.f_contiguous and y.flags.f_contiguous:
        return ufunc(x, y, order="F")
    return _by_last_axis(ufunc, x, y, any_layout)


def _by_last_axis(ufunc: Any, x: Array, y: Array, any_layout: bool) -> Array:
    both = np.broadcast(x, y)
    if both.size < LARGE or not (any_layout or (_is_row_major(x) and _is_row_major(y))):
        return ufunc(x, y)
    shape, ndim = both.shape, both.ndim
    last_first, first_last = (ndim - 1, *range(ndim - 1)), (*range(1, ndim), 0)
    result = blocks.empty((shape[-1], *shape[:-1])).transpose(first_last) if any_layout else blocks.empty(shape)
    x, y, out = (a[(None,) * (ndim - a.ndim)].transpose(last_first) for a in (x, y, result))
    ufunc(x, y, out, order="C")
    return result


def by_components(x: Array) -> Array:
    """`x` with a short last axis outermost in memory, as tangents have it, for an array that is used often."""
    if type(x) is not ndarray or x.size < LARGE or not 1 < x.shape[-1] <= SHORT_AXIS or x.strides[-1] != x.itemsize:
        return x
    return np.ascontiguousarray(x.transpose((-1, *range(x.ndim - 1)))).transpose((*range(1, x.ndim), 0))


def _is_row_major(x: Array) -> bool:
    strides = [abs(stride) for stride, n in zip(x.strides, x.shape, strict=True) if n > 1]
    return strides == sorted(strides, reverse=True)


def has_short_axis(a: Array, axis: int) -> bool:
    return type(a) is ndarray and a.size > LARGE and a.dtype.kind == "f" and 1 < a.shape[axis] <= SHORT_AXIS


def short_sum(a: Array, axis: int) -> Array:
    """The sum along a short axis, which is kept; in NumPy's order, so with its rounding."""
    before = (slice(None),) * (axis % a.ndim)
    first, second, *rest = (a[(*before, slice(i, i + 1))] for i in range(a.shape[axis]))
    result = first + second
    for layer in rest:
        result += layer
    return result


def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    """`np.roll`."""
    if type(a) is ndarray and type(shift) is int is type(axis) and -a.ndim <= axis < a.ndim and a.size:
        before, cut = (slice(None),) * (axis % a.ndim), -shift % a.shape[axis]
        return np.concatenate([a[(*before, slice(cut, None))], a[(*before, slice(cut))]], axis, np.empty_like(a))
    return np.roll(a, shift, axis)


def sum(*args: Any, **kwargs: Any) -> Array:
    """`np.sum`."""
    if args and len(args) <= 2 and kwargs.keys() <= {"axis", "keepdims"}:
        a, axis = args[0], args[1] if len(args) == 2 else kwargs.get("axis")
        if type(axis) is int and -a.ndim <= axis < a.ndim and has_short_axis(a, axis) and a.itemsize > 2:
            return short_sum(a, axis) if kwargs.get("keepdims") else short_sum(a, axis).squeeze(axis)
    return np.sum(*args, **kwargs)


QUICKER: dict[Function, Function] = {np.roll: roll, np.sum: sum}
