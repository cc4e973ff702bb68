"""Making, copying and converting arrays. `array` and `asarray` belong to the array layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, innermost, is_complex, is_moving, overridable, value_of
from udiff.errors import DroppedDerivativeError
from udiff.rules.equivalents import cast, with_value
from udiff.rules.kinds import Constant, Operand, Reused, composite, formula, named, register
from udiff.rules.views import moved
from udiff.tangents import Tangent

register(
    Constant(creates=True),
    *named(
        "empty zeros ones empty_like zeros_like ones_like eye identity tri "
        "frombuffer fromfile fromstring loadtxt genfromtxt"
    ),
)
register(Reused(), np.logspace)
register(Reused(always=True), np.require, np.asarray_chkfinite, np.real_if_close)


@overridable
def converted(a: Array, dtype: Any, order: Any = "K") -> Array:
    """A copy of `a` with this type and memory order."""
    return a.astype(dtype, order=order) if isinstance(a, (np.ndarray, np.generic)) else a.astype(dtype)


@formula(converted)
def _converted(ans: Array, a: Array, dtype: Any, order: Any = "K", *, da: Tangent) -> Tangent:
    return cast(da, a, ans)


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
    layout = innermost(a)
    is_fortran = order == "F" or (order != "C" and isinstance(layout, np.ndarray) and layout.flags.fnc)
    return _full(a.shape if shape is None else shape, fill_value, dtype, "F" if is_fortran else "C")


@composite(np.arange, creates=True)
def _arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, like: Any = None
) -> Array:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    step = 1 if step is None else step
    grid = np.arange(value_of(start), value_of(stop), value_of(step), dtype)
    return with_value(start + np.arange(len(grid)) * step, grid)


def _ramp(dstart: Tangent, dstop: Tangent, num: int, endpoint: bool, axis: int) -> Tangent:
    fractions = np.linspace(0, 1, num, endpoint).reshape((num, *(1,) * max(dstart.ndim, dstop.ndim)))
    from_start, from_stop = dstart * (1 - fractions), dstop * fractions
    if not (dstart.all_finite() and dstop.all_finite()):  # neither end depends on the other
        from_start, from_stop = from_start.keep(fractions < 1), from_stop.keep(fractions > 0)
    return moved(from_start + from_stop, 0, axis)


@formula(np.linspace)
def _linspace(
    ans: Any, start: Operand, stop: Operand, num: int = 50, endpoint: bool = True, retstep: bool = False,
    dtype: Any = None, axis: int = 0, *, device: Any = None, dstart: Tangent, dstop: Tangent,
) -> Any:  # fmt: skip
    dgrid = _ramp(dstart, dstop, num, endpoint, axis)
    dgrid = dgrid if is_complex(ans[0] if retstep else ans) or dtype is None else dgrid.real
    return (dgrid, (dstop - dstart) / (num - bool(endpoint))) if retstep else dgrid


@formula(np.geomspace)
def _geomspace(
    ans: Array, start: Operand, stop: Operand, num: int = 50, endpoint: bool = True, dtype: Any = None,
    axis: int = 0, *, dstart: Tangent, dstop: Tangent,
) -> Tangent:  # fmt: skip
    return _ramp(dstart / start, dstop / stop, num, endpoint, axis) * ans


@composite(np.nan_to_num, always=True)
def _nan_to_num(
    x: Array, copy: Any = True, nan: Operand = 0.0, posinf: Operand = None, neginf: Operand = None
) -> Array:
    result = _finite(x, nan, posinf, neginf)
    if copy or np.isscalar(innermost(x)):
        return result
    x[...] = result
    return x


@overridable
def _finite(x: Array, nan: Operand, posinf: Operand, neginf: Operand) -> Array:
    return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


@formula(_finite)
def _finite_tangent(
    ans: Array, x: Array, nan: Operand, posinf: Operand, neginf: Operand,
    *, dx: Tangent, dnan: Tangent, dposinf: Tangent, dneginf: Tangent,
) -> Tangent:  # fmt: skip
    def mended(part: Array, dpart: Tangent) -> Tangent:
        fills = ((dnan, np.isnan), (dposinf, np.isposinf), (dneginf, np.isneginf))
        return sum((d.keep(test(part)) for d, test in fills if d and not d.is_zero), dpart.keep(np.isfinite(part)))

    x = value_of(x)
    return mended(x.real, dx.real) + mended(x.imag, dx.imag) * 1j if is_complex(x) else mended(x, dx)
