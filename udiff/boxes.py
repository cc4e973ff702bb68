"""How the lower layers meet DiffArrays and jit's tracers without importing them."""

import contextvars
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from udiff import blocks
from udiff.devices import admitted

Array: TypeAlias = Any
"""An ndarray, a NumPy scalar, a `Box`, or a duck array such as Dask's."""
Shape: TypeAlias = tuple[int, ...]
Function: TypeAlias = Callable[..., Any]

# NumPy 2 keeps its error state in a context variable; this is 10x cheaper than np.errstate.
_silent = contextvars.Context()
_silent.run(np.seterr, all="ignore")
quiet = _silent.copy
"""`quiet().run(f, *args)` calls `f` with floating-point warnings off."""


class Box:
    """An array that wraps another and takes over udiff's own primitives."""

    __slots__ = ()
    _rank = 0  # of two boxes, the higher rank takes the call

    def _call(self, func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _value(self) -> Array:
        """The value with no derivatives; still a tracer under `jit`."""
        return self

    def _innermost(self) -> Array:
        """The plain array underneath, for its layout and type only."""
        raise NotImplementedError

    def _all_finite(self) -> bool:
        """Whether the value and every derivative may be taken as finite."""
        raise NotImplementedError

    def _is_moving(self) -> bool:
        return False

    def _frozen(self) -> Array:
        """The same contents, safe from later writes."""
        return self


def find_box(items: Iterable[Any]) -> Box | None:
    """The box that should take a call on `items`, looking inside lists and object arrays."""
    found = None
    for item in items:
        if isinstance(item, (list, tuple)):
            item = find_box(item)
        elif type(item) is np.ndarray and item.dtype.kind == "O":
            item = find_box(item.flat)
        if isinstance(item, Box):
            if item._rank:
                return item
            found = item
    return found


def overridable(implementation: Function) -> Function:
    """Let boxes intercept a Python function, as they do NumPy's."""

    @functools.wraps(implementation)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        box = find_box((*args, *kwargs.values()))
        if box is None:
            return implementation(*args, **kwargs)
        return box._call(dispatch, args, kwargs)

    return dispatch


needing_numbers: set[Function] = set()


def on_numbers(implementation: Function) -> Function:
    """`overridable`, for a function that looks at its values: `jit` calls it instead of tracing it."""
    needing_numbers.add(implementation)
    return overridable(implementation)


def is_moving(x: Any) -> bool:
    """Whether `x` carries a derivative; inside a rule, whether this is a higher-order pass."""
    return isinstance(x, Box) and x._is_moving()


def value_of(x: Array) -> Array:
    """`x` without its derivatives, for a rule's comparisons and indices."""
    return x._value() if isinstance(x, Box) else x


def possibly(mask: Array) -> bool:
    """False only if no entry is true. A rule may skip work on it, since lazy arrays say True."""
    if type(mask) is np.ndarray:
        return bool(mask.any())
    return bool(mask) if isinstance(mask, (bool, np.bool_)) else True


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c" if hasattr(x, "dtype") else isinstance(x, complex)


def innermost(x: Array) -> Array:
    return x._innermost() if isinstance(x, Box) else x


def frozen(x: Array) -> Array:
    """`x` as it is now, whatever its owner writes into it later."""
    if type(x) is np.ndarray:
        return blocks.copy(x)
    if isinstance(x, Box):
        return x._frozen()
    return x if np.isscalar(x) else x.copy()


def as_array(x: Any) -> Array:
    """`np.asarray` that keeps boxes and duck arrays, and gathers lists of them."""
    if isinstance(x, (Box, np.generic)) or (type(x) is np.ndarray and x.dtype.kind != "O"):
        return x
    box = find_box((x,))
    if box is not None:
        return box._call(np.asarray, (x,), {})
    if isinstance(x, np.ndarray) and (
        isinstance(x, (np.ma.MaskedArray, np.matrix)) or type(x).__array_ufunc__ is not np.ndarray.__array_ufunc__
    ):
        raise TypeError(
            f"udiff does not take a {type(x).__name__}, whose arithmetic is not an ndarray's. "
            "Convert it with numpy.asarray(a), or a.filled(value) if it is masked."
        )
    if hasattr(x, "__array_function__") and not isinstance(x, np.ndarray):
        return admitted(x)
    converted = np.asarray(x)
    return as_array(converted) if find_box((converted,)) is not None else converted


def as_operand(x: Any) -> Array:
    """`as_array`, but Python's numbers stay as they are, so they do not widen float32."""
    return x if x is None or type(x) in (int, float, complex, bool) else as_array(x)


def hollow(shape: Shape) -> Array:
    """An array of this shape with no memory behind it, to ask NumPy for shapes and errors."""
    return np.empty(shape, _NOTHING)


_NOTHING = np.dtype([])


def unravelled(positions: Array, shape: Shape) -> tuple[Array, ...]:
    """`np.unravel_index`, which in NumPy 2.4.6 is wrong for a column of over 8,192 positions."""
    return tuple(axis.reshape(np.shape(positions))[()] for axis in np.unravel_index(np.ravel(positions), shape))
