"""Functions on sampled data: differences, integrals, interpolation and convolution."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from udiff import tangents
from udiff.boxes import Array, as_array, frozen, is_complex, is_moving, possibly, value_of
from udiff.rules.equivalents import equivalent, in_type
from udiff.rules.kinds import Operand, Reused, formula, named, register
from udiff.rules.reductions import axes_of
from udiff.tangents import Tangent, policy
from udiff.tangents.kernels import all_finite, getitem
from udiff.tangents.reordering import following

register(Reused(), *named("diff ediff1d kaiser trapezoid trapz"))


@equivalent(np.gradient)
def _gradient(ans: Any, f: Array, *spacings: Operand, axis: Any = None, edge_order: int = 1) -> Any:
    axes = axes_of(axis, f.ndim)
    spacings = spacings if len(spacings) == len(axes) else (spacings or (1,)) * len(axes)
    f = f if f.dtype.kind in "fc" else f.astype(float)
    slopes = [
        np.moveaxis(_slopes(np.moveaxis(f, axis, -1), as_array(spacing), edge_order), -1, axis)
        for axis, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else slopes


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Slopes of the parabolas through three neighbours along the last axis."""
    h = np.diff(spacing * 1.0) if spacing.ndim else np.broadcast_to(spacing * 1.0, f.shape[-1] - 1)
    # Coordinates that move are not evenly spaced nearby, even if they are here.
    if spacing.ndim and (is_moving(h) or possibly(value_of(h) != value_of(h)[0])):
        secants = np.diff(f) / h
        inner = (secants[..., :-1] * h[1:] + secants[..., 1:] * h[:-1]) / (h[:-1] + h[1:])
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * h[0])
    first, last = (f[..., 1:2] - f[..., :1]) / h[0], (f[..., -1:] - f[..., -2:-1]) / h[-1]
    if edge_order != 1:  # a parabola's secant is the mean of its slopes at the two ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return np.concatenate([first, inner, last], axis=-1)


@formula(np.unwrap)
def _unwrap(
    ans: Array, p: Array, discont: Operand = None, axis: int = -1,
    *, period: Operand = 2 * np.pi, dp: Tangent, ddiscont: Tangent, dperiod: Tangent,
) -> Tangent:  # fmt: skip
    return dp + dperiod * np.rint(value_of((ans - p) / period)) if dperiod else dp


@formula(np.interp)
def _interp(
    ans: Array, x: Array, xp: Array, fp: Array, left: Operand = None, right: Operand = None, period: Operand = None,
    *, dx: Tangent, dxp: Tangent, dfp: Tangent, dleft: Tangent, dright: Tangent, dperiod: Tangent,
) -> Tangent:  # fmt: skip
    """At a knot the slope is that of the segment to its right; at the last knot, to its left."""
    (x, dx), (xp, dxp), (fp, dfp) = in_type(x, dx, float), in_type(xp, dxp, float), in_type(fp, dfp, ans.dtype)
    if period is not None:
        period, dperiod = np.abs(period), dperiod * np.sign(value_of(period))
        order = np.argsort(value_of(xp % period))
        order, turns = np.concatenate([order[-1:], order, order[:1]]), np.pad(np.zeros(xp.size), 1)
        turns[[0, -1]] = -1, 1
        xp, fp, dfp = getitem(xp, (order,)), getitem(fp, (order,)), dfp[order]
        xp, dxp = xp % period + turns * period, dxp[order] + dperiod * (turns - value_of(xp // period))
        x, dx = x % period, dx - dperiod * value_of(x // period)

    at, knots = value_of(x), value_of(xp)
    after = at > knots[-1]
    before = (at < knots[0]) & ~after
    low = np.where(after, xp.size, np.where(before, 0, np.searchsorted(knots, at, "right") - 1))
    low = np.clip(low, 0, max(xp.size - 2, 0))
    high = np.minimum(low + 1, xp.size - 1)
    (x0, x1), (f0, f1) = ((getitem(table, (low,)), getitem(table, (high,))) for table in (xp, fp))
    width = x1 - x0
    at_high = ~before & (after | (value_of(width) == 0) | (value_of(x0) == -np.inf))
    is_level = before | at_high
    share = np.where(is_level, at_high, (x - x0) / width)

    def blended(dtable: Tangent, uses_low: Array, uses_high: Array) -> Tangent:
        if dtable.is_zero:
            return tangents.zero(ans.shape)
        return _kept(dtable[low] * (1 - share), uses_low) + _kept(dtable[high] * share, uses_high)

    # Exactly on a knot, the value owes nothing to a neighbour that is missing.
    uses_low = ~at_high & ((value_of(share) != 1) | np.isfinite(value_of(f0)))
    uses_high = ~before & ((value_of(share) != 0) | np.isfinite(value_of(f1)))
    change = blended(dfp, uses_low, uses_high)
    if not (dx.is_zero and dxp.is_zero):
        change = change + _kept((dx - blended(dxp, ~at_high, ~before)) * ((f1 - f0) / width), ~is_level)
    if possibly(descents := knots[1:] < knots[:-1]):
        # Among knots out of order, NumPy's search may end in another segment than ours.
        is_lost = ~(is_level | np.isclose(value_of(f0 + (f1 - f0) * share), value_of(ans), rtol=1e-9, atol=0))
        change = change * np.where(is_lost & np.any(descents), np.nan, 1.0)
    for dfill, is_outside in ((dleft, before), (dright, after)):
        if dfill and period is None:
            change = change.keep(~is_outside) + dfill.keep(is_outside)
    return change


def _kept(tangent: Tangent, mask: Array) -> Tangent:
    return tangent.keep(mask) if possibly(~mask) else tangent


@formula(np.convolve)
def _convolve(ans: Array, a: Array, v: Array, mode: Any = "full", *, da: Tangent, dv: Tangent) -> Tangent:
    a, v, da, dv = a.reshape(-1), v.reshape(-1), da.reshape(-1), dv.reshape(-1)
    start = (a.size + v.size - 1 - ans.size) // 2
    return _convolved(da, v, start, ans) + _convolved(dv, a, start, ans)


@formula(np.correlate)
def _correlate(ans: Array, a: Array, v: Array, mode: Any = "valid", *, da: Tangent, dv: Tangent) -> Tangent:
    v, dv = (np.conjugate(v), dv.conj()) if is_complex(v) else (v, dv)
    start = (a.size + v.size - (v.size <= a.size) - ans.size) // 2  # NumPy slides the shorter one
    return _convolved(da, v[::-1], start, ans) + _convolved(dv[::-1], a, start, ans)


def _convolved(da: Tangent, v: Array, start: int, ans: Array) -> Tangent:
    """As many elements as `ans` has of the full convolution of `da` and `v`, from `start` on."""
    length = ans.size
    if da.is_zero:
        return tangents.zero((length,))
    da = tangents.reorderable(da, ans) if v.size >= policy.NARROW else da
    if not da.is_reorderable:
        return _slid(da, v, start, length)
    v = frozen(v)

    def pull(weights: Array) -> list[Array]:
        full = np.concatenate([np.zeros(start), weights, np.zeros(da.size + v.size - 1 - start - length)])
        return [np.convolve(full, v[::-1], "valid")]

    return following(([da], lambda da: _slid(da, v, start, length), pull, [(1.0, v)]), (length,))


def _slid(da: Tangent, v: Array, start: int, length: int) -> Tangent:
    # The shorter one slides along the longer, which gets zeros where it overhangs.
    short, long = sorted((da.size, v.size))
    before, after = short - 1 - start, start + length - long
    storage = da.stored()
    is_dense = storage.basis.size <= storage.slots * min(short, policy.BLAS_ADVANTAGE)
    if is_dense and length * short > policy.SMALL and all_finite(v):
        mode = "valid" if not before and not after else "full"
        window = slice(None) if mode == "valid" else slice(start, start + length)
        return da.linear(lambda rows: np.stack([np.convolve(rows[i], v, mode)[window] for i in range(len(rows))]))

    def windows(padded: Array) -> Array:
        return sliding_window_view(padded, short)

    def with_zeros(a: Array) -> Array:
        return np.concatenate([np.zeros(before, a.dtype), a, np.zeros(after, a.dtype)])

    if v.size < da.size:
        padded = tangents.concatenate([None, da, None], [(before,), da.shape, (after,)], 0, length + short - 1)
        return padded.move(windows, (length, short)) @ v[::-1]
    if da.all_finite():
        return da[::-1].__rmatmul__(windows(with_zeros(v)))
    return (da[::-1] * windows(with_zeros(v))).keep(windows(with_zeros(np.ones(long, bool)))).sum(-1)
