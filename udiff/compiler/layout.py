"""Which axes of an array become loops. The others are unrolled, so a small array becomes scalars."""

import functools
import math

from udiff.boxes import Shape

SHORT = 12
"""An axis up to this long is unrolled."""
MAX_LANES = 48
"""A loop's body computes at most this many elements of one array."""


@functools.lru_cache(maxsize=4096)
def loop_axes(shape: Shape, scalars: int) -> tuple[int, ...]:
    """The axes to loop over; none for an array of up to `scalars` elements."""
    if math.prod(shape) <= scalars:
        return ()
    unrolled = sorted((axis for axis, n in enumerate(shape) if n <= SHORT), key=shape.__getitem__)
    while math.prod(shape[axis] for axis in unrolled) > MAX_LANES or len(unrolled) == len(shape):
        unrolled.pop()
    return tuple(axis for axis in range(len(shape)) if axis not in unrolled)


def domain(shape: Shape, scalars: int) -> Shape:
    return tuple([shape[axis] for axis in loop_axes(shape, scalars)])
