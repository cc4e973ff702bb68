"""New arrays under `DiffArrayBackend(inner)`, made by another namespace than NumPy's."""

import importlib
from typing import Any

import numpy as np

from udiff.array.dispatch import apply
from udiff.array.state import Carrier, wrap
from udiff.boxes import Function, find_box
from udiff.rules.kinds import rules

# These can be too large for the host. Dask orders its later parameters otherwise, so those go by name.
_FROM_SIZES: dict[Function, tuple[int, tuple[str, ...]]] = {
    **dict.fromkeys((np.empty, np.zeros, np.ones), (1, ("dtype", "order"))),
    np.full: (2, ("dtype", "order")),
    np.arange: (3, ("dtype",)),
    np.linspace: (2, ("num", "endpoint")),
}


def apply_with(inner: str, func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`apply`, but a new array's value belongs to the module named `inner`."""
    creates = func in _FROM_SIZES or (func in rules and rules[func].creates)
    if not creates or find_box((*args, *kwargs.values())) is not None:
        return apply(func, args, kwargs)
    namespace = importlib.import_module(inner)
    if func in _FROM_SIZES and not kwargs.get("retstep"):
        count, names = _FROM_SIZES[func]
        numbers = args[:count] if func is np.linspace else args[1:count]  # Dask takes no arrays for these
        if len(args) <= count + len(names) and all(map(np.isscalar, numbers)):
            named = dict(zip(names, args[count:], strict=False))
            return wrap(getattr(namespace, func.__name__)(*args[:count], **named, **kwargs))
    made = apply(func, args, kwargs)
    is_on_host = isinstance(made, Carrier) and not made._is_moving() and isinstance(made._value(), np.ndarray)
    return wrap(namespace.asarray(made._own_state()[0])) if is_on_host else made
