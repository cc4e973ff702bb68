"""Tracers: immutable arrays that compute on an example, and record what was done to it."""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import threading
from typing import Any, NoReturn

import numpy as np

from udiff.array.dispatch import evaluators, mapped
from udiff.array.state import read_only, wrap
from udiff.boxes import Array, Box, Function, needing_numbers, value_of
from udiff.compiler import small_matrices  # noqa: F401 (it registers lowerings)
from udiff.compiler.graph import BOOL, F64, NATIVE, Call, Graph, Node, Operand
from udiff.compiler.lowering import getitem, lowerings
from udiff.rules import inverses
from udiff.rules.kinds import name_of, named, rules
from udiff.tangents import compressed, kernels
from udiff.tangents.chain import WATCHFUL

MAX_NODES = 200_000

_FROM_SHAPE_ALONE = set(
    named("can_cast empty_like iscomplexobj isrealobj ndim ones_like result_type shape size zeros_like")
)
_BY_THEIR_RULE = set(
    named("append clip column_stack diff dot hstack inner outer ravel tensordot trace vdot vecdot vstack")
)
# On floats these cannot fail, and the shapes of their results follow from those of their arguments.
_HARMLESS = {*lowerings, *named("argmax argmin argsort cumprod einsum partition searchsorted sort std var")} - {
    *(inverses.solution, np.linalg.solve, np.linalg.inv)
}
_CONSUMING = {compressed.mended, compressed.csr_array}
_TOTAL_IN_PYTHON = {np.add, np.subtract, np.multiply}


def only_warns() -> bool:
    return {"warn", "ignore"}.issuperset(np.geterr().values())


@functools.cache
def _accepts(lowering: Function, count: int, *keywords: str) -> bool:
    try:
        inspect.signature(lowering).bind(*[None] * (2 + count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


class UntraceableError(BaseException):
    """The function must run eagerly. It is no `Exception`, so that the function cannot catch it."""


class Trace:
    """The record of one run."""

    def __init__(self, careful: bool, watched: dict[int, Any] | None = None) -> None:
        self.graph = Graph()
        self.watched = watched or {}  # the objects whose changes are noticed, by their ids
        self.products = 0
        self.careful = careful  # whether slopes may be infinite anywhere
        self.is_open = True
        self.guard: Node | None = None
        self.assumes_finite = False
        self.derivatives: list[Node] = []
        self.saw_non_finite = False
        self.checked: list[Node] = []  # results that may raise or change shape, so are computed even if unread
        self.thread = threading.get_ident()
        self.failure: str | None = None

    def give_up(self, reason: str) -> NoReturn:
        self.failure = self.failure or reason
        raise UntraceableError(reason)

    def refuse_raising(self) -> NoReturn:
        self.give_up("floating-point errors are set to raise, which compiled code does not")

    def require(self, condition: Node) -> None:
        """Later runs may go on only where `condition` holds."""
        self.guard = self.graph.add("guard", (condition, self.guard) if self.guard else (condition,), (), BOOL)

    def record(self, func: Function, args: tuple[Any, ...], kwargs: dict[str, Any], compute: Any = None) -> Any:
        """`func(*args, **kwargs)` as tracers."""
        if len(self.graph.nodes) > MAX_NODES:
            self.give_up(f"the trace is longer than {MAX_NODES:,} steps")
        found: list[Tracer] = []

        def example(x: Any) -> Any:
            if type(x) is not Tracer:
                if (
                    self.is_open
                    and hasattr(x, "__array__")
                    and type(x) is not np.ndarray
                    and not isinstance(x, (np.generic, type))
                ):
                    self.give_up(f"it computes with a {type(x).__name__}")
                return x
            found.append(x)
            return (
                x.example.copy()
                if func in _CONSUMING
                else read_only(x.example)
                if hasattr(func, "is_opaque")
                else x.example
            )

        examples = mapped(example, args)
        options = {name: mapped(example, x) for name, x in kwargs.items()}
        if not self.is_open or func in _FROM_SHAPE_ALONE:
            return (compute or func)(*examples, **options)
        if any(tracer.trace is not self for tracer in found):
            self.give_up("it uses an array from another trace")
        if threading.get_ident() != self.thread:
            self.give_up("it computes in other threads")
        is_watchful = not only_warns()
        if is_watchful and np.geterr() != WATCHFUL:
            self.refuse_raising()
        try:
            ans = (compute or func)(*examples, **options)
        except Exception as error:  # the function may catch it, and no guard would tell
            if not is_watchful:
                self.failure = f"{name_of(func)} raised {type(error).__name__}"
            raise
        # An integer may be an index or a count, and so may `where` with a mask alone.
        is_harmless = (func in _HARMLESS or isinstance(getattr(func, "__self__", func), np.ufunc)) and (
            all(tracer.dtype.kind in "fc" for tracer in found) if func is not np.where else len(args) == 3
        )
        if is_harmless and getattr(ans, "size", None) == 0:
            return ans
        node = self._lowered(func, ans, args, kwargs, found)
        if type(node) is tuple:
            return ans._make(Tracer(self, *pair) for pair in zip(node, ans, strict=True))
        return Tracer(self, node, ans) if node else self._called(func, ans, args, kwargs, is_harmless)

    def _lowered(self, func: Function, ans: Any, args: tuple[Any, ...], kwargs: dict[str, Any], found: Any) -> Any:
        lowering = lowerings.get(func)
        if (
            lowering is None
            or getattr(ans, "size", 1) == 0
            or getattr(ans[0] if isinstance(ans, tuple) else ans, "dtype", None) not in NATIVE
        ):
            return None
        for tracer in found:
            if tracer.node.dtype not in NATIVE or not tracer.node.size:
                return None
        if (kwargs or type(func) is not np.ufunc) and not _accepts(lowering, len(args), *kwargs):
            return None
        return lowering(self.graph, ans, *mapped(_node, args), **{name: mapped(_node, x) for name, x in kwargs.items()})

    def _called(
        self, func: Function, ans: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_harmless: bool
    ) -> Any:
        nodes: list[Node] = []

        def operand(x: Any) -> Any:
            if type(x) is Tracer:
                nodes.append(x.node)
            elif type(x) is np.ndarray and x.dtype.kind in "fciub":
                nodes.append(self.graph.constant(x))
            elif callable(x) and not isinstance(x, (type, np.ufunc)) and not hasattr(func, "is_opaque"):
                self.give_up(f"{name_of(func)} calls back into the function")
            else:  # the function may go on to change an object of its own
                return copy.deepcopy(x, dict(self.watched)) if hasattr(func, "is_opaque") else x
            return Operand(len(nodes) - 1, not isinstance(getattr(x, "example", x), np.ndarray))

        call = Call(
            func, mapped(operand, args), {name: mapped(operand, x) for name, x in kwargs.items()}, func in _CONSUMING
        )
        if hasattr(func, "is_opaque") and self.guard:  # a user's code must not run on a path that is not taken
            nodes.append(self.guard)
        is_repeatable = not call.consumes and not hasattr(func, "is_opaque")
        node = self.graph.add(
            "call",
            tuple(nodes),
            (),
            None,
            call,
            (func, _key((call.args, list(call.kwargs.items())))) if is_repeatable else None,
        )
        if func is compressed.csr_array:
            self.products += 1
            return Product(self, node, ans)

        def result(x: Any, path: tuple[int, ...]) -> Any:
            if isinstance(x, (tuple, list)):
                items = [result(item, (*path, i)) for i, item in enumerate(x)]
                return x._make(items) if hasattr(x, "_make") else type(x)(items)
            x = np.asarray(x)[()] if isinstance(x, (bool, int, float, complex)) else x
            if not (type(x) is np.ndarray or isinstance(x, np.generic)) or x.dtype.kind not in "fciub":
                self.give_up(f"{name_of(func)} returns a {type(x).__name__}")
            part = self.graph.add("result", (node,), x.shape, x.dtype, path)
            if not is_harmless:
                self.checked.append(part)
            return Tracer(self, part, x)

        return result(ans, ())

    def pin(self, tracer: Any) -> Array:
        """The example as a plain value, under a guard that later runs have the same."""
        example = tracer.example
        if self.is_open and not tracer.is_pinned:
            tracer.is_pinned = True
            if example.dtype == BOOL:
                same = ~(tracer ^ example)
            elif example.dtype in NATIVE and not np.isnan(example).any():
                same = np.equal(tracer, example)
                if example.dtype.kind == "f" and not example.all():  # zero has a sign
                    same &= np.copysign(1, tracer) == np.copysign(1, example)
            else:
                same = np.array_equal(tracer, example, equal_nan=True)
            if isinstance(same := np.all(same), Tracer):
                self.require(same.node)
        return example


def _key(item: Any) -> Any:
    """What makes two calls' constant arguments the same."""
    if isinstance(item, (tuple, list)):
        return type(item), *map(_key, item)
    return repr(item) if isinstance(item, (Operand, slice, int, float, complex, str, np.dtype)) else id(item)


def _node(x: Any) -> Any:
    return x.node if type(x) is Tracer else x


class Product:
    """A result that is no array, such as a sparse matrix. It can only be returned."""

    def __init__(self, trace: Trace, node: Node, example: Any) -> None:
        self.trace, self.node, self.example = trace, node, example

    def __getattr__(self, name: str) -> NoReturn:
        self.trace.give_up("it computes with a sparse Jacobian")


def _operator(ufunc: Any, compute: Function, reflected: bool = False) -> Function:
    def method(self: Tracer, other: Any) -> Any:
        if (isinstance(other, Box) and other._rank) or getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        return self._ufunc(ufunc, (other, self) if reflected else (self, other), {}, compute)

    return method


def _operators(ufunc: Any, compute: Function) -> tuple[Function, Function]:
    return _operator(ufunc, compute), _operator(ufunc, compute, reflected=True)


def _method(func: Any) -> Function:
    return lambda self, *args, **kwargs: func(self, *args, **kwargs)


class Tracer(Box):
    __slots__ = ("dtype", "example", "is_pinned", "is_weak", "node", "shape", "trace")
    __array_priority__ = 1000.0
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, trace: Trace, node: Node, example: Array, is_weak: bool = False) -> None:
        self.trace, self.node, self.example = trace, node, example
        self.shape, self.dtype = node.shape, node.dtype
        self.is_weak = is_weak  # it stands for a Python float, which does not widen float32
        self.is_pinned = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.node.size

    def __len__(self) -> int:
        return len(self.example)

    def __repr__(self) -> str:
        return repr(self.trace.pin(self))

    def __str__(self) -> str:
        return str(self.trace.pin(self))

    def _innermost(self) -> Array:
        return self.example

    def _all_finite(self) -> bool:
        """Yes if the example is. Should a later run differ, its derivatives show it and a guard fails."""
        if self.trace.careful or not kernels.all_finite(self.example):
            return False
        self.trace.assumes_finite = True
        return True

    def _call(self, func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func is np.asarray:
            return _gathered(args[0])
        if func is np.ndarray.__getitem__:
            return self._index(*args)
        if func is kernels.finished:
            self.trace.derivatives.append(self.node)
            self.trace.saw_non_finite |= not np.isfinite(self.example).all()
            return self
        source = func.__wrapped__  # type: ignore[attr-defined]
        if func in lowerings or func in _CONSUMING or hasattr(func, "is_opaque") or source in needing_numbers:
            return self.trace.record(func, args, kwargs)
        return source(*args, **kwargs)

    def __array_function__(self, func: Function, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(getattr(kind, "_rank", 0) for kind in types):
            return NotImplemented
        if func in _BY_THEIR_RULE and self.trace.is_open and type(rule := rules[func]).__name__ != "Custom":
            boxed = mapped(lambda x: wrap(x) if type(x) is Tracer else x, args)
            return mapped(value_of, evaluators[type(rule)](rule, func, boxed, kwargs))
        return self.trace.record(func, args, kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Box) and x._rank for x in inputs):
            return NotImplemented
        if "out" in kwargs or method == "at":
            return getattr(ufunc, method)(*[x.trace.pin(x) if type(x) is Tracer else x for x in inputs], **kwargs)
        if method != "__call__":
            return self.trace.record(getattr(ufunc, method), inputs, kwargs)
        return self._ufunc(ufunc, inputs, kwargs)

    def _ufunc(self, ufunc: Any, inputs: Any, kwargs: dict[str, Any], compute: Any = None) -> Any:
        if not any(type(x) is Tracer and x.is_weak for x in inputs):
            return self.trace.record(ufunc, inputs, kwargs, compute)
        strong = [x.dtype for x in inputs if hasattr(x, "dtype") and not getattr(x, "is_weak", False)]
        if (dtype := np.result_type(*strong, 1.0)) != F64:
            inputs = [x.astype(dtype) if getattr(x, "is_weak", False) else x for x in inputs]
        result = self.trace.record(ufunc, tuple(inputs), kwargs, compute)
        is_pythons = compute is not None or ufunc in (np.negative, np.positive, np.absolute)
        if type(result) is not Tracer or strong or result.shape or not is_pythons:
            return result
        if result.dtype == BOOL:  # Python's bool counts as a number, and NumPy's does not
            return bool(result)
        if result.dtype == F64:
            result.is_weak = True
            if compute is not None and ufunc not in _TOTAL_IN_PYTHON:  # where NumPy gives inf or NaN, Python does not
                self.trace.graph.assumed_finite.append(result.node)
        return result

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and self.trace.is_open and self.dtype in NATIVE and self.node.size:
            example, graph = self.example[key], self.trace.graph
            return Tracer(self.trace, graph.view(self.node.base, graph.labels(self.node)[key]), example)
        return self._index(self, key)

    def _index(self, array: Array, key: Any) -> Any:
        def plain(k: Any) -> Any:
            """A mask decides the shape of the result, so it must be known."""
            k = value_of(k)
            return k.trace.pin(k) if type(k) is Tracer and (k.dtype == BOOL or k.is_pinned) else k

        key = tuple(map(plain, key)) if type(key) is tuple else plain(key)
        is_traced = any(type(x) is Tracer for x in (array, *(key if type(key) is tuple else [key])))
        return self.trace.record(getitem, (array, key), {}) if is_traced else array[key]

    def reshape(self, *shape: Any) -> Any:
        return self.trace.record(np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})

    def transpose(self, *axes: Any) -> Any:
        return self.trace.record(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> Any:
        return self.trace.record(np.astype, (self, dtype), {}, lambda a, dtype: a.astype(dtype, order=order))  # type: ignore[arg-type]

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag, conj = property(_method(np.real)), property(_method(np.imag)), _method(np.conjugate)
    all, any, max, min, sum = map(_method, (np.all, np.any, np.max, np.min, np.sum))
    ravel, squeeze, swapaxes, take = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.take))

    __add__, __radd__ = _operators(np.add, operator.add)
    __sub__, __rsub__ = _operators(np.subtract, operator.sub)
    __mul__, __rmul__ = _operators(np.multiply, operator.mul)
    __truediv__, __rtruediv__ = _operators(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide, operator.floordiv)
    __mod__, __rmod__ = _operators(np.remainder, operator.mod)
    __matmul__, __rmatmul__ = _operators(np.matmul, operator.matmul)
    __and__, __rand__ = _operators(np.bitwise_and, operator.and_)
    __or__, __ror__ = _operators(np.bitwise_or, operator.or_)
    __lshift__, __rlshift__ = _operators(np.left_shift, operator.lshift)
    __rshift__, __rrshift__ = _operators(np.right_shift, operator.rshift)
    __xor__, __rxor__ = _operators(np.bitwise_xor, operator.xor)
    __lt__, __le__ = _operator(np.less, operator.lt), _operator(np.less_equal, operator.le)
    __gt__, __ge__ = _operator(np.greater, operator.gt), _operator(np.greater_equal, operator.ge)
    __eq__, __ne__ = _operator(np.equal, operator.eq), _operator(np.not_equal, operator.ne)  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(_method, (np.negative, np.positive, np.absolute, np.invert))
    _power, __rpow__ = _operators(np.power, operator.pow)

    def __pow__(self, exponent: Any) -> Any:
        is_root = type(exponent) is float and exponent == 0.5 and self.dtype.kind == "f" and not self.is_weak
        return np.sqrt(self) if is_root else self._power(exponent)

    # Reading a value ties the trace to it.

    def __bool__(self) -> bool:
        return bool(self.trace.pin(self if self.dtype == BOOL or not self.trace.is_open else np.not_equal(self, 0)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.trace.pin(self), dtype)

    def __float__(self) -> float:
        return float(self.trace.pin(self))

    def __complex__(self) -> complex:
        return complex(self.trace.pin(self))

    def __int__(self) -> int:
        return int(self.trace.pin(np.trunc(self) if self.dtype.kind == "f" and self.trace.is_open else self))

    def __index__(self) -> int:
        operator.index(self.example)
        return int(self)

    def item(self) -> Any:
        return self.trace.pin(self).item()


def _gathered(items: Any) -> Any:
    """`np.asarray` for nested lists with tracers in them."""
    if type(items) is np.ndarray and items.dtype.kind == "O":
        items = items.tolist()
    return np.stack([_gathered(item) for item in items]) if isinstance(items, (list, tuple)) else items
