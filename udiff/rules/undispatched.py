"""Functions that NumPy never hands over, which arrive only through `udiff.numpy`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from udiff.boxes import Array, as_array, find_box, innermost
from udiff.errors import NoRuleError
from udiff.rules.callbacks import CallsBack
from udiff.rules.kinds import Composite, Refused, Rule, Step, finders, register, view

register(Refused("A numpy.matrix holds no derivative: use arrays, np.block and @."), np.asmatrix, np.bmat)


def _offsets(shape: Any, strides: Any) -> Array:
    return sum((i * stride for i, stride in zip(np.indices(shape, sparse=True), strides, strict=True)), np.intp(0))


@view(as_strided)
def _as_strided(x: Array, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Step:
    layout = innermost(x)
    if not isinstance(layout, np.ndarray):
        raise NoRuleError("Only an ndarray has strides. Use np.lib.stride_tricks.sliding_window_view.")
    window = as_strided(layout, shape, strides)
    held, wanted = _offsets(x.shape, layout.strides).reshape(-1), _offsets(window.shape, window.strides)
    if not np.isin(wanted, held).all():
        raise NoRuleError("These strides reach memory outside the array. Pass the array that holds all of it.")
    order = np.argsort(held)
    positions = order[np.searchsorted(held, wanted, sorter=order)]
    return Step(lambda a: a.reshape(-1)[positions], writeable=writeable)


def _of_python_function(ufunc: Any) -> Composite:
    def rule(*operands: Any, **options: Any) -> Any:
        def unpacked(result: Any) -> Any:
            return result if find_box((result,)) is None else as_array(result)

        results = ufunc(*(np.asarray(x, object) for x in operands), **options)
        return tuple(map(unpacked, results)) if ufunc.nout > 1 else unpacked(results)

    return Composite(rule, always=True)


def _made_on_demand(func: Any) -> Rule | None:
    """For what `numpy.frompyfunc` makes, and for `numpy.polynomial`, which is slow to import."""
    if isinstance(func, np.ufunc):
        return _of_python_function(func) if func.types == [f"{'O' * func.nin}->{'O' * func.nout}"] else None
    return CallsBack() if (getattr(func, "__module__", None) or "").startswith("numpy.polynomial.") else None


finders.append(_made_on_demand)
