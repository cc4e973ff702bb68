"""Making, copying and converting arrays. `array` and `asarray` belong to the array layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex, is_moving, overridable, value_of
from udiff.errors import DroppedDerivativeError
from udiff.rules.kinds import Constant, Reused, composite, formula, named, register
from udiff.tangents import Tangent

register(
    Constant(creates=True),
    *named(
        "empty zeros ones empty_like zeros_like ones_like eye identity tri "
        "frombuffer fromfile fromstring loadtxt genfromtxt"
    ),
)
register(Reused(), np.linspace)


@overridable
def converted(a: Array, dtype: Any, order: Any = "K") -> Array:
    """A copy of `a` with this type and memory order."""
    return a.astype(dtype, order=order) if isinstance(a, (np.ndarray, np.generic)) else a.astype(dtype)


@formula(converted)
def _converted(ans: Array, a: Array, dtype: Any, order: Any = "K", *, da: Tangent) -> Tangent:
    return da.real if is_complex(a) and not is_complex(ans) else da


def require_room(value: Array, dtype: Any) -> None:
    if dtype.kind not in "fc" and is_moving(value):
        raise DroppedDerivativeError(
            f"An array of {dtype} cannot hold a derivative. Make the array with dtype=float, or "
            "round the value first if the derivative is not wanted."
        )


@composite(np.copy)
def _copy(a: Array, order: Any = "K", subok: bool = False) -> Array:
    return converted(a[...], a.dtype, order)


@composite(np.astype, always=True)
def _astype(x: Array, dtype: Any, *, copy: bool = True, device: Any = None) -> Array:
    return x.astype(dtype, copy=copy)


@composite(np.full, creates=True)
def _full(
    shape: Any, fill_value: Array, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Array:
    return converted(np.broadcast_to(fill_value, shape), dtype or fill_value.dtype, order)


@composite(np.full_like, creates=True)
def _full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    dtype = np.dtype(dtype or a.dtype)
    require_room(fill_value, dtype)
    return _full(a.shape if shape is None else shape, fill_value, dtype, "F" if order == "F" else "C")


@composite(np.arange, creates=True)
def _arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, like: Any = None
) -> Array:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    step = 1 if step is None else step
    grid = np.arange(value_of(start), value_of(stop), value_of(step), dtype)
    return with_value(start + np.arange(len(grid)) * step, grid)


@overridable
def with_value(a: Array, value: Array) -> Array:
    """`value`, NumPy's own rounding of a result, with the derivative of the equivalent `a`."""
    return value


@formula(with_value)
def _with_value(ans: Array, a: Array, value: Array, *, da: Tangent) -> Tangent:
    return da
