"""ndarray's methods and attributes, each a call of the NumPy function that has the rule."""

from __future__ import annotations

import builtins
import pickle
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from udiff.array import indexing
from udiff.array.dispatch import apply
from udiff.array.state import Carrier, new, read_only
from udiff.boxes import Box, Function, Shape, hollow, innermost, unravelled
from udiff.errors import DroppedDerivativeError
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


def _of_bytes(name: str) -> Function:
    return lambda self, *args, **kwargs: getattr(self._bytes(name), name)(*args, **kwargs)


class _NoMemory(DroppedDerivativeError, AttributeError):
    """Lets `hasattr` answer False."""


def _memory_attribute(name: str) -> property:
    def read(self: ArrayMethods) -> Any:
        if not is_plain(self):
            raise _NoMemory(f"x.{name} would drop a derivative. To drop it on purpose, use x.value.{name}.")
        return getattr(self._bytes(name), name)

    return property(read)


class ArrayMethods(Carrier):
    __getitem__: Function
    __setitem__: Function
    __class_getitem__: Any = classmethod(types.GenericAlias)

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
        if casting == "same_value":
            np.asarray(self._value()).astype(dtype, casting=casting)  # NumPy's own check of each element
        elif not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {dtype!r} according to the rule {casting!r}"
            )
        if dtype.kind == "O":
            return apply(np.array, (self, dtype), {})
        return self if not copy and dtype == self.dtype and order == "K" else converted(self, dtype, order)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        if isinstance(dtype, builtins.type) and issubclass(dtype, np.ndarray):
            dtype, type = None, dtype
        if type is not None and type != np.ndarray:
            return np.asarray(self._plain(f"A view as a {type.__name__}", "Keep to plain arrays.")).copy().view(type)
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype == self.dtype:
            return indexing.view(self, Step(lambda a: a))
        if {dtype.char, self.dtype.char} in ({"f", "F"}, {"d", "D"}):
            shape = np.empty(self.shape, self.dtype).view(dtype).shape
            return indexing.view(self, _as_complex() if dtype.kind == "c" else _as_pairs(shape))
        return self._bytes(f"A view as {dtype}").view(dtype)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self[...] = apply(np.sort, (self, axis, *args), kwargs)

    def partition(self, kth: Any, *args: Any, **kwargs: Any) -> None:
        self[...] = apply(np.partition, (self, kth, *args), kwargs)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        outline = np.empty(shape[0] if len(shape) == 1 else shape, self.dtype)
        if outline.size == self.size:
            self.shape = outline.shape  # type: ignore[misc]
        elif self._steps is not None or self._is_callers:
            raise ValueError("cannot resize this array: it does not own its data")
        else:
            order: Any = "F" if self.flags.fnc else "C"
            padded: Any = np.concatenate([self.ravel(order), np.zeros(outline.size, self.dtype)])
            self._become(padded[: outline.size].reshape(outline.shape, order=order)._own_state())

    def item(self, *index: Any) -> Any:
        """One element: a Python number, or a scalar DiffArray if it carries a derivative."""
        index = index[0] if len(index) == 1 and type(index[0]) is tuple else index
        hollow(self.shape).item(*index)  # NumPy's own errors
        element = self[index] if len(index) == self.ndim else Flat(self)[index[0] if index else 0]
        if not isinstance(element, Carrier) or is_plain(element):
            return innermost(element).item()
        return element.astype({"f": float, "c": complex}.get(self.dtype.kind, self.dtype), copy=False)  # type: ignore[attr-defined]

    def tolist(self) -> Any:
        if is_plain(self):
            return innermost(self).tolist()
        return [self[i].tolist() for i in range(self.shape[0])] if self.shape else self.item()

    def _plain(self, action: str, advice: str) -> Any:
        if self._has_derivative():
            raise DroppedDerivativeError(
                f"{action} would drop a derivative. {advice} "
                "To drop it on purpose, use x.value or udiff.stop_gradient(x)."
            )
        return self._value()

    def _bytes(self, action: str) -> Any:
        """A read-only ndarray, for what deals in raw memory."""
        return read_only(np.asarray(self._plain(action, "Raw memory holds values only.")))

    tobytes, tofile, getfield = map(_of_bytes, ("tobytes", "tofile", "getfield"))
    data, ctypes = _memory_attribute("data"), _memory_attribute("ctypes")

    def byteswap(self, inplace: bool = False) -> Any:
        return self._bytes("byteswap").byteswap(inplace)

    def setfield(self, val: Any, dtype: Any, offset: int = 0) -> None:
        changed = self._bytes("setfield").copy()
        changed.setfield(val, dtype, offset)
        self[...] = changed

    def dumps(self) -> bytes:
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        self._bytes("Saving a DiffArray").dump(file)

    def __dlpack__(self, **options: Any) -> Any:
        return self._bytes("DLPack").copy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return innermost(self)[...].__dlpack_device__()

    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        if device != self.device:
            raise ValueError(f"Unsupported device: {device}. Make the value on that device, then the DiffArray.")
        return self

    @property
    def base(self) -> Any:
        """For a view, an array on all of the memory that it looks at."""
        if self._memory is None or self._steps is None:
            return None
        whole, memory = new(Carrier.array_type), self._memory
        whole._state, whole._born, whole._memory = None, self._born, memory
        whole._shape, whole._dtype, whole._writeable = memory.shape, memory.settled()[0].dtype, self._writeable
        return whole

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

    def setflags(self, write: bool | None = None, align: bool | None = None, uic: bool | None = None) -> None:
        if write is not None:
            if write and not self._writeable and (self._steps is not None or self._is_callers):
                raise ValueError("cannot set WRITEABLE flag to True of this array")
            self._writeable = bool(write)

    @property
    def device(self) -> Any:
        return getattr(innermost(self), "device", "cpu")


def is_plain(array: Box) -> bool:
    """Whether Python's own numbers can stand for the elements: nothing is differentiated or traced."""
    return not isinstance(array._value(), Box) and not (isinstance(array, Carrier) and array._has_derivative())


def _as_complex() -> Step:
    return Step(lambda a: a[..., ::2] + a[..., 1::2] * 1j, writeable=False, by_position=False)


def _as_pairs(shape: Shape) -> Step:
    def of_tangent(tangent: Any) -> Any:
        first = np.array([True, False])
        pairs = tangent[..., None].broadcast_to((*tangent.shape, 2))
        return (pairs.real.keep(first) + pairs.imag.keep(~first)).reshape(shape)

    return Step(lambda a: np.stack([a.real, a.imag], -1).reshape(shape), of_tangent, writeable=False, by_position=False)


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

    def __setitem__(self, name: str, value: bool) -> None:
        if name not in ("W", "WRITEABLE"):
            raise KeyError(f"Only WRITEABLE can be set on a DiffArray, not {name}.")
        self.writeable = value


class Flat:
    """`a.flat`: the elements in C order, to read, write or iterate over."""

    def __init__(self, array: ArrayMethods) -> None:
        self.base = array
        self.index = 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        return self._key(self.index)

    def _key(self, key: Any) -> tuple[Any, ...]:
        if not isinstance(key, (int, np.integer)):
            return unravelled(np.arange(len(self))[key], self.base.shape or (1,))
        return tuple(map(int, np.unravel_index(range(len(self))[key], self.base.shape or (1,))))

    def __getitem__(self, key: Any) -> Any:
        return (self.base if self.base.ndim else self.base[None])[self._key(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, (int, np.integer)) and self.base.ndim:
            self.base[self._key(key)] = value
        else:
            self.base.put(np.arange(len(self))[key], value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.copy(), object if dtype is None and not is_plain(self.base) else dtype)

    def copy(self) -> Any:
        return self.base.flatten()


def _comparison(name: str) -> Function:
    return lambda self, other: getattr(self.copy(), name)(other)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Flat, _name, _comparison(_name))
