"""A stand-in for CuPy: its arrays neither mix with ndarrays nor turn into them unasked."""

import numpy
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.duck import _mapped

_UPLOADS = (numpy.array, numpy.asarray, numpy.asanyarray)


def _call(func, *args, **kwargs):
    def unwrapped(x):
        if isinstance(x, numpy.ndarray) and func not in _UPLOADS:
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        return x.numbers if isinstance(x, ndarray) else x

    result = func(*_mapped(unwrapped, args), **{name: _mapped(unwrapped, x) for name, x in kwargs.items()})
    return _mapped(lambda x: ndarray(x) if isinstance(x, (numpy.ndarray, numpy.generic)) else x, result)


def __getattr__(name):
    func = getattr(numpy, name)
    if name.startswith("_"):
        raise AttributeError(name)
    return lambda *args, **kwargs: _call(func, *args, **kwargs)


class ndarray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, numbers):
        self.numbers = numpy.array(numbers)

    def get(self):
        return self.numbers.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not all(isinstance(x, (ndarray, numpy.ndarray, numpy.generic, int, float, complex)) for x in inputs):
            return NotImplemented
        return _call(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, func, types, args, kwargs):
        return _call(func, *args, **kwargs) if set(types) <= {ndarray, numpy.ndarray} else NotImplemented

    def __getitem__(self, key):
        return _call(self.numbers.__getitem__, key)

    def __setitem__(self, key, value):
        _call(self.numbers.__setitem__, key, value)

    def __len__(self):
        return len(self.numbers)

    def __bool__(self):
        return bool(self.numbers)

    def __int__(self):
        return int(self.numbers)

    def __float__(self):
        return float(self.numbers)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.numbers, name)
        return (
            (lambda *args, **kwargs: _call(found, *args, **kwargs))
            if callable(found)
            else _call(lambda _: getattr(self.numbers, name), self)
        )
