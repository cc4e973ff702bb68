"""Rules written by users.

A user's rule gets its tangent as a DiffArray whose value is zero, so every linear function of
NumPy works on it, in any storage. If the rule passes it to code that needs real numbers, it is
run again on plain arrays, a direction at a time.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff.array import levels
from udiff.array.dispatch import Args, Keywords, attach, evaluators, mapped, on_values, split, top_level
from udiff.array.state import Carrier, as_value, read_only, wrap
from udiff.boxes import Array, Box, Function, as_array, find_box, frozen, innermost, overridable, quiet, value_of
from udiff.doors.unumpy_names import numpy_callable
from udiff.errors import NoRuleError
from udiff.rules import kinds
from udiff.rules.kinds import Constant, Rule, name_of, named
from udiff.tangents import Tangent, from_data, merging, parts, zero
from udiff.tangents.basis import union


@dataclass(eq=False)
class Custom(Rule):
    """`push(func, ans, values, tangents, kwargs)`; an argument that is constant has no tangent."""

    push: Function


class Registry(Mapping[Any, Rule]):
    """The read-only mapping from a NumPy callable to its rule."""

    def __getitem__(self, func: Any) -> Rule:
        rule = kinds.find(numpy_callable(func))
        if rule is None:
            raise KeyError(func)
        return rule

    def __iter__(self) -> Iterator[Any]:
        return iter(kinds.rules)

    def __len__(self) -> int:
        return len(kinds.rules)


registry = Registry()


def primitive(func: Function) -> Function:
    """Make a Python function take a rule. It is then called with plain values only."""
    is_opaque = overridable(functools.wraps(func)(lambda *args, **kwargs: mapped(_plain_result, func(*args, **kwargs))))
    vars(is_opaque)["is_opaque"] = True
    return is_opaque


def _plain_result(result: Any) -> Any:
    if isinstance(result, Carrier):
        if result._has_derivative():
            raise NoRuleError("A primitive used a DiffArray that was not among its arguments. Pass it as one.")
        return frozen(result._value())
    return result


def stop_gradient(x: Any) -> Any:
    """`x` as a constant: the same value, with no derivative. Containers are searched for arrays."""
    import optree

    def cut(leaf: Any) -> Any:
        return leaf if find_box((leaf,)) is None else wrap(value_of(frozen(as_array(leaf))))

    return optree.tree_map(cut, x)


def _register(func: Any, push: Function) -> None:
    func = numpy_callable(func)
    is_reachable = isinstance(func, np.ufunc) or hasattr(func, "_implementation") or hasattr(func, "is_opaque")
    if not is_reachable and kinds.find(func) is None and not name_of(func).startswith("numpy"):
        raise TypeError(
            f"udiff never sees calls of {name_of(func)}. Wrap it with udiff.primitive first, and give that the rule."
        )
    kinds.register(Custom(push), func)


def register_diff(func: Any, rule: Function) -> None:
    """Set the rule of `func`. It gets each array argument as a `(value, tangent)` pair.

    Examples
    --------
    `register_diff(np.sin, lambda x: x[1] * np.cos(x[0]))`
    """

    def push(func: Function, ans: Any, values: Args, tangents: Sequence[Any], kwargs: Keywords) -> Any:
        def paired(value: Any, tangent: Any) -> Any:
            if isinstance(tangent, list):
                return [paired(*pair) for pair in zip(value, tangent, strict=True)]
            is_array = hasattr(value, "dtype") or isinstance(value, (float, complex)) or isinstance(func, np.ufunc)
            return (value, np.zeros(np.shape(value))[()] if tangent is None else tangent) if is_array else value

        return rule(*map(paired, values, tangents), **kwargs)

    _register(func, push)


def defjvp_argnum(func: Any, rule: Function) -> None:
    """Set one rule for all arguments: `rule(argnum, ans, args, kwargs)` gives `lambda g: ...`."""

    def push(func: Function, ans: Any, values: Args, tangents: Sequence[Any], kwargs: Keywords) -> Any:
        linear_maps = [(rule(i, ans, values, kwargs), g) for i, g in enumerate(tangents) if g is not None]
        shares = [linear_map(g) for linear_map, g in linear_maps if linear_map is not None]
        return functools.reduce(_added, shares) if shares else None

    _register(func, push)


def _added(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    return tuple(map(_added, a, b)) if isinstance(a, (tuple, list)) else a + b


def defjvp(func: Any, *rules: Any, argnums: Sequence[int] | None = None) -> None:
    """Set a rule for each argument of `func`.

    Each is `lambda ans, *args: lambda g: ...`, or `"same"` if `func` is linear in that argument,
    or None if the derivative in it is zero. `argnums` says which arguments they are for.
    """
    for rule in rules:
        if not (rule is None or callable(rule) or rule == "same"):
            raise TypeError(f'A rule is a function, "same" or None, not {rule!r}.')
    by_position = dict(zip(range(len(rules)) if argnums is None else argnums, rules, strict=True))

    def for_argument(argnum: int, ans: Any, args: Args, kwargs: Keywords) -> Any:
        if argnum not in by_position:
            raise NoRuleError(
                f"{name_of(func)} has no rule for its argument {argnum}. Give defjvp one, or None if it is zero."
            )
        rule = by_position[argnum]
        return _same(func, argnum, args, kwargs) if rule == "same" else rule and rule(ans, *args, **kwargs)

    defjvp_argnum(func, for_argument)


def def_linear(func: Any) -> None:
    """Declare `func` linear in each of its arguments separately."""
    defjvp_argnum(func, lambda argnum, ans, args, kwargs: _same(func, argnum, args, kwargs))


class _NeedsNumbers(TypeError):
    """The rule cannot be run on all directions at once."""


def _same(func: Any, argnum: int, args: Args, kwargs: Keywords) -> Function:
    def apply_to(g: Any) -> Any:
        if _is_stand_in(g):  # its rule is the one being run
            raise _NeedsNumbers
        return numpy_callable(func)(*args[:argnum], g, *args[argnum + 1 :], **kwargs)

    return apply_to


def _is_stand_in(g: Any) -> bool:
    return any(map(_is_stand_in, g)) if isinstance(g, list) else getattr(g, "_stands_in", False)


def _custom(rule: Custom, func: Function, args: Args, kwargs: Keywords) -> Any:
    args, kwargs = _positional(func, args, kwargs)
    if top_level(kwargs.values()):
        raise NoRuleError(
            f"The rule of {name_of(func)} differentiates positional arguments only. Pass DiffArrays by position."
        )
    level = top_level(args)
    values, tangents = zip(*[_split(x, level, func) for x in args], strict=True)
    kwargs = {name: mapped(value_of, x) for name, x in kwargs.items()}
    ans = _own(func(*_guarded(values), **kwargs))

    def push(stand_ins: Sequence[Any]) -> list[Any]:
        result = rule.push(func, _guarded(ans), _guarded(values), stand_ins, kwargs)
        return list(result or [None] * len(ans)) if isinstance(ans, (tuple, list)) else [result]

    outer, levels.current.stand_ins = levels.current.stand_ins, (*levels.current.stand_ins, level)
    try:
        pushed = [
            _tangent_of(x, level) for x in quiet().run(push, mapped(lambda t: t and _stand_in(t, level), tangents))
        ]
    except (TypeError, AttributeError, ValueError):
        pushed = quiet().run(_by_direction, push, tangents)
    finally:
        levels.current.stand_ins = outer
    for tangent, result in zip(pushed, ans if isinstance(ans, (tuple, list)) else [ans], strict=True):
        if tangent is not None and (
            tangent.ndim > result.ndim
            or any(n not in (1, m) for n, m in zip(tangent.shape[::-1], result.shape[::-1], strict=False))
        ):
            raise ValueError(
                f"The rule of {name_of(func)} gave a tangent of shape {tangent.shape} for a result of "
                f"shape {result.shape}. A tangent has the shape of its value."
            )
    return attach(ans, pushed if isinstance(ans, (tuple, list)) else pushed[0], level)


def _positional(func: Function, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
    if not top_level(kwargs.values()):
        return args, kwargs
    bound = inspect.signature(func).bind(*args, **kwargs)
    return bound.args, bound.kwargs


def _split(x: Any, level: int, func: Function) -> tuple[Any, Any]:
    if find_box((x,)) is None:
        return (as_array(x) if isinstance(func, np.ufunc) and isinstance(x, (list, tuple)) else x), None
    if isinstance(x, (list, tuple)) and any(np.ndim(item) for item in x) and not isinstance(func, np.ufunc):
        pairs = [split(as_array(item), level) for item in x]
        return [value for value, _ in pairs], [t or zero(np.shape(value)) for value, t in pairs]
    return split(as_array(x), level)


def _own(result: Any) -> Any:
    """A primitive's results as arrays that it cannot change later, as it might a reused buffer."""
    if isinstance(result, tuple):
        return result._make(map(_own, result)) if hasattr(result, "_make") else tuple(map(_own, result))
    return np.asarray(result)[()] if np.isscalar(result) else _settled(as_array(result))


def _guarded(values: Any) -> Any:
    """User code may not change the values that tangents still refer to."""
    return mapped(lambda x: x._frozen() if isinstance(x, Box) else read_only(x), values)


def _stand_in(tangent: Tangent, level: int) -> Any:
    kinds_held = [a.dtype for a in tangent.numbers()]
    g = wrap(np.zeros(tangent.shape, np.result_type(np.float64, *kinds_held))[()], tangent, level)
    g._stands_in = True
    return g


def _tangent_of(result: Any, level: int) -> Tangent | None:
    if result is None:
        return None
    value, tangent = split(as_array(result), level)
    value = innermost(value)
    if isinstance(value, (np.ndarray, np.generic)) and np.any((value != 0) & np.isfinite(value)):
        raise ArithmeticError(
            "A rule must be linear in its tangent, but this one does not give zero for a zero tangent."
        )
    return tangent


def _by_direction(push: Function, tangents: Sequence[Any]) -> list[Tangent | None]:
    flat = [t for item in tangents for t in (item if isinstance(item, list) else [item]) if t]
    basis = union(merging.as_dense(t.stored()).basis for t in flat)
    data = {id(t): parts.full(t.stored().data(basis), t.shape) for t in flat}

    def along(k: int) -> list[Any]:
        directions = mapped(lambda t: t and frozen(data[id(t)][k]), tangents)
        return [x if x is None else _settled(as_array(x)) for x in push(directions)]

    def gathered(rows: Sequence[Any]) -> Tangent | None:
        model = next((row for row in rows if row is not None), None)  # a rule may give None for some directions
        if model is None:
            return None
        return from_data(_settled(np.stack([np.zeros(model.shape) if row is None else row for row in rows])), basis)

    return [*map(gathered, zip(*map(along, range(basis.size)), strict=True))]


def _settled(x: Array) -> Array:
    return as_value(x._own_state()) if isinstance(x, Carrier) else frozen(x)


def _constant(rule: Constant, func: Function, args: Args, kwargs: Keywords) -> Any:
    """A test or a step on a stand-in would see its value, zero, and not the tangent."""
    if (
        levels.current.stand_ins
        and not rule.creates
        and func not in _OF_THE_TYPE
        and top_level(args) in levels.current.stand_ins
    ):
        raise _NeedsNumbers
    return on_values(rule, func, args, kwargs)


_OF_THE_TYPE = set(named("can_cast iscomplexobj isrealobj isscalar ndim result_type shape size"))
evaluators[Custom], evaluators[Constant] = _custom, _constant
