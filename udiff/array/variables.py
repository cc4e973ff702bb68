"""Variables, and the mapping `y.diffs` through which derivatives are read."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from udiff.array import levels
from udiff.array.levels import FIRST, MAX_ORDER, UNKNOWN, clock
from udiff.array.seeds import Seed, dense_limit, direction_for, independent
from udiff.array.state import Carrier, as_value, state_of, wrap
from udiff.boxes import Array, as_array, quiet
from udiff.errors import UnknownDerivativeError
from udiff.tangents import Tangent, from_data, jacobians, total
from udiff.tangents import tangent as tangent_module
from udiff.tangents.basis import EMPTY, Basis, span, union

_binding = threading.Lock()
_next_column = [0]


class Variable:
    """Marks an array as independent: `x.var = Variable("x")`.

    Parameters
    ----------
    name
        For display only; variables compare by identity.
    order
        How many times results can be differentiated in this variable.
    tangent
        One direction, broadcast to the array, in place of the whole Jacobian.
    """

    def __init__(self, name: str = "x", order: int = 1, tangent: Any = None) -> None:
        if not 1 <= operator.index(order) <= MAX_ORDER:
            raise ValueError(f"order must be from 1 to {MAX_ORDER}, not {order}. Each one doubles the work.")
        self.name, self.order, self.tangent = name, int(order), tangent
        self.seed: Any = None
        self.frame = self.bound_at = 0

    def __repr__(self) -> str:
        return f"Variable({self.name!r}{f', order={self.order}' if self.order > 1 else ''})"

    def __deepcopy__(self, memo: Any) -> Variable:
        return self


class VariableHandle:
    """What `x.var` returns: the variable, and NumPy's variance when called."""

    def __init__(self, array: Carrier, variable: Variable | None) -> None:
        self._array, self._variable = array, variable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return np.var(self._array, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self._variable is (other._variable if isinstance(other, VariableHandle) else other)

    def __hash__(self) -> int:
        return hash(self._variable)

    def __bool__(self) -> bool:
        return self._variable is not None

    def __getattr__(self, name: str) -> Any:
        if name not in ("name", "order", "tangent") or self._variable is None:
            raise AttributeError(name)
        return getattr(self._variable, name)

    def __repr__(self) -> str:
        return repr(self._variable) if self else "<no variable>"


def bind(array: Any, variable: Any) -> None:
    """Make `array` independent. Derivatives of the transforms around it are kept."""
    if isinstance(variable, VariableHandle):
        variable = variable._variable
    if not isinstance(variable, Variable):
        raise TypeError(f"x.var takes a Variable, not {type(variable).__name__}. Write x.var = Variable('x').")
    frame = levels.current.frame
    value = independent(_below(array, frame + 1))
    direction = (
        None if variable.tangent is None else direction_for(value, _below(as_array(variable.tangent), frame + 1))
    )
    with _binding:
        if variable.seed is not None:
            raise ValueError(f"{variable!r} already belongs to an array. Give each array a new Variable.")
        seed = variable.seed = Seed(value, _next_column[0], direction)
        _next_column[0] = seed.stop + (seed.stop == seed.start)
        clock[0] += 1
        variable.frame, variable.bound_at = frame, clock[0]
        levels.variables[seed.start] = variable
    for level in range(frame + FIRST - variable.order + 1, frame + FIRST + 1):
        value = wrap(value, seed.tangent(span(seed.start, seed.stop), dense_limit(value)), level)
    array._become(value._state)
    array._variable = variable


def _below(array: Array, level: int) -> Array:
    """`array` without its tangents from `level` up."""
    while isinstance(array, Carrier) and (state := array._own_state())[2] >= level:
        array = state[0]
    return array


def _variable_of(key: Any) -> Variable:
    variable = key._variable if isinstance(key, (Carrier, VariableHandle)) else key  # type: ignore[union-attr]
    if not isinstance(variable, Variable) or variable.seed is None:
        raise _NoVariableError(
            "Derivatives are taken in a variable, and this has none. Set x.var = Variable('x') on a "
            "DiffArray before computing with it, then read y.diffs[x]."
        )
    return variable


class _NoVariableError(UnknownDerivativeError, KeyError):
    __str__ = Exception.__str__


class Diffs(Mapping[Variable, Any]):
    """The derivatives of one array, by variable. It lists the variables that the array depends on."""

    def __init__(self, array: Carrier) -> None:
        self._array = array

    def _layers(self, frame: int) -> tuple[Array, Tangent | None, dict[int, int]]:
        """The value, the first-order tangent, and the orders that are still known."""
        value: Array = self._array
        known: dict[int, int] = {}
        while isinstance(value, Carrier) and (state := value._own_state())[2] >= frame + FIRST:
            value, tangent, level = state
            if level == frame + FIRST:
                return value, tangent, known
            if level == frame + UNKNOWN:
                known = levels.known_orders(tangent)
            elif levels.is_open(level):
                raise UnknownDerivativeError(
                    "y.diffs cannot be read inside a transform for a variable bound outside it. "
                    "Bind the variable inside the function, or nest udiff.jacobian."
                )
        return value, None, known

    def _checked(self, key: Any) -> tuple[Variable, Array, Tangent | None, dict[int, int]]:
        variable, array = _variable_of(key), self._array
        if variable.bound_at > (array._memory.born if array._memory else array._born):
            raise _NoVariableError(
                f"{variable!r} was bound after this array was computed, so the derivative was never "
                "taken. Set x.var first, then compute."
            )
        value, tangent, known = self._layers(variable.frame)
        if not known.get(variable.seed.start, 1):
            raise UnknownDerivativeError(
                f"This array was made from a derivative, and its own derivative in {variable!r} was "
                "not computed. Raise order= on the variables, or start afresh with a new Variable."
            )
        return variable, value, tangent, known

    def __getitem__(self, key: Any) -> Any:
        variable, value, tangent, known = self._checked(key)
        depth, basis = known.get(variable.seed.start, variable.order), tangent.stored().basis if tangent else EMPTY
        marks = _marks_left(
            union((basis, span(variable.seed.start, variable.seed.start + 1))), tuple(known.items()), depth
        )
        jacobian = _promoted(quiet().run(variable.seed.dense, value, tangent), variable.frame, depth - 1)
        jacobian = jacobian if jacobian.shape else jacobian[()]
        return wrap(jacobian, marks.broadcast_to(jacobian.shape), variable.frame + UNKNOWN)

    def sparse(self, key: Any) -> Any:
        """The Jacobian as a `scipy.sparse.csr_array` of `y.size` rows, never made dense."""
        variable, value, tangent, _ = self._checked(key)
        first_order = tangent and tangent.map(lambda values: _below(values, variable.frame + 1))
        return quiet().run(variable.seed.sparse, value, first_order)

    def __setitem__(self, key: Any, derivative: Any) -> None:
        variable, array = _variable_of(key), self._array
        seed, frame = variable.seed, variable.frame
        value, tangent, known = self._layers(frame)
        value = independent(value)
        shape = value.shape + seed.input_shape
        derivative = direction_for(
            np.broadcast_to(np.zeros((), value.dtype), shape), _below(as_array(derivative), frame + 1)
        )
        data = np.moveaxis(np.broadcast_to(derivative, shape).reshape((*value.shape, -1)), -1, 0)
        pieces = [
            from_data(np.concatenate([data, 1j * data]) if seed.is_complex else data, span(seed.start, seed.stop))
        ]
        if tangent is not None:
            others = ((0, seed.start), (seed.stop, _next_column[0]))
            pieces += [tangent_module.wrap(jacobians.restricted(tangent.stored(), *columns)) for columns in others]
        result = wrap(value, total(pieces), frame + FIRST)
        known = {**known, seed.start: 1}
        if variable.order > 1 or len(known) > 1:  # only the first derivative was given
            result = wrap(result, levels.marks_for(known, result.shape), frame + UNKNOWN)
        if array._memory is None:
            array._become(result._state)
        else:
            array[...] = result  # type: ignore[index]

    def __iter__(self) -> Iterator[Variable]:
        tangent = self._layers(levels.current.frame)[1]
        return iter(levels.variables_in(tangent.basis_in_use()) if tangent else ())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: Any) -> bool:
        variable = key._variable if isinstance(key, (Carrier, VariableHandle)) else key  # type: ignore[union-attr]
        return any(variable is other for other in self)

    def __repr__(self) -> str:
        return f"<derivatives in {list(self)}>"


@functools.lru_cache(maxsize=4)
def _marks_left(basis: Basis, known: tuple[tuple[int, int], ...], depth: int) -> Tangent:
    """What is known after one more derivative is read. It is the same for each of many variables."""
    orders = {v.seed.start: v.order for v in levels.variables_in(basis)} | dict(known)
    return levels.marks_for({start: max(min(order, depth) - 1, 0) for start, order in orders.items()}, ())


def _promoted(array: Array, frame: int, orders: int) -> Array:
    """A derivative's own tangents one level up, where first derivatives live; only `orders` stay."""
    if not isinstance(array, Carrier):
        return array
    value, tangent, level = state_of(array)
    if level <= frame:
        return as_value((value, tangent, level))
    value = _promoted(value, frame, orders)
    if level < frame + FIRST - orders:
        return value
    return wrap(value, tangent.map(lambda values: _promoted(values, frame, orders)), level + 1)
