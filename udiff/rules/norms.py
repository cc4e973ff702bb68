"""Norms, and the functions of `linalg` that NumPy writes in terms of others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex, overridable, possibly, value_of
from udiff.rules.equivalents import with_value
from udiff.rules.inverses import inverse_or_nan
from udiff.rules.kinds import Reused, composite, formula, named, register
from udiff.rules.kinks import kink, unit
from udiff.rules.matrices import MATRIX, conjugate
from udiff.tangents import Tangent

_norm_from_source = overridable(np.linalg.norm.__wrapped__)  # type: ignore[attr-defined]

register(Reused(), _norm_from_source)
register(
    Reused(),
    *named("cross matmul matrix_norm matrix_power multi_dot outer tensordot tensorinv trace vector_norm", np.linalg),
)


@composite(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    of_vectors = x.ndim == 1 if axis is None else not isinstance(axis, tuple) or len(axis) == 1
    if ord == 0:
        return np.linalg.norm(value_of(x), ord, axis, keepdims)
    if ord in (None, "fro", "f") or (of_vectors and ord not in (1, math.inf, -math.inf)):
        return _power_norm(x, ord, axis, keepdims)
    return _norm_from_source(x, ord, axis, keepdims)


@overridable
def _power_norm(x: Array, ord: Any, axis: Any, keepdims: bool) -> Array:
    """A root of a sum of powers. As one step, it has a slope at 0 and where the powers overflow."""
    return np.linalg.norm(x, ord, axis, keepdims)


@formula(_power_norm)
def _power_norm_change(length: Array, x: Array, ord: Any, axis: Any, keepdims: bool, *, dx: Tangent) -> Tangent:
    p = 2 if ord is None or isinstance(ord, str) else ord
    axis = axis if axis is None or isinstance(axis, tuple) else int(axis)
    if axis is not None and not keepdims:
        length = np.expand_dims(length, axis)
    limits, powers = np.finfo(x.dtype), value_of(length) ** p
    out_of_range = ~((powers >= limits.tiny / limits.eps) & (powers < np.inf))
    if x.size and possibly(out_of_range) and possibly(out_of_range & (value_of(x) != 0)):
        extreme = (np.max if p > 0 else np.min)(np.abs(value_of(x)), axis=axis, keepdims=True)
        x = x / np.where(extreme == 0, 1, extreme)
        length = _power_norm(x, ord, axis, True)
    slope = unit(x, length)
    if p != 2:
        cusp = value_of(length) == 0 if p > 2 else (value_of(length) == 0) | (value_of(x) == 0)
        slope = kink(np.where(cusp, 0, slope * np.where(cusp, 1, np.abs(slope)) ** (p - 2)), x, cusp)
    change = dx.scale(conjugate(slope), x.shape).sum(axis, keepdims)
    return change.real if is_complex(x) else change


@composite(np.linalg.cond)
def _cond(x: Array, p: Any = None) -> Array:
    plain = np.linalg.cond(value_of(x), p)
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        top, bottom = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
        ratio = top / np.where(value_of(bottom) == 0, np.nan, bottom)
    else:
        ratio = np.linalg.norm(x, p, MATRIX) * np.linalg.norm(inverse_or_nan(x), p, MATRIX)
    return with_value(ratio, plain)


@composite(np.linalg.tensorsolve)
def _tensorsolve(a: Array, b: Array, axes: Any = None) -> Array:
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim - a.ndim :]
    size = math.prod(shape)
    if a.size != size**2:
        raise np.linalg.LinAlgError(
            "Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
        )
    return np.linalg.solve(a.reshape(size, size), b.reshape(-1)).reshape(shape)
