"""The user's functions as SciPy must see them: plain numbers in and out."""

from typing import Any, cast

import numpy as np

import udiff
from udiff.array import levels
from udiff.array.seeds import Seed, independent
from udiff.array.state import Carrier
from udiff.boxes import Array, Box, Function, as_array, find_box, is_moving, quiet, value_of
from udiff.scipy._switches import Lookout
from udiff.tangents import Tangent
from udiff.transforms.forward import run

CALLS_BEFORE_JIT = 200
_FRUITLESS_CALLS = 8
DENSE_UP_TO = 100
"""With more unknowns than this, a Jacobian that udiff makes for a solver is sparse."""


def numbers(item: Any) -> Any:
    """`item` with ndarrays in place of its DiffArrays, also inside lists and tuples."""
    if find_box((item,)) is None:
        return item
    if isinstance(item, (list, tuple)):
        items = list(map(numbers, item))
        return item._make(items) if hasattr(item, "_make") else type(item)(items)
    value = value_of(as_array(item))
    if isinstance(value, Box) and (tracer := cast(Any, value)).trace.is_open:
        tracer.trace.give_up("it runs one of SciPy's solvers, whose steps depend on every number")
    return np.array(value)[()]


def moving_arrays(item: Any) -> list[Array]:
    """The arrays in `item` that carry derivatives."""
    if find_box((item,)) is None:
        return []
    if isinstance(item, (list, tuple)):
        return [array for part in item for array in moving_arrays(part)]
    array = as_array(item)
    return [array] if is_moving(array) else []


def orders(x: Array) -> int:
    """How many times `x` is being differentiated. A product of more of its displacements is zero."""
    count = 0
    while isinstance(x, Carrier):
        x, _, level = x._own_state()
        count += bool(level) and level % levels.FRAME != levels.UNKNOWN
    return count


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


class Watch:
    """Notes whether any derivative reaches a solve. One that comes by closure shows in results, or at a switch."""

    def __init__(self, *inputs: Any) -> None:
        self._has_moving_input = bool(moving_arrays(inputs))
        self.example: Array = None  # the first result that carried a derivative
        self.lookout = Lookout()

    @property
    def is_moving(self) -> bool:
        return self._has_moving_input or self.example is not None or self.lookout.has_seen()

    def plain(self, func: Any) -> Any:
        """`func` with plain results. What is not a Python callable stays an argument like any other."""
        if not callable(func):
            return numbers(func)
        sampled = self.lookout.sampling(func)

        def watched(*args: Any) -> Any:
            result = sampled(*args)
            if find_box((result,)) is None:
                return result
            if self.example is None and (arrays := moving_arrays(result)):
                self.example = arrays[0]._frozen()
            return numbers(result)

        return watched


def unwatched(func: Any) -> Any:
    """For a function that only guides the search, such as a Jacobian: its derivatives do not matter."""
    return (lambda *args: numbers(func(*args))) if callable(func) else numbers(func)


def compiled_when_hot(func: Function) -> Function:
    """`func`, under `jit` once it has run for about as long as compiling takes. Most solves end before that."""
    calls, jitted = 0, None

    def call(*args: Any) -> Any:
        nonlocal calls, jitted
        calls += 1
        if calls == CALLS_BEFORE_JIT:
            jitted = udiff.jit(func)
        if jitted is not None and jitted.stats.eager_runs > jitted.stats.compiled_calls + _FRUITLESS_CALLS:
            jitted = None
        return (jitted or func)(*args)

    return call


def seeded_run(f: Function, x: Array, sparse: bool) -> tuple[Seed, Array, Tangent | None]:
    """The seed of `x`, and `f(x)` with its tangent."""
    x = independent(x)
    seed = Seed(x, 0)
    return seed, *run(lambda leaves: as_array(f(leaves[0])), [x], [seed], False, sparse).outputs[0]


def linearised(f: Function, x: Array, sparse: bool) -> tuple[Array, Any]:
    """`f(x)`, flat, and its Jacobian as a matrix, without the derivatives of what `f` closes over."""
    seed, value, tangent = seeded_run(f, x, sparse)
    value, tangent = numbers(value), tangent and tangent.map(numbers)
    jacobian = quiet().run(seed.sparse if sparse else seed.dense, value, tangent)
    return value.reshape(-1), jacobian if sparse else jacobian.reshape((value.size, np.size(x)))
