"""What the optimisers share, which are given derivatives but have none of their own."""

import functools
import warnings
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse

from udiff.boxes import Function
from udiff.errors import NoRuleError
from udiff.scipy._callbacks import compiled_when_hot, moving_arrays, numbers


def constant(solver: str, item: Any) -> Any:
    """`item` in plain numbers, or a function with such results. There must be no derivative to lose."""
    if callable(item):
        return functools.update_wrapper(functools.partial(_constant_result, solver, item), item, updated=())
    if any(array._has_derivative() for array in moving_arrays(item)):
        raise NoRuleError(
            f"The result of {solver} has no derivative in its data or parameters. Solve with udiff.stop_gradient "
            "around them, and pass the solution and udiff.grad of the cost to udiff.scipy.optimize.root."
        )
    return numbers(item)


def _constant_result(solver: str, func: Function, /, *args: Any, **kwargs: Any) -> Any:
    return constant(solver, func(*args, **kwargs))


class _NotDifferentiable(Exception):
    pass


class Supplied:
    """A derivative for SciPy to call."""

    def __init__(self, derivative: Function) -> None:
        self._derivative, self._is_first = compiled_when_hot(derivative), True

    def __call__(self, *args: Any) -> Any:
        is_first, self._is_first = self._is_first, False
        try:
            result = numbers(self._derivative(*args))
        except Exception as error:
            cause = error.__cause__ or error  # NumPy hides the reason why a write into an ndarray failed
            raise _NotDifferentiable(f"{type(cause).__name__}: {cause}") from error
        if is_first and not np.isfinite(result.data if scipy.sparse.issparse(result) else result).all():
            raise _NotDifferentiable("A derivative is infinite or NaN at the starting point.")
        return result


def exactly_or_as_given(solver: str, exactly: Function, as_given: Function) -> Any:
    """A call that works in SciPy must work here too: `udiff.adopt` sends other people's calls this way."""
    try:
        return exactly()
    except _NotDifferentiable as error:
        reason = str(error)
    result = as_given()
    message = f"{solver} used SciPy's finite differences, as udiff cannot differentiate the function. {reason}"
    warnings.warn(message, scipy.optimize.OptimizeWarning, stacklevel=3)
    return result
