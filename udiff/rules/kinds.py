"""The registry, and the kinds of rule that it holds.

Annotations on a rule's parameters say how arguments are converted before it runs: `Array` makes
lists and numbers into arrays, `Operand` does so but leaves Python's numbers alone, and `Arrays`
converts each item of a sequence. Modules of rules must postpone annotations for this to work.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from udiff import loops
from udiff.boxes import Array, Function, as_array, as_operand, frozen
from udiff.tangents import Slope, Tangent

Operand: TypeAlias = Any
Arrays: TypeAlias = Any
F = TypeVar("F", bound=Function)

ndarray = np.ndarray
_NUMBERS = frozenset({float, int, np.float64, complex, bool})
_CONVERTERS: dict[str, Function] = {
    "Array": lambda x: x if x is None else as_array(x),
    "Operand": as_operand,
    "Arrays": lambda items: [as_array(item) for item in items],
}


class Rule:
    """How one function is differentiated."""

    always = False  # whether it runs even when no argument carries a derivative
    creates = False  # whether even integer results become DiffArrays, to be written into
    indexes = False  # whether integer results stay plain ndarrays


rules: dict[Any, Rule] = {}
version = [0]
"""How often a rule has been replaced."""
finders: list[Callable[[Any], Rule | None]] = []
"""Asked in turn about a function that has no entry, for rules that are made or loaded on demand."""


def find(func: Any) -> Rule | None:
    rule = rules.get(func)
    return rule or next(filter(None, (finder(func) for finder in finders)), None)


def name_of(func: Any) -> str:
    owner = getattr(func, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{name_of(owner)}.{func.__name__}"
    name, module = getattr(func, "__name__", repr(func)), getattr(func, "__module__", None) or ""
    return f"{module}.{name}" if module.startswith(("numpy", "scipy")) else name


class Elementwise(Rule):
    """A slope for each argument: `partial(ans, *args)`, or None where it is zero.

    `finish(tangent, ans, *args)` is a last step on their sum.
    """

    def __init__(self, *partials: Function | None, finish: Function | None = None) -> None:
        self.partials = partials
        self.finish = finish

    def push(self, ans: Array, values: Any, tangents: Any) -> Tangent | None:
        if len(values) == 2:
            return self.push_two(ans, *values, *tangents)
        if len(values) == 1:
            return self.push_one(ans, values[0], tangents[0])
        values = [_widened(x, ans) for x in values]
        shares = [
            tangent.scale(_owned(partial(ans, *values), values), ans.shape)
            for partial, tangent in zip(self.partials, tangents, strict=True)
            if partial and tangent
        ]
        return sum(shares[1:], shares[0]) if shares else None

    def push_one(self, ans: Array, x: Array, dx: Tangent) -> Tangent:
        partial: Any = self.partials[0]
        is_large = type(x) is ndarray and x.size >= loops.SHARED
        tangent = dx.scale(_shared_slope(partial, ans, x) if is_large else partial(ans, x), dx.shape)
        return self.finish(tangent, ans, x) if self.finish else tangent

    def push_two(self, ans: Array, x: Array, y: Array, dx: Any, dy: Any) -> Tangent | None:
        by_x, by_y = self.partials
        if type(x) not in _NUMBERS and x.dtype is not ans.dtype:
            x = _widened(x, ans)
        if type(y) not in _NUMBERS and y.dtype is not ans.dtype:
            y = _widened(y, ans)
        if dx and by_x and dy and by_y:
            tangent = dx.combine(by_x(ans, x, y), dy, by_y(ans, x, y), ans.shape)
        else:
            if dx and by_x:
                slope, tangent, constant = by_x(ans, x, y), dx, y
            elif dy and by_y:
                slope, tangent, constant = by_y(ans, x, y), dy, x
            else:
                return None
            if slope is constant and type(slope) not in _NUMBERS:
                slope = frozen(slope)
            tangent = tangent.scale(slope, ans.shape)
        return self.finish(tangent, ans, x, y) if self.finish else tangent


def _shared_slope(partial: Function, ans: Array, x: Array) -> Slope:
    """`partial(ans, x)` by all threads, unless a trial on one element shows that it computes nothing."""

    def parts(ans: Array, x: Array) -> Any:
        slope = partial(ans, x)
        return slope if type(slope) is tuple else (1.0, slope, False)

    if not (loops.is_shareable(x) and loops.is_shareable(ans)):
        return partial(ans, x)
    first = ans.reshape(-1)[:1], x.reshape(-1)[:1]
    weight, factor, steep = parts(*first)
    if (
        type(factor) is not np.ndarray
        or factor.dtype != float
        or type(steep) is not bool
        or any(factor is a for a in first)
    ):
        return partial(ans, x)
    return weight, loops.shared_formula(lambda ans, x: parts(ans, x)[1], ans, x), steep


def _widened(x: Array, ans: Array) -> Array:
    """Slopes are computed at the precision of the result, whatever an operand's own."""
    return x if type(x) in _NUMBERS or x.dtype == ans.dtype else x.astype(np.result_type(x.dtype, ans.dtype))


def _owned(slope: Slope, values: Any) -> Slope:
    return frozen(slope) if any(slope is x for x in values) else slope


class Parameters:
    """What a rule's signature says about the arguments of the function that it serves."""

    def __init__(self, body: Function, skip: int) -> None:
        listed = list(inspect.signature(body).parameters.values())[skip:]
        names = {p.name for p in listed}
        self.tangents = {p.name[1:]: p.name for p in listed if p.kind is p.KEYWORD_ONLY and p.annotation == "Tangent"}
        self.no_tangents: dict[str, Any] = dict.fromkeys(self.tangents.values())
        self.positional = [p.name for p in listed if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.converters = {p.name: _CONVERTERS[p.annotation] for p in listed if p.annotation in _CONVERTERS}
        self.rest = next((p.name for p in listed if p.kind is p.VAR_POSITIONAL), None)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in listed)
        self.keywords = None if takes_any else names - {*self.tangents.values()}
        self.out = self.positional.index("out") if "out" in self.positional else None

    def names(self, count: int) -> list[str]:
        """The names of at least `count` positional arguments."""
        missing = count - len(self.positional)
        return self.positional + [self.rest or ""] * missing if missing > 0 else self.positional

    @functools.cache  # noqa: B019  # rules live as long as the process
    def has_one_array(self, count: int, *keywords: str) -> bool:
        """Whether a call of this form has a differentiable array first, and after it only known options."""
        if not 0 < count <= len(self.positional) or not {*keywords} <= (self.keywords or set()):
            return False
        first, *rest = self.positional[:count]
        is_array = first in self.tangents and self.converters.get(first) in (_CONVERTERS["Array"], as_operand)
        return is_array and not any(name in self.tangents or name in self.converters for name in (*rest, *keywords))

    def convert(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        converters, values, options = self.converters, list(args), dict(kwargs)
        for i, name in zip(range(len(args)), self.names(len(args))):  # noqa: B905
            if name in converters:
                values[i] = converters[name](args[i])
        for name in kwargs:
            if name in converters:
                options[name] = converters[name](kwargs[name])
        return values, options


@dataclass(eq=False)
class Written(Rule):
    """A rule whose body has the signature of the function that it serves."""

    body: Function

    @functools.cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.body, 0)


@dataclass(eq=False)
class Formula(Written):
    """`body(ans, a, b, ..., *, da: Tangent, db: Tangent)` gives the tangent of `ans`.

    It gives a tuple for a tuple of results, with None for those that are constant. A constant
    argument has a zero tangent, and an omitted one None. With `computes_value`, there is no `ans`
    parameter and the body returns `(ans, tangent)`, so that both can share work.
    """

    computes_value: bool = False

    @functools.cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.body, 0 if self.computes_value else 1)


@dataclass(eq=False)
class Composite(Written):
    """`body` computes the function from others that have rules.

    `always` is for functions that write in place, return views or call back into user code: it
    runs on constant DiffArrays too, and its result is handed over as it is.
    """

    always: bool = False
    creates: bool = False


class Step(NamedTuple):
    """How a view is taken from its base."""

    of_value: Function
    of_tangent: Function | None = None  # None: the same function works on both
    writeable: bool = True
    by_position: bool = True  # whether it only picks elements
    may_copy: bool = False  # whether NumPy decides from the memory layout
    key: tuple[Any, ...] | None = None  # the index, if that is all that the step is


@dataclass(eq=False)
class View(Written):
    """`body(a, ...)` gives the `Step` from `a` to the result."""

    always = True


@dataclass(eq=False)
class Constant(Rule):
    """The derivative is zero wherever it exists."""

    creates: bool = False
    indexes: bool = False


@dataclass(eq=False)
class Reused(Rule):
    """NumPy's own Python source runs, with its conversions replaced by ones that keep derivatives."""

    always: bool = False
    creates: bool = False


@dataclass(eq=False)
class Refused(Rule):
    """No derivative is offered; `advice` says what to do."""

    advice: str


def register(rule: Rule, *funcs: Any) -> None:
    version[0] += any(func in rules for func in funcs)
    rules.update(dict.fromkeys(funcs, rule))


def _registering(kind: Function, funcs: tuple[Any, ...], **options: Any) -> Callable[[F], F]:
    def decorate(body: F) -> F:
        register(kind(body, **options), *funcs)
        return body

    return decorate


def elementwise(func: Any, *partials: Function | None, finish: Function | None = None) -> None:
    register(Elementwise(*partials, finish=finish), func)


def formula(*funcs: Any, computes_value: bool = False) -> Callable[[F], F]:
    return _registering(Formula, funcs, computes_value=computes_value)


def composite(*funcs: Any, always: bool = False, creates: bool = False) -> Callable[[F], F]:
    return _registering(Composite, funcs, always=always, creates=creates)


def view(*funcs: Any) -> Callable[[F], F]:
    return _registering(View, funcs)


def named(names: str, module: Any = np) -> list[Any]:
    """The functions of a module with these names, less those that its version lacks."""
    return [getattr(module, name) for name in names.split() if name in vars(module)]
