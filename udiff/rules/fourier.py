"""`numpy.fft`. The transforms of several axes are loops over those of one."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from udiff.boxes import Array, Function
from udiff.rules.equivalents import equivalent
from udiff.rules.kinds import Reused, formula, named, register
from udiff.tangents import Tangent


def _linear(transform: Function, is_complex_linear: bool) -> None:
    @formula(transform)
    def change(
        ans: Array, a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: None = None, *, da: Tangent
    ) -> Tangent:
        along = functools.partial(transform, n=n, norm=norm)
        return (
            da.along(along, axis) if is_complex_linear else da.linear(lambda data: along(data, axis=axis % a.ndim + 1))
        )


@equivalent(np.fft.rfftn)
def _rfftn(ans: Array, a: Array, s: Any = None, axes: Any = None, norm: Any = None, out: None = None) -> Array:
    axes = list(range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes)
    lengths = [
        a.shape[axis] if n in (None, -1) else n
        for axis, n in zip(axes, [None] * len(axes) if s is None else s, strict=True)
    ]
    half = np.fft.rfft(a, lengths[-1], axes[-1], norm)
    return np.fft.fftn(half, lengths[:-1], axes[:-1], norm) if axes[:-1] else half


for _transform in named("fft ifft rfft ihfft", np.fft):
    _linear(_transform, is_complex_linear=True)
for _transform in named("irfft hfft", np.fft):
    _linear(_transform, is_complex_linear=False)
register(Reused(), *named("fft2 ifft2 fftn ifftn rfft2 irfft2 irfftn fftshift ifftshift fftfreq rfftfreq", np.fft))
