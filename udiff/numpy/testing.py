"""`numpy.testing`, whose assertions compare the values of DiffArrays."""

import functools
from typing import Any

import numpy.testing

from udiff.boxes import Function
from udiff.doors.multimethods import serve
from udiff.rules.equivalents import values_of

_FOR_CALLS = ("raises", "warn", "gc_cycles")  # these hand their arguments on to a function


def _on_values(func: Function, module: str) -> Function:
    if not func.__name__.startswith("assert_") or any(word in func.__name__ for word in _FOR_CALLS):
        return func

    @functools.wraps(func)
    def check(*args: Any, **kwargs: Any) -> Any:
        return func(*values_of(args), **{name: values_of(x) for name, x in kwargs.items()})

    return check


serve(__name__, numpy.testing, _on_values)
