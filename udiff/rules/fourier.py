"""`numpy.fft`. The transforms of several axes are loops over those of one."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from udiff.boxes import Array, Function
from udiff.rules.equivalents import equivalent
from udiff.rules.kinds import Reused, formula, named, register
from udiff.tangents import Tangent, linear_step


def _linear(transform: Function, transposed: Function) -> None:
    """`transposed` has the same sign in its exponent, and the same scale."""
    unfolds = transform in (np.fft.irfft, np.fft.hfft)  # half a spectrum into real values, which is not complex-linear

    @formula(transform)
    def change(
        ans: Array, a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: None = None, *, da: Tangent
    ) -> Tangent:
        along, axis = functools.partial(transform, n=n, norm=norm), axis % a.ndim
        length = ans.shape[axis] if unfolds else n or a.shape[axis]

        def push(da: Tangent) -> Tangent:
            return da.linear(lambda data: along(data, axis=axis + 1)) if unfolds else da.along(along, axis)

        def pull(weights: Array) -> Array:
            pulled = transposed(weights.swapaxes(axis, -1), length, norm=norm)
            if unfolds:  # all but the first and the middle term count for their mirror images too
                pulled = pulled * np.where(2 * np.arange(length // 2 + 1) % length, 2.0, 1.0)
            return _fitted(pulled, a.shape[axis]).swapaxes(axis, -1)

        return linear_step(da, push, pull, ans)


def _fitted(a: Array, length: int) -> Array:
    """Cut to `length` along the last axis, or filled up with zeros."""
    missing = length - a.shape[-1]
    return np.concatenate([a, np.zeros((*a.shape[:-1], missing))], axis=-1) if missing > 0 else a[..., :length]


@equivalent(np.fft.rfftn)
def _rfftn(ans: Array, a: Array, s: Any = None, axes: Any = None, norm: Any = None, out: None = None) -> Array:
    axes = list(range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes)
    lengths = [
        a.shape[axis] if n in (None, -1) else n
        for axis, n in zip(axes, [None] * len(axes) if s is None else s, strict=True)
    ]
    half = np.fft.rfft(a, lengths[-1], axes[-1], norm)
    return np.fft.fftn(half, lengths[:-1], axes[:-1], norm) if axes[:-1] else half


for _pair in ("fft fft", "ifft ifft", "rfft fft", "ihfft ifft", "irfft ihfft", "hfft rfft"):
    _linear(*named(_pair, np.fft))
register(Reused(), *named("fft2 ifft2 fftn ifftn rfft2 irfft2 irfftn fftshift ifftshift fftfreq rfftfreq", np.fft))
