"""The one room behind all doors: `apply` runs a NumPy function on DiffArrays by its rule."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from udiff import loops
from udiff.array import indexing, levels
from udiff.array.building import asarray, holds_numbers, quickly
from udiff.array.state import Carrier, as_value, borrow, read_only, wrap
from udiff.boxes import Array, Box, Function, as_array, as_operand, find_box, quiet, value_of
from udiff.errors import DroppedDerivativeError, NoRuleError
from udiff.rules import kinds
from udiff.rules.kinds import Composite, Constant, Elementwise, Formula, Refused, Rule, View, Written, name_of, rules
from udiff.rules.writing import require_casting
from udiff.tangents import zero
from udiff.tangents.reordering import once_wide

Args = tuple[Any, ...]
Keywords = dict[str, Any]
Evaluator = Callable[[Any, Function, Args, Keywords], Any]

ndarray = np.ndarray
_INERT = frozenset({float, int, str, bool, type(None), np.float64, slice})
_OBJECT = np.dtype(object)
_FROM_SCALARS = frozenset({np.array, np.asarray, np.stack})
_OF_SHAPE = (np.ndim, np.shape, np.size)

watchers: list[Any] = []
"""`watcher(proceed, func, args, kwargs)` runs around each operation; operators take no shortcut."""


def apply(func: Function, args: Args, kwargs: Keywords) -> Any:
    """`func(*args, **kwargs)` with derivatives."""
    if watchers:
        return watched(_apply, func, args, kwargs)
    if func in _FROM_SCALARS and len(args) == 1 and not kwargs and type(rules[func]) is Composite:
        if (result := quickly(func, args[0])) is not None:
            return result
    try:
        return _apply(func, args, kwargs)
    except ValueError as error:
        if "__array__ method not producing an array" not in str(error):
            raise
    return _apply(func, mapped(_unwrapped, args), {name: mapped(_unwrapped, x) for name, x in kwargs.items()})


def _unwrapped(item: Any) -> Any:
    """The array in a user's container, whose `__array__` may give a DiffArray. NumPy takes only its own."""
    is_container = hasattr(item, "__array__") and not isinstance(item, (ndarray, np.generic, Box, type))
    return item.__array__() if is_container else item


def watched(proceed: Function, func: Function, args: Args, kwargs: Keywords) -> Any:
    for watcher in tuple(watchers):
        proceed = _around(watcher, proceed)
    return proceed(func, args, kwargs)


def _around(watcher: Function, proceed: Function) -> Function:
    return lambda func, args, kwargs: watcher(proceed, func, args, kwargs)


def _apply(func: Function, args: Args, kwargs: Keywords) -> Any:
    rule = rules.get(func) or kinds.find(func)
    if isinstance(rule, Written) and (at := rule.parameters.out) is not None and len(args) > at:
        if args[at] is not None:
            return _apply_into(args[at], func, (*args[:at], None, *args[at + 1 :]), kwargs)
    elif isinstance(func, np.ufunc) and len(args) > func.nin:
        args, kwargs = args[: func.nin], {**kwargs, "out": args[func.nin :]}
    if kwargs:
        kwargs = {name: x for name, x in kwargs.items() if x is not np._NoValue}  # type: ignore[attr-defined]
        if func is np.concatenate and kwargs.get("dtype") is None and kwargs.get("casting") == "same_kind":
            kwargs = {name: x for name, x in kwargs.items() if name not in ("dtype", "casting")}  # Dask takes neither
        if "out" in kwargs:
            out = kwargs.pop("out")
            if out is not None and not (type(out) is tuple and all(target is None for target in out)):
                return _apply_into(out, func, args, kwargs)
        if "where" in kwargs and (isinstance(func, np.ufunc) or getattr(func, "__name__", "") in ("clip", "outer")):
            return _apply_into(None, func, args, kwargs)
    if type(rule) is View and args and isinstance(args[0], Carrier):
        return _view(rule, func, args, kwargs)
    if rule is not None and rule.always:
        # `creates` and callbacks can bring in a derivative that no argument shows.
        if not rule.creates and not any(map(callable, args)) and find_box((*args, *kwargs.values())) is None:
            return on_values(rule, func, args, kwargs)
    elif not (top_level(args) or (kwargs and top_level(kwargs.values()))):
        return on_values(rule, func, args, kwargs)
    return evaluators[type(rule)](rule, func, args, kwargs)


def top_level(items: Any) -> int:
    """The highest level of any DiffArray among `items`, or inside them."""
    top = 0
    for item in items:
        if isinstance(item, Carrier):
            level = (item._state or item._read())[2]
        elif type(item) in _INERT:
            continue
        elif isinstance(item, (list, tuple)):
            level = top_level(item)
        elif type(item) is ndarray:
            if item.dtype.kind != "O":
                continue
            level = top_level(item.flat)
        elif hasattr(item, "to_numpy") and not isinstance(item, type):  # pandas can hold objects too
            level = top_level((np.asarray(item),))
        else:
            continue
        if level > top:
            top = level
    return top


def split(array: Any, level: int) -> tuple[Array, Any]:
    """An argument as its value and its tangent at `level`; the value is safe to keep."""
    if not isinstance(array, Carrier):
        return array, None
    state = array._state or array._read()
    return state[:2] if state[2] == level else (as_value(state), None)


def mapped(func: Function, item: Any) -> Any:
    """`item` with `func` applied to whatever is not a list or a tuple."""
    if isinstance(item, (list, tuple)):
        items = [x if type(x) in _INERT else mapped(func, x) for x in item]
        return item._make(items) if hasattr(item, "_make") else tuple(items) if isinstance(item, tuple) else items
    return func(item)


def on_values(rule: Rule | None, func: Function, args: Args, kwargs: Keywords) -> Any:
    """Call `func` with no derivatives, and make DiffArrays of the results."""
    callers: list[Array] = []
    has_arrays = False

    def plain(item: Any) -> Any:
        nonlocal has_arrays
        if type(item) is ndarray and item.dtype.kind == "O" and find_box((item,)) is not None:
            item = as_array(item)
        if isinstance(item, Carrier):
            has_arrays = True
            if not item._is_callers:
                return read_only(item._value())
            item = item._value()
        if hasattr(item, "__array__") and not isinstance(item, (np.generic, Box)):
            callers.append(item)
        return item

    def adopted(result: Any) -> Any:
        if not holds_numbers(result):
            return result
        if isinstance(result, Box):
            return wrap(result)
        if result.dtype.kind not in "fc":
            if not result.shape or result.dtype.kind == "b" or (rule and rule.indexes):
                return result.copy() if type(result) is ndarray and not result.flags.writeable else result
            if not has_arrays and not (rule and rule.creates):
                return result
        if type(result) is not ndarray:
            return wrap(result) if has_arrays or not isinstance(result, np.generic) else result
        if func is np.broadcast_arrays and all(result is not a for a in callers):
            result = read_only(result)  # NumPy warns whoever asks if it is writeable
        is_shared = any(result is a or (not result.flags.owndata and np.may_share_memory(result, a)) for a in callers)
        return borrow(result) if is_shared or func is np.frombuffer else wrap(result)

    if func in _OF_SHAPE and args and isinstance(args[0], (list, tuple)):  # NumPy would convert each item
        args = (as_array(args[0]) if find_box(args[0]) is not None else args[0], *args[1:])
    values = mapped(plain, args)
    return mapped(adopted, func(*values, **{name: mapped(plain, x) for name, x in kwargs.items()}))


def _apply_into(out: Any, func: Function, args: Args, kwargs: Keywords) -> Any:
    """`out=` and a ufunc's `where=`: compute, then write."""
    targets = out if type(out) is tuple else (out,)
    if find_box((*args, *targets, *kwargs.values())) is None:
        return func(*args, **kwargs) if out is None else func(*args, **kwargs, out=out)
    kwargs = dict(kwargs)
    is_elementwise = isinstance(func, np.ufunc) or func.__name__ in ("clip", "outer")
    where = kwargs.pop("where", True) if is_elementwise else True
    # Elements that `where` leaves out must give no warning.
    results = _apply(func, args, kwargs) if where is True else quiet().run(_apply, func, args, kwargs)
    results = [as_array(x) for x in (results if type(results) is tuple else (results,))]
    targets += (None,) * (len(results) - len(targets))
    for target, result in zip(targets, results, strict=True):
        if target is not None:
            _check_target(target, result, func, is_elementwise, kwargs.get("casting", "same_kind"))
    written = []
    for target, result in zip(targets, results, strict=True):
        if where is not True:
            result = np.where(where, result, np.zeros((), result.dtype) if target is None else target)
        if target is not None:
            target[...] = result if isinstance(target, Carrier) else np.asarray(value_of(result))
        written.append(result if target is None else target)
    return written[0] if len(written) == 1 else tuple(written)


def _check_target(target: Any, result: Array, func: Function, is_elementwise: bool, casting: str) -> None:
    if not isinstance(target, (ndarray, Carrier)) or type(target) is Carrier.scalar_type:
        raise TypeError("return arrays must be of ArrayType")
    if isinstance(target, ndarray) and isinstance(result, Carrier) and result._has_derivative():
        raise DroppedDerivativeError(
            "A plain ndarray cannot hold a derivative. Write a = a + b for a += b, or make the array "
            "with udiff.numpy or unumpy under the backend, or with np.zeros_like(x)."
        )
    if (np.broadcast_shapes(result.shape, target.shape) if is_elementwise else result.shape) != target.shape:
        raise ValueError(f"output operand with shape {target.shape} doesn't match the result's shape {result.shape}")
    if is_elementwise:
        require_casting(result, target.dtype, casting, f"ufunc {func.__name__!r} output")


def attach(ans: Any, tangent: Any, level: int) -> Any:
    """A rule's result as the caller gets it."""
    if isinstance(ans, (tuple, list)):
        parts = [attach(a, t, level) for a, t in zip(ans, tangent or [None] * len(ans), strict=True)]
        return ans._make(parts) if hasattr(ans, "_make") else type(ans)(parts)
    if not hasattr(ans, "dtype"):
        return ans
    if ans.dtype.kind not in "fc":
        return wrap(ans) if isinstance(ans, Box) or (ans.shape and ans.dtype.kind in "iu") else ans
    if tangent is None or tangent.is_zero:
        return wrap(ans)
    tangent = once_wide(tangent, ans)
    return wrap(ans, tangent if tangent.shape == ans.shape else tangent.broadcast_to(ans.shape), level)


def _elementwise(rule: Elementwise, func: Function, args: Args, kwargs: Keywords) -> Any:
    operands = [as_operand(x) for x in args]
    level = top_level(operands)
    values, tangents = zip(*[split(x, level) for x in operands], strict=True)
    ans = func(*values, **kwargs)
    if getattr(ans, "dtype", _OBJECT).kind not in "fc":
        return _discrete(ans, func)
    return attach(ans, quiet().run(rule.push, ans, values, tangents), level)


def _discrete(ans: Any, func: Function) -> Any:
    if getattr(ans, "dtype", _OBJECT).kind not in "biu":
        raise NoRuleError(
            f"{name_of(func)} gave a result that is not an array of numbers, which cannot hold a derivative."
        )
    return attach(ans, None, 0)


def _check_signature(rule: Written, func: Function, args: Args, kwargs: Keywords) -> None:
    parameters = rule.parameters
    knows_keywords = not kwargs or parameters.keywords is None or kwargs.keys() <= parameters.keywords
    if not knows_keywords or (len(args) > len(parameters.positional) and not parameters.rest):
        on_values(rule, func, args, kwargs)  # NumPy's own error comes first
        unknown = [name for name in kwargs if not knows_keywords and name not in parameters.keywords]  # type: ignore[operator]
        what = f"the keyword {unknown[0]!r}" if unknown else f"{len(args)} positional arguments"
        raise NoRuleError(f"{name_of(func)} has no rule for {what}. Leave it out, or add a rule with udiff.defjvp.")


def _bound(rule: Written, func: Function, args: Args, kwargs: Keywords) -> tuple[list[Any], Keywords]:
    _check_signature(rule, func, args, kwargs)
    return rule.parameters.convert(args, kwargs)


def _formula(rule: Formula, func: Function, args: Args, kwargs: Keywords) -> Any:
    parameters = rule.parameters
    if parameters.has_one_array(len(args), *kwargs) and isinstance(args[0], Carrier):  # the usual reduction
        value, tangent, level = args[0]._state or args[0]._read()
        if level and _INERT.issuperset(map(type, (*args[1:], *kwargs.values()))):
            own = {**parameters.no_tangents, parameters.tangents[parameters.positional[0]]: tangent}
            return _evaluate(rule, func, [value, *args[1:]], kwargs, own, level)
    values, options = _bound(rule, func, args, kwargs)
    slots: list[tuple[Any, Any, str]] = []  # where each differentiable argument stands, and its tangent's name
    holder: Any
    for holder, keys, names in (
        (values, range(len(values)), parameters.names(len(values))),
        (options, options, options),
    ):
        for key, name in zip(keys, names):  # noqa: B905
            if name in parameters.tangents:
                slots.append((holder, key, parameters.tangents[name]))
            elif type(holder[key]) not in _INERT:
                holder[key] = _fixed(holder[key], name, func)
    level = top_level([holder[key] for holder, key, _ in slots])
    if not level:
        return on_values(rule, func, tuple(values), options)
    tangents: Keywords = parameters.no_tangents.copy()
    for holder, key, name in slots:
        item = holder[key]
        if type(item) is list:
            holder[key], tangents[name] = map(list, zip(*[split(x, level) for x in item], strict=True))
        elif item is not None:
            holder[key], tangent = split(item, level)
            tangents[name] = tangent or zero(getattr(item, "shape", ()))
    return _evaluate(rule, func, values, options, tangents, level)


def _evaluate(
    rule: Formula, func: Function, values: list[Any], options: Keywords, tangents: Keywords, level: int
) -> Any:
    if rule.computes_value:
        ans, tangent = quiet().run(rule.body, *values, **options, **tangents)
        return attach(ans, tangent, level)
    ans = loops.QUICKER.get(func, func)(*values, **options)
    if not isinstance(ans, (tuple, list)) and getattr(ans, "dtype", _OBJECT).kind not in "fc":
        if func in (np.equal, np.not_equal) and level % levels.FRAME != levels.UNKNOWN and levels.is_open(level):
            rule.body(ans, *values, **options, **tangents)
        return _discrete(ans, func)
    return attach(ans, quiet().run(rule.body, ans, *values, **options, **tangents), level)


def _fixed(item: Any, name: str, func: Function) -> Any:
    """An argument that is not differentiated."""

    def plain(x: Any) -> Any:
        if isinstance(x, Carrier) and name != "condition" and x._has_derivative():
            raise NoRuleError(
                f"{name_of(func)} has no derivative in its argument {name or '*args'!r}. "
                "Wrap that in udiff.stop_gradient to hold it constant."
            )
        return value_of(x)

    return mapped(plain, item)


def _composite(rule: Composite, func: Function, args: Args, kwargs: Keywords) -> Any:
    if rule.always and rule.parameters.rest and any(map(_is_unusual, args)) and not top_level(args):
        return on_values(rule, func, args, kwargs)
    values, options = _bound(rule, func, args, kwargs)
    result = rule.body(*values, **options)
    return result if rule.always else mapped(detached, result)


def _is_unusual(item: Any) -> bool:
    """What rules do not take, but plotting code broadcasts along with its numbers."""
    return item is None or (isinstance(item, ndarray) and type(item) is not ndarray)


def detached(result: Any) -> Any:
    """A composite's result as a new array, even where its last step gave a view."""
    if isinstance(result, Box):
        return wrap(result)
    return wrap(result.copy()) if holds_numbers(result) and result.dtype.kind in "fc" else result


def _view(rule: View, func: Function, args: Args, kwargs: Keywords) -> Any:
    if not args:  # the array came by keyword
        first = next(iter(inspect.signature(func).parameters))
        kwargs = dict(kwargs)
        args = (kwargs.pop(first),)
    if not isinstance(args[0], Carrier):
        if find_box(args[:1]) is None:
            return on_values(rule, func, args, kwargs)
        args = (asarray(args[0]), *args[1:])
    _check_signature(rule, func, args, kwargs)
    return indexing.view(args[0], rule.body(*args, **kwargs))


def _refuse(rule: Refused | None, func: Function, args: Args, kwargs: Keywords) -> Any:
    arrays: list[Carrier] = []
    mapped(lambda x: arrays.append(as_array(x)) if find_box((x,)) is not None else None, [args, list(kwargs.values())])
    if any(isinstance(array, Carrier) and array._has_derivative() for array in arrays):
        advice = (
            rule.advice if rule else "Give it one with udiff.defjvp, or pass udiff.stop_gradient(x) to hold x constant."
        )
        raise NoRuleError(f"{name_of(func)} has no differentiation rule. {advice}")
    # Nothing is lost, but what was unknown about the arguments is unknown about the result.
    result = on_values(rule, func, args, kwargs)
    states = [array._state or array._read() for array in arrays if isinstance(array, Carrier)]
    marked = [state for state in states if state[2] % levels.FRAME == levels.UNKNOWN]
    known = {start: 0 for _, marks, _ in marked for start in levels.known_orders(marks)}

    def mark(x: Any) -> Any:
        is_float = isinstance(x, Carrier) and x.dtype.kind in "fc"
        return wrap(x, levels.marks_for(known, x.shape), marked[0][2]) if is_float and known else x

    return mapped(mark, result)


evaluators: dict[type, Evaluator] = {
    Elementwise: _elementwise,
    Formula: _formula,
    Composite: _composite,
    View: _view,
    Constant: on_values,
    Refused: _refuse,
    type(None): _refuse,
}
"""How each kind of rule is run. Higher layers add their own kinds."""
