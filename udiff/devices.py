"""Arrays that are not in the host's memory: CuPy's on a device, and Dask's, which are not computed yet.

CuPy refuses to mix its arrays with ndarrays, while rules make masks, indices and constants with
NumPy. So inside udiff a CuPy array is an `OnDevice`, which sends those to the device as it meets them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def is_elsewhere(array: Any) -> bool:
    return type(array) is OnDevice or is_lazy(array)


def admitted(array: Any) -> Any:
    """A duck array as rules get it."""
    return OnDevice(array) if type(array) is not OnDevice and hasattr(array, "__cuda_array_interface__") else array


def native(array: Any) -> Any:
    """An array as its own library knows it."""
    return array.array if type(array) is OnDevice else array


def handed_over(array: Any) -> Any:
    """`native`, for a caller who may write into it."""
    return array.array.copy() if type(array) is OnDevice else array


def beside(array: Any, other: Any) -> Any:
    """A host array in the place where `other` is. Axes that only repeat are not copied."""
    if not isinstance(array, (np.ndarray, np.generic)):
        return array
    distinct = np.asarray(array)[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    moved = np.asarray(distinct, like=native(other))
    return admitted(moved if moved.shape == array.shape else np.broadcast_to(moved, array.shape))


def fetched(array: Any) -> Any:
    """The numbers of an array in the host's memory."""
    return array.array.get() if type(array) is OnDevice else np.asarray(array) if is_lazy(array) else array


def _mapped(func: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, (list, tuple)):
        items = [_mapped(func, x) for x in item]
        return item._make(items) if hasattr(item, "_make") else type(item)(items)
    return func(item)


class OnDevice(NDArrayOperatorsMixin):
    """A CuPy array that takes ndarrays as operands."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def _call(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        def sent(x: Any) -> Any:
            return native(beside(x, self) if type(x) is np.ndarray else x)

        options = {name: _mapped(native if name == "out" else sent, x) for name, x in kwargs.items()}
        return _mapped(admitted, func(*_mapped(sent, args), **options))

    def _knows(self, kind: type) -> bool:
        return kind in (OnDevice, np.ndarray, type(self.array)) or not hasattr(kind, "__array_function__")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if not all(self._knows(type(x)) for x in inputs):
            return NotImplemented
        return self._call(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(func, *args, **kwargs) if all(map(self._knows, types)) else NotImplemented

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Masks, indices and single numbers come to the host. Arrays of floats do not, as in CuPy."""
        return np.asarray(self.array.get() if self.dtype.kind in "biu" or not self.ndim else self.array, dtype)

    def __getattr__(self, name: str) -> Any:
        if name == "array" or (name.startswith("__") and name != "__cuda_array_interface__"):
            raise AttributeError(name)
        found = getattr(self.array, name)
        return (lambda *args, **kwargs: self._call(found, *args, **kwargs)) if callable(found) else admitted(found)

    def __getitem__(self, key: Any) -> Any:
        return self._call(operator.getitem, self, key)

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return bool(self.array)

    def __int__(self) -> int:
        return int(self.array)

    def __index__(self) -> int:
        return operator.index(self.array.get())

    def __float__(self) -> float:
        return float(self.array)

    def __repr__(self) -> str:
        return repr(self.array)
