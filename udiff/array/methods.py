"""ndarray's methods and attributes, each a call of the NumPy function that has the rule."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from udiff.array import indexing
from udiff.array.dispatch import apply
from udiff.array.state import Carrier
from udiff.boxes import Array, Box, Function, hollow, innermost
from udiff.rules.creation import converted
from udiff.rules.kinds import Step


def _method(func: Function) -> Function:
    def method(self: Carrier, *args: Any, **kwargs: Any) -> Any:
        return apply(func, (self, *args), kwargs)

    method.__name__, method.__doc__ = func.__name__, f"See `numpy.{func.__name__}`."
    return method


def _component(func: Function) -> property:
    def write(self: Carrier, value: Any) -> None:
        apply(func, (self,), {})[...] = value

    return property(_method(func), write)


class ArrayMethods(Carrier):
    all, any = _method(np.all), _method(np.any)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    argpartition, argsort = _method(np.argpartition), _method(np.argsort)
    choose, clip = _method(np.choose), _method(np.clip)
    conj = conjugate = _method(np.conjugate)
    cumprod, cumsum = _method(np.cumprod), _method(np.cumsum)
    diagonal, dot, trace = _method(np.diagonal), _method(np.dot), _method(np.trace)
    max, min, mean, std = _method(np.max), _method(np.min), _method(np.mean), _method(np.std)
    nonzero, searchsorted = _method(np.nonzero), _method(np.searchsorted)
    prod, sum, round = _method(np.prod), _method(np.sum), _method(np.round)
    put, take, repeat = _method(np.put), _method(np.take), _method(np.repeat)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = _component(np.real), _component(np.imag)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return apply(np.reshape, (self, shape[0] if len(shape) == 1 else shape), kwargs)

    def transpose(self, *axes: Any) -> Any:
        return apply(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return apply(np.compress, (condition, self, *args), kwargs)

    def copy(self, order: str = "C") -> Any:
        if not isinstance(innermost(self), np.ndarray) or (order in "CF" and self.flags[order]):
            return self._frozen()
        return converted(self, self.dtype, order)

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        dtype = np.dtype(dtype)
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {dtype!r} according to the rule {casting!r}"
            )
        if dtype.kind == "O":
            return apply(np.array, (self, dtype), {})
        return self if not copy and dtype == self.dtype and order == "K" else converted(self, dtype, order)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        if type is None and (
            dtype is None or dtype is np.ndarray or (dtype not in np.ndarray.__subclasses__() and dtype == self.dtype)
        ):
            return indexing.view(self, Step(lambda a: a))
        return np.asarray(self).view(*[kind for kind in (dtype, type) if kind is not None])

    def fill(self, value: Any) -> None:
        indexing.put(self, ..., value)

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        indexing.put(self, ..., apply(np.sort, (self, axis, *args), kwargs))

    def partition(self, kth: Any, *args: Any, **kwargs: Any) -> None:
        indexing.put(self, ..., apply(np.partition, (self, kth, *args), kwargs))

    def item(self, *index: Any) -> Any:
        """One element: a Python number, or a scalar DiffArray if it carries a derivative."""
        position = (
            np.arange(self.size).reshape(self.shape).item(*index) if len(index) != 1 or self.ndim != 1 else index[0]
        )
        return _as_python(
            indexing.get(self, np.unravel_index(position % self.size, self.shape) if self.ndim != 1 else position)
        )

    def tolist(self) -> Any:
        if _is_plain(self):
            return innermost(self).tolist()
        return [indexing.get(self, i).tolist() for i in range(self.shape[0])] if self.shape else self.item()

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Any:
        return innermost(self).strides

    @property
    def flags(self) -> Flags:
        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            if write and not self._writeable and (self._steps is not None or self._is_callers):
                raise ValueError("cannot set WRITEABLE flag to True of this array")
            self._writeable = bool(write)

    @property
    def device(self) -> Any:
        return getattr(innermost(self), "device", "cpu")


def _is_plain(array: Carrier) -> bool:
    return not isinstance(array._value(), Box) and not array._has_derivative()


def _as_python(scalar: Array) -> Any:
    return scalar if isinstance(scalar, Carrier) and not _is_plain(scalar) else innermost(scalar).item()


class Flags:
    """The value's layout flags, and the DiffArray's own `writeable`."""

    def __init__(self, array: ArrayMethods) -> None:
        self._array = array
        self._layout: Any = getattr(innermost(array), "flags", hollow(array.shape).flags)

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, write: bool) -> None:
        self._array.setflags(write)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layout, name)

    def __getitem__(self, name: str) -> Any:
        return self.writeable if name in ("W", "WRITEABLE") else self._layout[name]


class Flat:
    """`a.flat`: the elements in C order, to read, write or iterate over."""

    def __init__(self, array: ArrayMethods) -> None:
        self.base = array
        self._rest = (self[i] for i in range(array.size))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._rest)

    def _key(self, key: Any) -> tuple[Any, ...]:
        positions = range(len(self))[key] if isinstance(key, int) else np.arange(len(self))[key]
        return np.unravel_index(positions, self.base.shape) if self.base.ndim else ()

    def __getitem__(self, key: Any) -> Any:
        return indexing.get(self.base, self._key(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, int):
            indexing.put(self.base, self._key(key), value)
        else:
            self.base.put(np.arange(len(self))[key], value)

    def copy(self) -> Any:
        return self.base.flatten()
