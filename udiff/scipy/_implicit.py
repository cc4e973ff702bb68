"""The implicit function theorem, to any order.

At a root found in plain numbers, a Newton step leaves the value where it is and makes one more
order of derivatives right. One factorisation of the Jacobian serves all the steps.
"""

import numpy as np

from udiff.boxes import Array, Function, as_array, is_moving, quiet, value_of
from udiff.doors.backend import DiffArrayBackend
from udiff.rules.equivalents import with_value
from udiff.scipy._callbacks import DENSE_UP_TO, linearised, orders
from udiff.scipy._regular import Regular

_CONTRACTION = 0.1  # at a double root a Newton step leaves 1/4 of the residual and 1/2 of the slope
_ROUNDING = 1e-6  # a shorter step may be all rounding, and says nothing of the residual


def unconverged(solver: str, reason: str) -> RuntimeError:
    return RuntimeError(
        f"{solver} did not converge, so its result has no derivative: {' '.join(reason.split()).rstrip('.')}. "
        "Try other starting values, tolerances or limits on the work."
    )


def implicit(solver: str, residual: Function, root: Array, in_numbers: Function | None = None) -> Array:
    """`root`, with the derivatives that keep `residual(root)` at zero.

    `in_numbers` is the same function with fewer derivatives in it, if there is one.
    """
    if not np.size(root):
        return root
    jacobian = quiet().run(_regular_jacobian, solver, in_numbers or residual, root)
    x, steps = root, 0
    with DiffArrayBackend():
        while steps == 0 or steps < orders(x):
            drift = as_array(residual(x.copy())).reshape(-1)
            if not is_moving(drift):
                break
            x = with_value(x - jacobian.solve(drift - value_of(drift)).reshape(np.shape(root)), root)
            steps += 1
    return x


def _regular_jacobian(solver: str, residual: Function, root: Array) -> Regular:
    """The factorised Jacobian, once a trial step has shown that `root` is a simple root."""
    sparse = root.size > DENSE_UP_TO
    left, matrix = linearised(residual, root, sparse)
    if left.size != root.size:
        raise ValueError(
            f"{solver} has a derivative only with as many equations as unknowns, not {left.size} and {root.size}."
        )
    singular = np.linalg.LinAlgError(
        f"The Jacobian is singular or not finite where {solver} stopped, so that point has no derivative. "
        "If it is a simple root, tighten the solver's tolerance."
    )
    try:
        jacobian = Regular(matrix)
    except np.linalg.LinAlgError as error:
        raise singular from error
    step = jacobian.solve(left)
    length = np.abs(step).max()
    if length:
        left, matrix = linearised(residual, root - step.reshape(root.shape), sparse)
        if not np.abs(jacobian.solve(matrix @ step) - step).max() <= _CONTRACTION * length:
            raise singular
        if not np.abs(jacobian.solve(left)).max() <= max(_CONTRACTION * length, _ROUNDING * max(np.abs(root).max(), 1)):
            raise unconverged(solver, "the function is not zero where it stopped")
    return jacobian
