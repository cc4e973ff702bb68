"""How the slopes of special functions are declared. A rule that a user gave earlier is kept."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy.special import _ufuncs as sp  # the public names are not ufuncs under SCIPY_ARRAY_API

from udiff import tangents
from udiff.boxes import Array, Function, frozen, possibly, value_of
from udiff.rules.kinds import Elementwise, Formula, Operand, Rule, named, rules
from udiff.tangents import Tangent

__all__ = ["declare", "either", "inverse", "negated", "slope", "slopes", "sp"]

Partials = dict[str, Function]


def declare(names: str, rule: Rule) -> None:
    for func in named(names, sp):
        rules.setdefault(func, rule)


def slope(names: str, partial: Function) -> None:
    """For functions of one argument with one result: `partial(ans, x)`."""
    declare(names, Elementwise(partial))


def slopes(names: str, **partials: Function) -> Partials:
    """`partial(ans, *args)` for each argument that has a derivative; any other is refused if it moves.

    A partial gives a slope, or a function of the tangent where it is not holomorphic, or a list
    of these for several results.
    """
    arguments = _arguments(partials)

    def body(ans: Any, *values: Operand, **given: Tangent) -> Any:
        results = ans if isinstance(ans, tuple) else (ans,)
        operands = [_operand(x, results[0], name in partials) for name, x in zip(arguments, values, strict=True)]
        shares = []
        for name, partial in partials.items():
            if not (tangent := given["d" + name]).is_zero:
                found = partial(ans, *operands)
                shares.append([_share(tangent, s, results[0]) for s in (found if type(found) is list else [found])])
        if not shares:
            return None
        totals = [tangents.total(column) for column in zip(*shares, strict=True)]
        return totals if isinstance(ans, tuple) else totals[0]

    parameter = inspect.Parameter
    vars(body)["__signature__"] = inspect.Signature(
        [parameter(name, parameter.POSITIONAL_ONLY, annotation="Operand") for name in ("ans", *arguments)]
        + [parameter("d" + name, parameter.KEYWORD_ONLY, annotation="Tangent") for name in partials]
    )
    declare(names, Formula(body))
    return partials


def _arguments(partials: Partials) -> list[str]:
    return list(inspect.signature(next(iter(partials.values()))).parameters)[1:]


def _operand(x: Operand, ans: Array, is_continuous: bool) -> Array:
    """At the precision of the result, and with NumPy's arithmetic. Integer orders stay integers."""
    x = x if hasattr(x, "dtype") else np.asarray(x)[()]
    is_order = x.dtype.kind in "biu" and not is_continuous
    dtype = np.dtype(int) if is_order else np.result_type(x.dtype, np.finfo(ans.dtype).dtype)
    return x if x.dtype == dtype else x.astype(dtype)


def _share(tangent: Tangent, found: Any, ans: Array) -> Tangent:
    if callable(found):
        return found(tangent)
    return tangent.scale((found[0], frozen(found[1]), found[2]), ans.shape) if type(found) is tuple else tangent * found


def _plain(found: Any) -> Array:
    return found[0] * found[1] if type(found) is tuple else found


def _declared(names: str, arguments: list[str], partials: Partials) -> Partials:
    parameter = inspect.Parameter
    signature = inspect.Signature([parameter(name, parameter.POSITIONAL_ONLY) for name in ("ans", *arguments)])
    for partial in partials.values():
        vars(partial)["__signature__"] = signature
    return slopes(names, **partials)


def negated(names: str, partials: Partials) -> Partials:
    """For the complement of a distribution function."""

    def opposite(partial: Function) -> Function:
        def call(ans: Array, *args: Array) -> Any:
            found = partial(1 - ans, *args)
            return (-found[0], *found[1:]) if type(found) is tuple else -found

        return call

    return _declared(names, _arguments(partials), {name: opposite(partial) for name, partial in partials.items()})


def inverse(names: str, arguments: str, forward: Partials) -> None:
    """For a function that solves `forward(...) = y` for the one argument that it does not take."""
    own, theirs = arguments.split(), _arguments(forward)
    (unknown,) = set(theirs) - set(own)

    def implicit(name: str) -> Function:
        def partial(ans: Array, *args: Array) -> Any:
            known = {**dict(zip(own, args, strict=True)), unknown: ans}
            point = [known["y"], *(known[argument] for argument in theirs)]
            run = _plain(forward[unknown](*point))
            if name == "y":
                return 1.0, 1 / run, True
            at_end = (value_of(known["y"]) == 0) | (value_of(known["y"]) == 1)  # of the support, which stays put
            return np.where(at_end, 0, -_plain(forward[name](*point)) / run)

        return partial

    _declared(names, own, {name: implicit(name) for name in own if name == "y" or name in forward})


def either(mask: Array, where_true: Function, where_false: Function) -> Array:
    """`np.where`, which skips the work of `where_true()` if it can."""
    return np.where(mask, where_true(), where_false()) if possibly(mask) else where_false()
