"""The transforms of `scipy.fft`, which reach the backend through a uarray domain of their own."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, find_box, overridable
from udiff.rules.kinds import formula
from udiff.tangents import Tangent

DOMAIN = "numpy.scipy.fft"
_signature = functools.cache(inspect.signature)


def fft_call(method: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One of SciPy's transforms, on any arrays."""
    if find_box((*args, *kwargs.values())) is None:
        return _by_scipy(method, args, kwargs)
    bound = _signature(method).bind(*args, **kwargs)
    bound.apply_defaults()
    (_, x), *options = bound.arguments.items()
    return fft(x, method.__name__, **{name: option for name, option in options if name != "overwrite_x"})


def _by_scipy(method: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Not by way of uarray, which would come back here, and with coerce=True tries no other backend.
    from scipy.fft._backend import _ScipyBackend

    return _ScipyBackend.__ua_function__(method, args, kwargs)


@overridable
def fft(x: Array, name: str, **options: Any) -> Array:
    import scipy.fft

    return _by_scipy(getattr(scipy.fft, name), (x,), options)


vars(fft)["is_opaque"] = True


@formula(fft)
def _fft(ans: Array, x: Array, name: str, *, dx: Tangent, **options: Any) -> Tangent:
    # Axes are counted from the end, since the directions come first.
    if "axis" in options:
        options["axis"] = options["axis"] % x.ndim - x.ndim
    if "axes" in options:
        axes, lengths = options["axes"], options["s"]
        axes = range(-(x.ndim if lengths is None else np.size(lengths)), 0) if axes is None else np.ravel(axes)
        options["axes"] = tuple(int(axis) % x.ndim - x.ndim for axis in axes)
    return dx.linear(lambda data: fft(data, name, **options))
