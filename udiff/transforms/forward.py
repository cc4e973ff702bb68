"""One forward pass: seed the arguments, run the function, and split its results."""

from __future__ import annotations

import operator
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff import loops
from udiff.array import DiffArray, levels
from udiff.array.dispatch import split
from udiff.array.seeds import Seed, dense_limit, direction_for, independent
from udiff.array.state import Carrier, as_value, wrap
from udiff.boxes import Array, Box, Function, as_array, find_box, quiet
from udiff.devices import handed_over
from udiff.doors.backend import DiffArrayBackend
from udiff.tangents import Tangent, policy
from udiff.tangents.basis import span
from udiff.tangents.tangent import Small

Argnums = int | Sequence[int]
_NUMBERS = (int, float, complex, np.number)
_PLAIN = frozenset({np.ndarray, float, np.float64, DiffArray, Carrier.scalar_type})


class _Thread(threading.local):
    def __init__(self) -> None:
        self.backend = DiffArrayBackend().context()


_thread = _Thread()


@dataclass(slots=True)
class Tree:
    """The leaves of a pytree, and how to put others in their places."""

    leaves: list[Any]
    rebuild: Function


_ONLY: Function = operator.itemgetter(0)


def flatten(tree: Any, is_leaf: Function | None = None) -> Tree:
    if isinstance(tree, (np.ndarray, Box, float)):
        return Tree([tree], _ONLY)
    if type(tree) is tuple and _PLAIN.issuperset(map(type, tree)):
        return Tree(list(tree), tuple)
    import optree

    leaves, structure = optree.tree_flatten(tree, is_leaf)
    return Tree(leaves, structure.unflatten)


def is_list_of_numbers(item: Any) -> bool:
    """Such a list is an array, as it is to NumPy. Tuples and dicts are containers."""
    if type(item) is not list or not item:
        return False
    if all(isinstance(x, _NUMBERS) or type(x) is Carrier.scalar_type for x in item):
        return True
    return all(is_list_of_numbers(row) and len(row) == len(item[0]) for row in item)


def chosen(args: Sequence[Any], argnums: Argnums) -> tuple[Tree, Function]:
    """The arguments to differentiate in, and a function that puts others in their places."""
    if type(argnums) is int and 0 <= argnums < len(args):
        tree = flatten(args[argnums], is_list_of_numbers)
        return tree, lambda leaves: [*args[:argnums], tree.rebuild(leaves), *args[argnums + 1 :]]
    numbers = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
    for n in numbers:
        if not -len(args) <= n < len(args):
            raise TypeError(f"argnums={argnums} needs more positional arguments than the {len(args)} given.")
    if len(numbers) > 1 and len({n % len(args) for n in numbers}) < len(numbers):
        raise ValueError(f"argnums={argnums} names an argument twice.")
    is_single = isinstance(argnums, (int, np.integer))
    tree = flatten(args[numbers[0]] if is_single else tuple(args[n] for n in numbers), is_list_of_numbers)

    def substituted(leaves: list[Any]) -> list[Any]:
        replaced, new = list(args), tree.rebuild(leaves)
        for n, arg in zip(numbers, [new] if is_single else new, strict=True):
            replaced[n] = arg
        return replaced

    return tree, substituted


@dataclass(slots=True)
class Pass:
    """What one run of a function gave."""

    seeds: list[Seed]
    outputs: list[tuple[Array, Tangent | None]]
    rebuild: Function  # of the outputs' tree
    aux: Any

    def values(self) -> Any:
        if self.rebuild is _ONLY:
            return released(self.outputs[0][0])
        return self.rebuild([released(value) for value, _ in self.outputs])

    def require_scalar(self) -> None:
        if self.rebuild is not _ONLY or self.outputs[0][0].shape:
            shapes = self.rebuild([value.shape for value, _ in self.outputs])
            if shapes != () or len(self.outputs) != 1:
                raise TypeError(
                    f"grad needs a function that returns one scalar, but the result has shape {shapes}. "
                    "Use jacobian, or sum the result."
                )


def seeded(leaves: list[Any], directions: list[Any] | None = None) -> tuple[list[Array], list[Seed]]:
    """The values to differentiate at, and seeds for every direction at once or for the given `directions`."""
    values, seeds, stop = [], [], 0
    for i, leaf in enumerate(leaves):
        value = independent(leaf, "An argument to differentiate in")
        seed = Seed(value, stop) if directions is None else Seed(value, 0, direction_for(value, directions[i]))
        values.append(value)
        seeds.append(seed)
        stop = seed.stop
    return values, seeds


def run(
    f: Function, values: list[Array], seeds: list[Seed], has_aux: bool,
    sparse: bool = False, allowed: int = 0, scalar: bool = False,
) -> Pass:  # fmt: skip
    """Run `f(seeded values)`. A dense tangent of more than `allowed` entries, if given, raises `Overflow`."""
    basis, arrays = span(0, seeds[-1].stop if seeds else 0), []
    if is_watched := allowed and basis.size > policy.FEW_DIRECTIONS:
        outer = policy.current.budget
        policy.current.budget = (basis.size, allowed, scalar, outer)
    try:
        with levels.Frame() as level, _thread.backend:
            for i, seed in enumerate(seeds):
                dense_up_to = 0 if sparse or seed.direction is not None else dense_limit(values[i])
                arrays.append(wrap(values[i], seed.tangent(basis, dense_up_to), level))
            result, aux = _without_aux(f(arrays)) if has_aux else (f(arrays), None)
            if isinstance(result, Carrier):
                outputs, rebuild = [_output(result, level)], _ONLY
            else:
                tree = flatten(result, is_list_of_numbers)
                outputs, rebuild = [_output(leaf, level) for leaf in tree.leaves], tree.rebuild
        if is_watched:
            for _, tangent in outputs:
                if tangent is not None and type(tangent) is not Small:
                    quiet().run(tangent.chain)  # steps that were put off are part of the pass
    finally:
        if is_watched:
            policy.current.budget = outer
    if has_aux:
        aux_tree = flatten(aux)
        aux = aux_tree.rebuild([x if find_box((x,)) is None else released(as_array(x)) for x in aux_tree.leaves])
    done = Pass(seeds, outputs, rebuild, aux)
    if scalar:
        done.require_scalar()
    return done


def _without_aux(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError("With has_aux=True the function must return a pair (result, aux).")
    return result[0], result[1]


def _output(leaf: Any, level: int) -> tuple[Array, Tangent | None]:
    if isinstance(leaf, Carrier):
        if (state := leaf._state or leaf._read())[2] == level:
            return state[:2]
    else:
        if not (np.isscalar(leaf) or isinstance(leaf, list) or hasattr(leaf, "__array__")):
            raise TypeError(
                f"The function returned a {type(leaf).__name__}. Return arrays, numbers, or tuples and dicts of them."
            )
        leaf = as_array(leaf)
        if leaf.dtype.kind not in "fciub":
            raise TypeError(
                f"The function returned {leaf.dtype.name}, not numbers. Return other things with has_aux=True."
            )
    while isinstance(leaf, Carrier) and (state := leaf._state or leaf._read())[2] > level:
        leaf = state[0]  # the levels of variables bound inside the function
    return split(leaf, level)


def released(x: Array, is_fresh: bool = False) -> Any:
    """A result for the caller: a NumPy array of their own, unless an outer derivative is in it."""
    while isinstance(x, Carrier):
        state = x._own_state()
        if state[2] and levels.is_open(state[2]):
            return as_value(state)
        x, is_fresh = state[0], False
    if type(x) is np.ndarray:
        if not x.shape:
            return x[()]
        return x if is_fresh and x.flags.writeable else loops.copy(x)
    return wrap(x) if isinstance(x, Box) else handed_over(x)
