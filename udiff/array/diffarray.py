"""`DiffArray`: operators, NumPy's protocols, and conversions that refuse to drop a derivative."""

from __future__ import annotations

import importlib
import numbers
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from udiff import loops
from udiff.array import building, foreign, indexing, levels, pickling
from udiff.array.dispatch import apply, detached, watched, watchers
from udiff.array.levels import clock
from udiff.array.methods import ArrayMethods, is_plain
from udiff.array.state import Carrier, as_value, new, read_only, wrap
from udiff.array.variables import Diffs, Variable, VariableHandle, bind
from udiff.boxes import Array, Box, Function, as_array, innermost, quiet
from udiff.devices import handed_over
from udiff.rules.kinds import Elementwise, rules
from udiff.rules.products import product_rule
from udiff.rules.sparse_products import is_asking_to_defer, sparse_operator
from udiff.tangents.tangent import Few

ndarray, float64 = np.ndarray, np.float64
_NUMBERS = frozenset({float, int, float64})
_PLAIN = _NUMBERS | {ndarray}


def _made(value: Array, tangent: Any, level: int) -> Any:
    kind = type(value)
    if tangent is None or not (kind is float64 or kind is ndarray):
        return wrap(value, tangent, level)
    array = new(DiffScalar if kind is float64 else DiffArray)
    array._state = (value, tangent, level)
    array._born = clock[0]
    return array


def call_unary(ufunc: Any, array: Carrier) -> Any:
    """`apply` for the commonest call of all, with nothing to convert or check."""
    x, dx, level = array._state or array._read()
    rule = rules.get(ufunc)
    if type(rule) is not Elementwise or not level or watchers or len(rule.partials) != 1:
        return apply(ufunc, (array,), {})
    ans = loops.unary(ufunc, x) if type(x) is ndarray and x.size >= loops.COSTLY else ufunc(x)
    return _made(ans, quiet().run(rule.push_one, ans, x, dx), level)


def _binary(ufunc: Any, compute: Function, reflected: bool = False) -> Function:
    """An operator. It does what `apply` would, more directly for the usual operands."""
    builtin, is_arithmetic = rules[ufunc], ufunc in (np.add, np.subtract, np.multiply, np.divide)
    push = builtin.push_two if isinstance(builtin, Elementwise) else product_rule if ufunc is np.matmul else None
    orders, is_power = ufunc in (np.less, np.less_equal, np.greater, np.greater_equal), ufunc is np.power

    def method(self: Carrier, other: Any) -> Any:
        x, dx, level = self._state or self._read()
        kind = type(other)
        if kind is DiffScalar or kind is DiffArray:
            y, dy, other_level = state = other._state or other._read()
            if other_level > level:
                x, dx, level = as_value((x, dx, level)), None, other_level
            elif other_level < level:
                y, dy = as_value(state), None
        elif kind in _NUMBERS or (kind is ndarray and other.dtype.kind in "fi"):
            y, dy = other, None
        elif getattr(other, "__array_ufunc__", True) is None or _outranks(other):
            return sparse_operator(ufunc, self, other, reflected)
        elif isinstance(other, np.matrix) and ufunc is np.multiply:
            return as_array(other)  # refuses: even with a constant, `*` would not be the matrix's product
        else:
            return apply(ufunc, (other, self) if reflected else (self, other), {})
        if not level or push is None or watchers or rules[ufunc] is not builtin:
            if orders and type(x) in _PLAIN and type(y) in _PLAIN and not (watchers or levels.current.stand_ins):
                return compute(x, y)
            if not level and (isinstance(x, Box) or isinstance(y, Box)) and ufunc is not np.divmod:
                # A tracer tells an operator from a ufunc, as Python's floats do.
                return detached(compute(y, x) if reflected else compute(x, y))
            return apply(ufunc, (other, self) if reflected else (self, other), {})
        if reflected:
            x, y, dx, dy = y, x, dy, dx
        if is_arithmetic and (
            (type(x) is ndarray and x.size > loops.SHORT) or (type(y) is ndarray and y.size > loops.SHORT)
        ):
            ans = loops.binary(ufunc, x, y) if type(x) in _PLAIN and type(y) in _PLAIN else compute(x, y)
        elif is_power and type(x) is ndarray and x.size >= loops.COSTLY:
            ans = loops.power(x, y)
        else:
            ans = compute(x, y)
        tangent = quiet().run(push, ans, x, y, dx, dy)
        if type(ans) is not ndarray or tangent is None:
            return _made(ans, tangent, level)
        result = new(DiffArray)
        result._state = (ans, tangent, level)
        result._born = clock[0]
        return result

    return method


def _scalar_binary(ufunc: Any, compute: Function, reflected: bool = False) -> Function:
    """The same for a scalar with a `Few` and a slope that cannot warn: the inner loop of scalar code."""
    builtin: Any = rules[ufunc]
    own_slope, other_slope = builtin.partials[::-1] if reflected else builtin.partials
    general = _binary(ufunc, compute, reflected)

    def method(self: Any, other: Any) -> Any:
        x, dx, level = self._state
        if type(dx) is not Few or type(x) is not float64 or watchers or rules[ufunc] is not builtin:
            return general(self, other)
        if type(other) is DiffScalar:
            y, dy, other_level = other._state  # type: ignore[misc]
            if type(dy) is not Few or type(y) is not float64 or other_level != level or reflected:
                return general(self, other)
            ans = compute(x, y)
            f, g = own_slope(ans, x, y), other_slope(ans, x, y)
            tangent = dx.plus(float(f), dy, float(g)) or dx.combine(f, dy, g, ())
        elif type(other) in _NUMBERS:
            x, y = (other, x) if reflected else (x, other)
            ans = compute(x, y)
            tangent = dx.scale(own_slope(ans, x, y), ())
        else:
            return general(self, other)
        result = new(DiffScalar)
        result._state = (ans, tangent, level)
        result._born = clock[0]
        return result

    return method


def _outranks(other: Any) -> bool:
    """Whether an operand that is no array, such as a polynomial or a unit, has operators of its own."""
    return not isinstance(other, (list, tuple, range, numbers.Number, np.generic, Box)) and not hasattr(
        other, "__array__"
    )


def _operators(ufunc: Any, compute: Function) -> tuple[Function, Function, Function]:
    forward = _binary(ufunc, compute)

    def in_place(self: Carrier, other: Any) -> Any:
        if type(self) is DiffScalar:
            return forward(self, other)
        if self._memory is None and self._writeable and not watchers:  # nothing else sees these contents
            result = forward(self, other)
            if type(result) is DiffArray and result.shape == self.shape and result.dtype == self.dtype:
                self._become(result._state)  # type: ignore[arg-type]
                return self
        return apply(ufunc, (self, other), {"out": self})

    return forward, _binary(ufunc, compute, reflected=True), in_place


def _unary(ufunc: Any) -> Function:
    return lambda self: call_unary(ufunc, self)


def _function(ufunc: Any) -> Function:
    """A method that NumPy looks for on the elements of an object array."""
    return lambda self, *others: apply(ufunc, (self, *others), {})


def _equality(ufunc: Any) -> Function:
    compare = _binary(ufunc, operator.eq if ufunc is np.equal else operator.ne)
    return lambda self, other: (
        compare(self, other) if not (other is None or isinstance(other, str)) else ufunc(innermost(self), None)
    )


class DiffArray(ArrayMethods):
    """A value and its tangents, one for each variable, computed together in one pass.

    Operators, ndarray's methods and NumPy's functions work on it as on the value.

    Parameters
    ----------
    array
        Anything that NumPy makes an array of numbers from. It is copied.
    """

    __array_priority__ = 2000.0  # above pandas' Series, whose operators then defer
    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]
    _variable: Variable | None = None

    def __new__(cls, array: Any) -> Any:
        value = as_array(array)
        if value.dtype.kind not in "fciub":
            raise TypeError(f"A DiffArray holds numbers, not {value.dtype.name}. Convert it with a.astype(float).")
        return wrap(value.copy(order="K")[() if np.isscalar(array) else ...] if type(value) is ndarray else value)

    def __init__(self, array: Any) -> None:
        pass

    @property
    def value(self) -> Any:
        """The value alone, read-only."""
        value = self._value()
        return wrap(value) if isinstance(value, Box) else handed_over(read_only(value))

    arr = value

    @property
    def var(self) -> VariableHandle:
        """The array's `Variable`; assign one to make it independent. `x.var()` is the variance."""
        return VariableHandle(self, self._variable)

    @var.setter
    def var(self, variable: Variable) -> None:
        bind(self, variable)

    @property
    def diffs(self) -> Diffs:
        """The derivatives: `y.diffs[x]` has the shape `y.shape + x.shape`."""
        return Diffs(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._state[0].shape if self._state else self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        reshaped = self.reshape(shape, copy=False)
        self._state = reshaped._state
        vars(self).update(vars(reshaped))

    # NumPy's doors

    def _call(self, func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return apply(func, args, kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return apply(getattr(ufunc, method), inputs, kwargs)
        return call_ufunc(ufunc, inputs, kwargs)

    def __array_function__(self, func: Function, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return apply(func, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]  # NumPy checks the version
        return importlib.import_module("udiff.array_api")

    # Operators

    __add__, __radd__, __iadd__ = _operators(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _operators(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(np.power, operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul, operator.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor, operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift, operator.rshift)
    __divmod__, __rdivmod__, _ = _operators(np.divmod, divmod)
    __lt__, __le__ = _binary(np.less, operator.lt), _binary(np.less_equal, operator.le)
    __gt__, __ge__ = _binary(np.greater, operator.gt), _binary(np.greater_equal, operator.ge)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))
    del _

    def __getitem__(self, key: Any) -> Any:
        if watchers:
            return watched(lambda _, args, kwargs: indexing.get(*args), operator.getitem, (self, key), {})
        if type(key) is int and (state := self._state or self._at_hand()):
            value, tangent, level = state
            value = value[key]
            if type(value) is float64:
                element = new(DiffScalar)
                element._state = (value, tangent and tangent.index(key, ()), level)
                element._born = clock[0]
                return element
        return indexing.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if watchers:
            watched(lambda _, args, kwargs: indexing.put(*args), operator.setitem, (self, key, value), {})
        else:
            indexing.put(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(self.shape[0]))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    # Conversions

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        caller, is_boxed = sys._getframe(1), not is_plain(self)
        is_element = not self.shape and (dtype is None or dtype == object) and self.dtype.kind in "fc"
        if (is_boxed and is_element and not foreign.is_masking(caller)) or is_asking_to_defer(caller):
            holder = np.empty((), object)  # lets numpy.array([a, b]) keep its elements
            holder[()] = self
            return holder
        if is_boxed and (dtype == object or (dtype is None and self._is_moving() and foreign.takes_objects(caller))):
            return building.array(self, object)
        value = self._plain(
            "Making a plain ndarray of a DiffArray, or writing it into one,", foreign.advice_for(caller)
        )
        if copy is False:
            return read_only(np.asarray(value, dtype, copy=False))
        return np.array(value, dtype)

    def __float__(self) -> float:
        if self._is_moving() and foreign.is_formatting(sys._getframe(1)):
            return float(self._value())
        advice = (
            "It is also called by math's functions and by writes into a plain ndarray. Use udiff.numpy's float64 "
            "and arrays, and udiff.math, or run other people's code under udiff.adopt."
        )
        return float(self._plain("float(x)", advice))

    def __complex__(self) -> complex:
        return complex(self._plain("complex(x)", "Write a + 1j * b, and use NumPy's functions for cmath's."))

    def _before(self, step: Any) -> Array:
        """The value, about to become a Python integer. Watchers see the rounding as NumPy's `step`."""
        if watchers and self._is_moving() and self.dtype.kind == "f":
            apply(step, (self,), {})
        return self._value()

    def __int__(self) -> int:
        if self._is_moving() and foreign.is_storing(sys._getframe(1)):
            self._plain("A write into a plain array of integers", "Make the array with udiff.numpy and dtype=float.")
        return int(self._before(np.trunc))

    def __index__(self) -> int:
        return operator.index(self._value())

    def __bool__(self) -> bool:
        return bool(self != 0 if self.size == 1 and self._is_moving() else self._value())

    def __format__(self, spec: str) -> str:
        return format(np.asarray(self._value())[()], spec) if spec else str(self)

    def __str__(self) -> str:
        return str(self._value())

    def __repr__(self) -> str:
        value = self._value()
        text = (
            np.array2string(np.asarray(value), separator=", ", prefix="DiffArray(")
            if isinstance(innermost(value), (ndarray, np.generic))
            else repr(value)
        )
        if self._variable is not None:
            return f"DiffArray({text}, var={self._variable!r})"
        names = ", ".join(repr(variable.name) for variable in self.diffs)
        return f"DiffArray({text}, diffs=[{names}])" if names else f"DiffArray({text})"

    def __copy__(self) -> Any:
        return self._frozen()

    def __deepcopy__(self, memo: Any) -> Any:
        return self._frozen()

    def __reduce__(self) -> Any:
        return pickling.reduced(self)

    def _repr_html_(self) -> str | None:
        return importlib.import_module("udiff.teaching.display").array_html(self)  # a higher layer, for Jupyter only


class _NoLength(AttributeError, TypeError):
    """Makes `hasattr(x, "__len__")` false and `len(x)` a TypeError, as for NumPy's scalars."""


class DiffScalar(DiffArray):
    """A DiffArray whose value is one of NumPy's scalars. Like them, it is immutable."""

    __iter__ = None  # type: ignore[assignment]
    __add__ = __iadd__ = _scalar_binary(np.add, operator.add)
    __sub__ = __isub__ = _scalar_binary(np.subtract, operator.sub)
    __mul__ = __imul__ = _scalar_binary(np.multiply, operator.mul)
    __radd__ = _scalar_binary(np.add, operator.add, reflected=True)
    __rsub__ = _scalar_binary(np.subtract, operator.sub, reflected=True)
    __rmul__ = _scalar_binary(np.multiply, operator.mul, reflected=True)

    @property
    def __len__(self) -> Any:  # type: ignore[override]
        raise _NoLength("a scalar DiffArray has no len()")

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a scalar DiffArray does not support item assignment")

    def __hash__(self) -> int:  # type: ignore[override]
        advice = "A cache or a dict would mix up equal values whose derivatives differ."
        return hash(self._plain("Hashing a scalar DiffArray", advice))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._before(np.rint)) if ndigits is None else np.round(self, ndigits)

    def __trunc__(self) -> int:
        return int(self._before(np.trunc))

    def __floor__(self) -> int:
        return int(np.floor(self._before(np.floor)))

    def __ceil__(self) -> int:
        return int(np.ceil(self._before(np.ceil)))

    def is_integer(self) -> bool:
        return bool(np.floor(self._value()) == self._value())

    def as_integer_ratio(self) -> tuple[int, int]:
        return float(self._plain("An exact fraction", "Compute with floats.")).as_integer_ratio()

    def hex(self) -> str:
        return float(self._value()).hex()


for _name in """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh deg2rad degrees exp exp2 expm1
fabs fmod hypot log log10 log1p log2 rad2deg radians rint sin sinh sqrt tan tanh""".split():
    setattr(DiffScalar, _name, _function(getattr(np, _name)))

_OPERATORS = {
    np.add: ("__add__", "__radd__"),
    np.subtract: ("__sub__", "__rsub__"),
    np.multiply: ("__mul__", "__rmul__"),
    np.divide: ("__truediv__", "__rtruediv__"),
    np.matmul: ("__matmul__", "__rmatmul__"),
}


def call_ufunc(ufunc: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`apply` for a ufunc, by way of the operators' shortcuts where they fit."""
    if not kwargs:
        if len(args) == 1:
            if isinstance(args[0], Carrier):
                return call_unary(ufunc, args[0])
        elif len(args) == 2 and ufunc in _OPERATORS:
            side = 0 if isinstance(args[0], Carrier) else 1
            if isinstance(args[side], Carrier):
                result = getattr(args[side], _OPERATORS[ufunc][side])(args[1 - side])
                if result is not NotImplemented:
                    return result
    return apply(ufunc, args, kwargs)


Carrier.array_type, Carrier.scalar_type = DiffArray, DiffScalar
numbers.Complex.register(DiffScalar)
