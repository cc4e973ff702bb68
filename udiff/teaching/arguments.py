"""Which arguments a tool differentiates in, and what the user calls them."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optree

from udiff.boxes import Function
from udiff.transforms.forward import Argnums, chosen, flatten, is_list_of_numbers


@dataclass
class Inputs:
    """The arrays to differentiate in, their names, and the function of a list of them."""

    leaves: list[Any]
    names: list[str]
    call: Function


def inputs_of(f: Function, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums | None, tool: str) -> Inputs:
    """With no `argnums`: the arguments that hold floats, or if there are none, those that hold integers."""
    if not callable(f):
        raise TypeError(f"{tool} takes a function, not {type(f).__name__}. Write {tool}(f, x), not {tool}(f(x)).")
    if argnums is None:
        held = [_kinds(arg) for arg in args]
        numeric = [n for n, kinds in enumerate(held) if kinds and kinds <= set("fciu")]
        argnums = [n for n in numeric if held[n] & set("fc")] or numeric
    numbers = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
    tree, substituted = chosen(args, numbers)
    if not tree.leaves:
        raise TypeError(f"{tool} needs a point to differentiate at, passed by position: {tool}(f, x).")
    parameters = _parameter_names(f, len(args))
    names = [parameters[n] + path for n in numbers for path in paths(args[n])]
    return Inputs(tree.leaves, names, lambda leaves: f(*substituted(leaves), **kwargs))


def paths(tree: Any) -> list[str]:
    """How each leaf of a pytree is reached, as in `['k'][0]`."""
    return [accessor.codify("") for accessor in optree.tree_accessors(tree, is_list_of_numbers)]


def _kinds(arg: Any) -> set[str]:
    leaves = flatten(arg, is_list_of_numbers).leaves
    return {(x if hasattr(x, "dtype") else np.asarray(x)).dtype.kind if _is_data(x) else "O" for x in leaves}


def _is_data(x: Any) -> bool:
    return isinstance(x, (int, float, complex, list)) or hasattr(x, "__array__")


def _parameter_names(f: Function, count: int) -> list[str]:
    try:
        parameters = inspect.signature(f).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except ValueError:  # a compiled function with no signature
        names = []
    return names + [f"x{n}" if count > 1 else "x" for n in range(len(names), count)]
