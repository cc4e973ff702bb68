"""Following a differential equation over a step whose value is zero and whose derivatives are not."""

import numpy as np

from udiff.boxes import Array, Function, as_array
from udiff.scipy._callbacks import orders


def advanced(f: Function, t: Array, y: Array, step: Array) -> Array:
    """`y(t + step)` where `y' = f(t, y)`. It is exact, since high powers of such a step vanish."""

    def picard(step: Array, order: int) -> Array:
        if order <= 1:
            return y + step * as_array(f(t, y.copy())) if order else y
        nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
        stops = [float(node + 1) / 2 * step for node in nodes]
        slopes = [as_array(f(t + stop, picard(stop, order - 1))) for stop in stops]
        return y + step * sum(weight / 2 * slope for weight, slope in zip(weights, slopes, strict=True))

    return picard(step, orders(step))
