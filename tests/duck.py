"""An immutable duck array that will not give up its floats, as a tracer or a Dask array would not."""

import numpy
from numpy.lib.mixins import NDArrayOperatorsMixin


def _mapped(func, item):
    if isinstance(item, (list, tuple)):
        items = [_mapped(func, x) for x in item]
        return item._make(items) if hasattr(item, "_make") else type(item)(items)
    return func(item)


def unducked(item):
    return _mapped(lambda x: x.array if isinstance(x, Duck) else x, item)


def _call(func, *args, **kwargs):
    assert kwargs.get("out") is None, "a rule wrote into its value"
    result = func(*unducked(args), **{name: unducked(x) for name, x in kwargs.items()})
    return _mapped(
        lambda x: Duck(x) if isinstance(x, (numpy.ndarray, numpy.generic)) and x.dtype.kind in "fc" else x, result
    )


class Duck(NDArrayOperatorsMixin):
    def __init__(self, array):
        self.array = numpy.array(array)
        self.array.flags.writeable = False

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if any(hasattr(x, "diffs") for x in inputs):
            return NotImplemented
        return _call(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, func, types, args, kwargs):
        if any(hasattr(kind, "diffs") for kind in types):
            return NotImplemented
        return _call(func, *args, **kwargs)

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("a rule converted its value to an ndarray")

    def __bool__(self):
        raise AssertionError("a rule branched on its value")

    def __getitem__(self, key):
        return Duck(self.array[key])

    def __len__(self):
        return len(self.array)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.array, name)
        if name in ("T", "real", "imag"):
            return Duck(getattr(self.array, name))
        if name in ("reshape", "transpose", "swapaxes", "sum", "max", "astype", "copy"):
            return lambda *args, **kwargs: _call(getattr(self.array, name), *args, **kwargs)
        raise AttributeError(name)
